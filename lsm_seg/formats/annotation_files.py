"""One image's own file of annotations, in any format."""

from pathlib import Path
from typing import Any

from lsm_seg._base.errors import InputError, about
from lsm_seg.data.decoded import Georeference
from lsm_seg.formats.annotations import ImageAnnotations, read_json
from lsm_seg.formats.coco import SamAnnotations, is_sam
from lsm_seg.formats.geojson import GeoJsonAnnotations, is_geojson
from lsm_seg.formats.labelme import LabelmeAnnotations, is_labelme
from lsm_seg.formats.yolo import YoloAnnotations

ANNOTATION_FORMATS = {".txt": "yolo", ".json": "json", ".geojson": "geojson"}


def read_annotations(
    path: Path, rle: bool = False, outlines: bool = False, place: Georeference | None = None
) -> ImageAnnotations:
    content: Any = None if path.suffix.lower() == ".txt" else read_json(path)
    if is_sam(content) and not is_labelme(content) and not is_geojson(content):
        return SamAnnotations(content, rle)
    if rle:
        raise InputError("--rle is for COCO annotations; other formats have no RLE")
    if path.suffix.lower() == ".txt":
        return YoloAnnotations(path, outlines)
    if is_geojson(content):
        with about(path):
            return GeoJsonAnnotations(content, place)
    if not is_labelme(content):
        raise InputError(
            f"{path}: has neither labelme's `shapes`, GeoJSON's features "
            "nor, given alone, COCO's `annotations`"
        )
    return LabelmeAnnotations(content)
