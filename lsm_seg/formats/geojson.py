"""GeoJSON: features on a map, or in pixels on any other picture, as QuPath has them."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.data.cropped_masks import CroppedMask
from lsm_seg.data.decoded import Georeference
from lsm_seg.data.interpret.instances import Title
from lsm_seg.data.windows import Shape
from lsm_seg.formats.annotations import Labelled, put_back
from lsm_seg.formats.geotiff import MapPlace
from lsm_seg.formats.polygons import Polygon, fill_centres, joined, outlines

_CATEGORY_KEYS = ("class", "category", "label", "classification", "class_name")
_OVERHANG = 2  # pixels


def is_geojson(content: Any) -> bool:
    entries = content if isinstance(content, list) else [content]
    return any(
        isinstance(each, dict) and each.get("type") in ("Feature", "FeatureCollection")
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

        parts = [list(map(placed, rings)) for rings in outlines(mask, shape)]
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
        for number, name, mask in objects
    ]
    code = frame.own and frame.own.to_epsg(100)
    system = f"urn:ogc:def:crs:EPSG::{code}" if code else frame.own and frame.own.to_wkt()
    named = {"crs": {"type": "name", "properties": {"name": system}}} if system and code != 4326 else {}
    return {"type": "FeatureCollection", **named, "features": features}


class GeoJsonAnnotations:
    """Without a `crs`, coordinates that could be longitudes and latitudes are, and others are the map's."""

    def __init__(self, content: Any, place: Georeference | None) -> None:
        self._content, self._features = content, _features(content)
        if not isinstance(self._features, list) or not all(isinstance(each, dict) for each in self._features):
            raise InputError("GeoJSON's `features` must be a list of objects")
        self.titles = [Title(f"feature {at + 1}", _category(each)) for at, each in enumerate(self._features)]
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
        largest = np.zeros(2)
        for index in range(len(self._features)):
            with suppress(InputError):
                largest = np.max(
                    [largest, *(np.abs(rings[0]).max(axis=0) for rings in self._parts(index))], axis=0
                )
        return _Frame(self._place, CRS.from_epsg(4326) if (largest <= (180, 90)).all() else None)

    def check_size(self, shape: Shape) -> None:
        """Raise if they cannot be placed on the image."""
        assert self._frame

    def rough(self, index: int, shape: Shape) -> CroppedMask | str:
        if not (given := self._parts(index)):
            return "features that are no polygons"
        try:
            parts = [list(map(self._frame.to_pixels, rings)) for rings in given]
        except Exception:  # GDAL's own errors have no public type.
            raise InputError("its coordinates do not fit the coordinate system") from None
        points = np.concatenate([ring for rings in parts for ring in rings])
        if not ((points > -_OVERHANG) & (points < np.add(shape[::-1], _OVERHANG))).all():
            return "features that reach beyond the image"  # Refining would cut them off.
        return fill_centres(list(map(joined, parts)), shape)

    def revised(self, masks: Mapping[int, CroppedMask], shape: Shape) -> Any:
        features = list(self._features)
        for index, mask in masks.items():
            if isinstance(rough := self.rough(index, shape), CroppedMask) and rough.iou(mask) < 1:
                geometry = self._frame.geometry(
                    mask, shape, [ring for rings in self._parts(index) for ring in rings]
                )
                features[index] = {key: value for key, value in features[index].items() if key != "bbox"}
                features[index]["geometry"] = geometry
        return self._with(features)

    def reread(self, revised: Any) -> "GeoJsonAnnotations":
        return GeoJsonAnnotations(revised, self._place)

    def restored(self, revised: Any, indices: Collection[int]) -> Any:
        return self._with(put_back(self._features, _features(revised), indices))

    def _with(self, features: list[Any]) -> Any:
        if isinstance(self._content, list):
            return features
        return features[0] if self._content["type"] == "Feature" else self._content | {"features": features}

    def _parts(self, index: int) -> list[list[Polygon]]:
        """Each part's rings, without their heights or their closing points."""
        geometry = self._features[index].get("geometry")
        if not isinstance(geometry, dict) or geometry.get("type") not in ("Polygon", "MultiPolygon"):
            return []
        with suppress(KeyError, IndexError, TypeError, ValueError, OverflowError):
            stored = [geometry["coordinates"]] if geometry["type"] == "Polygon" else geometry["coordinates"]
            parts = [[np.array(ring, np.float64)[:, [0, 1]] for ring in rings] for rings in stored if rings]
            if all(
                ring.ndim == 2 and len(ring) > 2 and np.isfinite(ring).all()
                for rings in parts
                for ring in rings
            ):
                return [
                    [ring[: len(ring) - (ring[0] == ring[-1]).all()] for ring in rings] for rings in parts
                ]
        raise InputError("its coordinates are not rings of points")


def _features(content: Any) -> Any:
    if isinstance(content, list):
        return content
    return [content] if content.get("type") == "Feature" else content.get("features")


def _category(feature: dict[str, Any]) -> str:
    properties = feature["properties"] if isinstance(feature.get("properties"), dict) else {}
    found = next((properties[key] for key in _CATEGORY_KEYS if properties.get(key) is not None), "")
    return str(found.get("name", "") if isinstance(found, dict) else found)
