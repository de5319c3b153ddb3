"""One image file with its instances or annotations in, the refined ones out."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from lsm_seg import __version__
from lsm_seg._base.cache import RESULTS_VERSION, content_key
from lsm_seg._base.errors import InputError
from lsm_seg.data.classes import Classes
from lsm_seg.data.cropped_masks import Box, CroppedMask, around, widened
from lsm_seg.data.interpret.instances import InstanceSet
from lsm_seg.data.raster import Raster
from lsm_seg.engine.instance_results import Instances, Piece, painted
from lsm_seg.engine.instances import InstanceRefiner
from lsm_seg.engine.prepare import given_layers, prepare_image, timed
from lsm_seg.formats.annotations import ImageAnnotations, Title, marks_on
from lsm_seg.formats.coco import CocoAnnotations
from lsm_seg.formats.labelme import labelme_bytes
from lsm_seg.runner.annotation_sets import read_annotations
from lsm_seg.runner.destination import Content, Destination
from lsm_seg.runner.findings import finding
from lsm_seg.runner.ground import Ground
from lsm_seg.runner.inference import Inference
from lsm_seg.runner.memory import Work
from lsm_seg.runner.outputs import array_files
from lsm_seg.runner.panel import draw_instance_panel
from lsm_seg.runner.records import Record

_JOINT_CLASSES = 8  # About what a crowd of neighbours needs.
_MOST_USUAL_MARGINALS = 1 << 26
_KEPT = "the model would have erased most of it, so it stays as it was"


@dataclass(frozen=True)
class CocoJob(Destination):
    """It carries the image's annotations, so that no worker needs the whole file."""

    sheet: CocoAnnotations | None = None

    @classmethod
    def of(cls, job: Destination, sheet: CocoAnnotations) -> "CocoJob":
        return cls(**{each.name: getattr(job, each.name) for each in fields(job)}, sheet=sheet)


@dataclass(frozen=True)
class InstanceInference(Inference):
    """Attributes:
    annotations: the format of the annotations; None for arrays of the kind instances or multilabel.
    usual_outputs: whether the user left the outputs to us, who then leave out huge marginals.
    """

    annotations: str | None = None
    exclusive: bool = False
    usual_outputs: bool = False

    def memory_needed(self, image: Path, classes: int | None = None) -> float:
        work = Work(self.inputs, [self.config], self.solving)
        return memory_for_instances(work, image, self.memory_limit, self.exclusive, self._is_volume(image))

    def _infer(self, job: Destination) -> Record | None:
        carried = job.sheet if isinstance(job, CocoJob) else None
        source = vars(carried) if carried else job.beside[0] if self.annotations else None
        key = self._instance_key(job.image, source)
        if job.is_finished(key, self.outputs):
            return None
        seconds: dict[str, float] = {}
        with timed(seconds, "image"):
            image = prepare_image(
                job.image, self._is_volume(job.image), self.inputs.spacing, self.inputs.window
            )
        options, layers = self.inputs.unary.options_for(job.image), self.inputs.layers_file(job.image)
        refiner = InstanceRefiner(
            image, self.config, options, self.solving, given_layers(layers, image.shape), self.inputs.cache
        )
        with timed(seconds, "inference"):
            if self.annotations:
                instances, files, told = self._annotated(
                    job, refiner, carried or read_annotations(job.beside[0])
                )
            else:
                instances, files, told = self._from_arrays(job, refiner)
        record = {
            "version": __version__,
            "shape": image.shape,
            "turned_upright": image.turned,
            "variables": instances.variables,
            **instances.certificate(),
            "warning": instances.shortfall(self.solving["tol"]),
            "seconds": seconds,
            "settings": {
                "model": self.model,
                **self._numbers,
                "window": self.inputs.window,
                "exclusive": self.exclusive,
                "unary": self.inputs.unary.name,
            },
            "key": key,
            "outputs": self.outputs,
            **told,
        }
        job.write(files, record)
        return record

    def _is_volume(self, image: Path) -> bool | None:
        return False if self.annotations else self.inputs.unary.is_volume(image, self.inputs.spacing)

    def _instance_key(self, image: Path, annotations: Any) -> str:
        unary = self.inputs.unary
        rough = (
            [annotations, unary.options.key(), unary.confidence_file(image)]
            if annotations
            else unary.identity(image)
        )
        settings = {**self._numbers, "exclusive": self.exclusive, "window": self.inputs.window}
        more = [unary.options.confidence is not None, self.config.network and Path(self.config.network)]
        return content_key(RESULTS_VERSION, image, rough, self.inputs.layers_file(image), settings, more)

    def _from_arrays(
        self, job: Destination, refiner: InstanceRefiner
    ) -> tuple[Instances, dict[str, Content], Record]:
        rough = self.inputs.unary.instances(job.image, refiner.image.shape)
        instances = refiner.refine(rough.patches, rough.classes.values[1:], self.exclusive)
        names = zip(instances.ids, rough.classes.names[1:], strict=True)
        titles = [Title(f"instance {number}", name * (name != str(number))) for number, name in names]
        ground = Ground.of(job.image, self.inputs.unary, refiner.image.valid)
        told = {"scores": rough.description, "review": _findings(refiner, titles, rough.patches, instances)}
        return instances, self._files(refiner.image, rough, instances, ground), told

    def _annotated(
        self, job: Destination, refiner: InstanceRefiner, sheet: ImageAnnotations
    ) -> tuple[Instances, dict[str, Content], Record]:
        shape, titles = refiner.image.shape, sheet.titles
        marks, faults = marks_on(sheet, shape)
        instances = refiner.refine(list(marks.values()), range(1, len(marks) + 1), self.exclusive)
        refined = dict(zip(marks, instances.pieces, strict=True))
        lost = "nothing of it was found, or left by its neighbours"
        faults |= {index: lost for index, piece in refined.items() if not piece.mask.area}
        revised = sheet.revised(
            {index: piece.mask for index, piece in refined.items() if index not in faults}, shape
        )
        findings = _findings(refiner, [titles[index] for index in marks], list(marks.values()), instances)
        told: Record = {
            "scores": f"{len(marks)} of {len(titles)} annotations",
            "review": [found for index, found in zip(marks, findings, strict=True) if index not in faults],
            "faults": [titles[index]._asdict() | {"note": note} for index, note in sorted(faults.items())],
        }
        patches = [mark.patch if isinstance(mark, Box) else mark for mark in marks.values()]
        rough = replace(InstanceSet.numbered(patches, ""), stacked=False)
        files = self._files(refiner.image, rough, instances, Ground())
        if self.annotations == "coco":
            # As text, since the record would give each number a line of its own.
            told["revised"] = json.dumps(revised)
        elif self.annotations == "labelme":
            files["refined.json"] = labelme_bytes(revised, job.image, job.folder)
        else:
            files["txt"] = revised
        return instances, files, told

    def _files(
        self, image: Raster, rough: InstanceSet, instances: Instances, ground: Ground
    ) -> dict[str, Content]:
        wanted, multilabel = set(self.outputs), self.inputs.unary.options.kind == "multilabel"
        values = len(instances) * math.prod(image.shape)
        if self.usual_outputs and values > _MOST_USUAL_MARGINALS and not multilabel:
            wanted.discard("marginals")
        if "marginals" in wanted and 5 * values > self.memory_limit:
            raise InputError(
                f"{len(instances)} instances' marginals do not fit in memory; leave them out of --outputs"
            )
        files: dict[str, Content] = {}
        if "entropy" in wanted:
            files |= array_files({"entropy": instances.entropy}, Classes.numbered(2), ground)
        if "marginals" in wanted:
            files["marginals.npy"] = np.moveaxis(instances.marginals, 0, -1)
        if "labels" in wanted and multilabel:
            files["labels.npy"] = np.moveaxis(instances.masks, 0, -1).view(np.uint8)
        elif "labels" in wanted:
            files |= _id_files(instances, rough.classes, ground)
            if rough.stacked:
                files["instances.npy"] = instances.masks
        if "panel" in wanted:
            before, after = (
                painted(each, image.shape)
                for each in (rough.patches, [piece.mask for piece in instances.pieces])
            )
            files["panel.png"] = draw_instance_panel(image, before, after, instances.entropy, rough.classes)
        return files


def memory_for_instances(
    work: Work, image: Path, limit: float, exclusive: bool, volume: bool | None
) -> float:
    return work.needs(image, limit, _JOINT_CLASSES if exclusive else 2, volume)


def _id_files(instances: Instances, classes: Classes, ground: Ground) -> dict[str, Content]:
    positions = painted([piece.mask for piece in instances.pieces], instances.shape)
    files = array_files({"labels": positions}, classes, ground)
    ids = files.get("labels.npy")
    if isinstance(ids, np.ndarray) and ids.ndim == 2 and ids.dtype == np.uint16:  # Hundreds of ids are usual.
        files["labels.png"] = Image.fromarray(ids)
        del files["labels.npy"]
    return files


def _findings(
    refiner: InstanceRefiner,
    titles: Sequence[Title],
    rough: Sequence[CroppedMask | Box],
    instances: Instances,
) -> list[Record]:
    return [
        title._asdict() | _finding(refiner, given, piece)
        for title, given, piece in zip(titles, rough, instances.pieces, strict=True)
    ]


def _finding(refiner: InstanceRefiner, given: CroppedMask | Box, piece: Piece) -> Record:
    before = given.patch if isinstance(given, Box) else given.mask.trimmed()
    window = around(before.window, piece.mask.trimmed().window)
    window = widened(window, 8 + max(part.stop - part.start for part in window) // 8, refiner.image.shape)
    # Of one that was kept, the page shows what the model made of it.
    after = piece.marginals.mask if piece.kept else piece.mask
    shares = piece.marginals.within(window).astype(np.float32)
    old, new = (each.within(window).view(np.uint8) for each in (before, after))
    found = finding(
        refiner.image,
        refiner.config,
        old,
        new,
        np.stack([1 - shares, shares], axis=-1),
        window,
        claimed=isinstance(given, CroppedMask),
    )
    note = _KEPT if piece.kept else "cut out from its box" if isinstance(given, Box) else ""
    return {"pixels": piece.mask.area, "kept": piece.kept, "note": note, **found}
