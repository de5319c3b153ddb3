"""GeoJSON: features on a map, or in pixels on any other picture, as QuPath has them."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.data.cropped_masks import CroppedMask
from lsm_seg.data.decoded import Georeference
from lsm_seg.data.interpret.instances import Title
from lsm_seg.data.windows import Shape, extent
from lsm_seg.formats.annotations import Labelled, Layer, put_back, unordered
from lsm_seg.formats.geotiff import MapPlace
from lsm_seg.formats.polygons import OutlinedMask, Polygon, outlines, window_of
from lsm_seg.formats.yolo import class_number

_ID_KEYS = ("class_id", "category_id")
_CATEGORY_KEYS = ("class", "category", "label", "classification", "class_name", *_ID_KEYS)
_GROUPS = {"FeatureCollection": "features", "GeometryCollection": "geometries"}
_AREAS = ("Polygon", "MultiPolygon")
_OVERHANG = 2  # pixels


def is_geojson(content: Any) -> bool:
    entries = content if isinstance(content, list) else [content]
    return any(
        isinstance(each, dict) and str(each.get("type")) in (*_GROUPS, *_AREAS, "Feature")
        for each in entries[:1]
    )


class _Frame:
    """Between pixels and the coordinates of a `system`, which is the map's own by default."""

    def __init__(self, place: Georeference | None, system: Any = None) -> None:
        reference: Any = (
            place.reference if isinstance(place, MapPlace) else {"transform": np.eye(3), "crs": None}
        )
        if reference["transform"] is None:
            raise InputError("GeoJSON needs a map on a regular grid; this one has only control points")
        self.own, self._matrix = reference["crs"], np.reshape(reference["transform"], (3, 3))
        self._system = system or self.own

    def to_pixels(self, points: Polygon) -> Polygon:
        offsets = self._projected(points, self._system, self.own) - self._matrix[:2, 2]
        return np.linalg.solve(self._matrix[:2, :2], offsets.T).T

    def geometry(self, mask: CroppedMask, shape: Shape, given: Sequence[Polygon] = ()) -> dict[str, Any]:
        """A valid one. Those of the `given` coordinates that stay do so to their last digit."""
        import shapely

        exact = {tuple(at): own for ring in given for at, own in zip(self.to_pixels(ring), ring, strict=True)}

        def placed(ring: Polygon) -> list:
            points = self._projected(
                ring @ self._matrix[:2, :2].T + self._matrix[:2, 2], self.own, self._system
            )
            return [exact.get(tuple(at), point) for at, point in zip(ring, points.round(9), strict=True)]

        parts = [list(map(placed, rings)) for rings in outlines(mask, shape, _fill_joined, has_holes=True)]
        found = shapely.MultiPolygon([(rings[0], rings[1:]) for rings in parts])
        found = shapely.make_valid(found, method="structure", keep_collapsed=False)
        found = found.geoms[0] if len(getattr(found, "geoms", ())) == 1 else found
        return shapely.geometry.mapping(shapely.orient_polygons(found))

    @staticmethod
    def _projected(points: Polygon, source: Any, target: Any) -> Polygon:
        if not source or not target or source == target:
            return points
        from rasterio.warp import transform

        return np.transpose(transform(source, target, *points.T))


def _fill(parts: Sequence[Sequence[Polygon]], shape: Shape) -> CroppedMask:
    """The pixels whose centres lie in the parts, each an outline and its holes, as GDAL finds them."""
    from rasterio import Affine
    from rasterio.features import rasterize

    window, corner = window_of(rings := [ring for part in parts for ring in part], shape)
    closed = ([[*ring.tolist(), ring[0].tolist()] for ring in part] for part in parts)
    shapes = [{"type": "Polygon", "coordinates": each} for each in closed]
    values = rasterize(shapes, extent(window), transform=Affine.translation(*corner), dtype="uint8")
    return OutlinedMask.drawn(CroppedMask(window, values.view(bool)), rings)


def _fill_joined(polygons: Sequence[Polygon], shape: Shape) -> CroppedMask:
    return _fill([[each] for each in polygons], shape)


def feature_collection(
    objects: Sequence[Labelled], shape: Shape, place: Georeference | None
) -> dict[str, Any]:
    """In the map's coordinates, which it names as GDAL does."""
    frame = _Frame(place)
    features = [
        {
            "type": "Feature",
            "properties": {"class": name, "class_id": number},
            "geometry": frame.geometry(mask, shape),
        }
        for number, name, mask, *_ in objects
    ]
    code = frame.own and frame.own.to_epsg(100)
    system = f"urn:ogc:def:crs:EPSG::{code}" if code else frame.own and frame.own.to_wkt()
    named = {"crs": {"type": "name", "properties": {"name": system}}} if system and code != 4326 else {}
    return {"type": "FeatureCollection", **named, "features": features}


class GeoJsonAnnotations:
    """Without a `crs`, coordinates that could be longitudes and latitudes are, and others are the map's.

    `numbers` holds each category with each id that a feature gives it.
    """

    def __init__(self, content: Any, place: Georeference | None) -> None:
        found = list(_leaves(content, {}))
        self._content, self._features = content, [leaf for leaf, _ in found]
        self.titles = [Title(f"feature {at}", _category(told)) for at, (_, told) in enumerate(found, 1)]
        self.listed: Sequence[str] = ()
        ids = ((_category(told), class_number(_category(told, _ID_KEYS))) for _, told in found)
        self.numbers = sorted({(name, number) for name, number in ids if number is not None})
        # GDAL draws each feature over those before it. QuPath's are nested instead.
        self._in_order = not any({"objectType", "classification"} & told.keys() for _, told in found)
        self._place = place
        self._stated = content.get("crs") if isinstance(content, dict) else None

    @cached_property
    def _frame(self) -> _Frame:
        from rasterio.crs import CRS

        if self._stated:
            if not isinstance(self._place, MapPlace):
                raise InputError("the features have a `crs`, but the image does not say where it lies")
            try:
                return _Frame(self._place, CRS.from_user_input(self._stated["properties"]["name"]))
            except (KeyError, TypeError, ValueError):
                raise InputError("the features' `crs` names no known coordinate system") from None
        in_degrees = True
        for leaf in self._features:
            with suppress(InputError):
                in_degrees &= all((np.abs(rings[0]) <= (180, 90)).all() for rings in _parts(leaf))
        return _Frame(self._place, CRS.from_epsg(4326) if in_degrees else None)

    def check_size(self, shape: Shape) -> None:
        """Raise if they cannot be placed on the image."""
        assert self._frame

    def rough(self, index: int, shape: Shape) -> CroppedMask | str:
        if not (polygons := self._polygons(index)):
            return "features that are no polygons"
        points = np.concatenate([ring for rings in polygons for ring in rings])
        if not ((points > -_OVERHANG) & (points < np.add(shape[::-1], _OVERHANG))).all():
            return "features that reach beyond the image"  # Refining would cut them off.
        return _fill(polygons, shape)

    def layers(self, index: int, mask: CroppedMask | None, shape: Shape) -> list[Layer]:
        if not mask and not (polygons := self._polygons(index)):
            return []
        category, mask = self.titles[index].category, mask or _fill(polygons, shape)
        return [Layer(index, index, category, mask)] if self._in_order else unordered(index, category, mask)

    def revised(self, masks: Mapping[int, CroppedMask], shape: Shape) -> Any:
        features = list(self._features)
        for index, mask in masks.items():
            if isinstance(rough := self.rough(index, shape), CroppedMask) and rough.iou(mask) < 1:
                given = [ring for rings in _parts(features[index]) for ring in rings]
                features[index] = _reshaped(features[index], self._frame.geometry(mask, shape, given))
        return _with_leaves(self._content, iter(features))

    def reread(self, revised: Any) -> "GeoJsonAnnotations":
        return GeoJsonAnnotations(revised, self._place)

    def restored(self, revised: Any, indices: Collection[int]) -> Any:
        features = put_back(self._features, [leaf for leaf, _ in _leaves(revised, {})], indices)
        return _with_leaves(self._content, iter(features))

    def _polygons(self, index: int) -> list[list[Polygon]]:
        """In pixels."""
        given = _parts(self._features[index])
        try:
            return [list(map(self._frame.to_pixels, rings)) for rings in given]
        except Exception:  # GDAL's own errors have no public type.
            raise InputError("its coordinates do not fit the coordinate system") from None


def _parts(leaf: dict[str, Any]) -> list[list[Polygon]]:
    geometry = leaf.get("geometry", leaf)
    if not isinstance(geometry, dict) or geometry.get("type") not in _AREAS:
        return []
    try:
        return [list(map(_open_ring, rings)) for rings in _rings(geometry) if rings]
    except (KeyError, IndexError, TypeError, ValueError, OverflowError):
        raise InputError("its coordinates are not rings of points") from None


def _open_ring(points: Any) -> Polygon:
    """Without its heights or its closing point."""
    ring = np.asarray_chkfinite(np.array(points, np.float64)[:, [0, 1]])
    if ring.ndim != 2 or len(ring) < 3:
        raise ValueError
    return ring[:-1] if (ring[0] == ring[-1]).all() else ring


def _inner(node: dict[str, Any]) -> str | None:
    """The key under which it holds several others."""
    geometry = node.get("geometry")
    holds_group = isinstance(geometry, dict) and geometry.get("type") == "GeometryCollection"
    return "geometry" if holds_group else _GROUPS.get(str(node.get("type")))


def _leaves(node: Any, told: dict[str, Any]) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Each feature or bare geometry that is no collection, with the properties that hold for it."""
    if isinstance(node, list):
        yield from (leaf for each in node for leaf in _leaves(each, told))
        return
    if not isinstance(node, dict):
        raise InputError("GeoJSON's `features` must be a list of objects")
    told = node["properties"] if isinstance(node.get("properties"), dict) else told
    yield from _leaves(node.get(key), told) if (key := _inner(node)) else [(node, told)]


def _with_leaves(node: Any, leaves: Iterator[Any]) -> Any:
    if isinstance(node, list):
        return [_with_leaves(each, leaves) for each in node]
    return (
        _boxed(node | {key: _with_leaves(node[key], leaves)}, node) if (key := _inner(node)) else next(leaves)
    )


def _reshaped(leaf: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """With all its other members. A new vertex has the height of the nearest given one."""
    if "geometry" in leaf:
        return _boxed(leaf | {"geometry": _reshaped(leaf["geometry"], new)}, leaf)
    given = [point for rings in _rings(leaf) for ring in rings for point in ring]
    places = np.array([point[:2] for point in given], float)

    def raised(point: Sequence[float]) -> list[float]:
        return [*point, *given[np.square(places - point).sum(axis=1).argmin()][2:]]

    has_heights = max(map(len, given)) > 2
    parts = [[list(map(raised if has_heights else list, ring)) for ring in rings] for rings in _rings(new)]
    single = len(parts) == 1 and leaf["type"] == "Polygon"
    return _boxed(leaf | {"type": _AREAS[not single], "coordinates": parts[0] if single else parts}, leaf)


def _boxed(node: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """With any `bbox` up to date."""
    if not isinstance(box := node.get("bbox"), list) or len(box) not in (4, 6) or node == given:
        return node
    import shapely

    with suppress(shapely.errors.ShapelyError):
        left, bottom, right, top = shapely.from_geojson(json.dumps(node)).bounds
        return node | {"bbox": [left, bottom, *box[2:-3], right, top, *box[5:]]}
    return {key: value for key, value in node.items() if key != "bbox"}


def _rings(geometry: dict[str, Any]) -> Any:
    return [geometry["coordinates"]] if geometry["type"] == "Polygon" else geometry["coordinates"]


def _category(properties: dict[str, Any], keys: Sequence[str] = _CATEGORY_KEYS) -> str:
    """QuPath's class is an object, with `names` if it is derived from another."""
    told = {key.lower(): value for key, value in properties.items() if value is not None}
    found = next((told[key] for key in keys if key in told), "")
    if isinstance(found, dict):
        found = found.get("name") or found.get("names", "")
    return ": ".join(map(str, found)) if isinstance(found, list) else str(found)
