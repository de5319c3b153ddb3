"""A run agrees on the classes with the other images of its output folder."""

from dataclasses import asdict, replace
from pathlib import Path

from lsm_seg._base.cache import content_key
from lsm_seg.engine.read.source import SampleSource
from lsm_seg.runner.batch_classes import Sources, agreed, keeps_zero, surveyed
from lsm_seg.runner.converting import of_annotations
from lsm_seg.runner.data_set import DataSet
from lsm_seg.runner.inference import Inference
from lsm_seg.runner.pairing import Pairing
from lsm_seg.runner.summaries import categories_in


def within_set(
    pairing: Pairing, batch: Sources, data: DataSet, inference: Inference
) -> tuple[Inference, Sources]:
    """The run's settings and images as agreed, with the earlier images whose numbers are now outdated."""
    inputs, own_format, conversion = pairing.inputs, pairing.annotation_format, inference.conversion
    unary, limit = inputs.unary, inference.memory_limit
    reading = unary.options.key(), unary.key, unary.is_model and unary.name, inputs.spacing, inputs.window
    writing = inference.outputs, asdict(inference.tracing), bool(conversion)
    key = content_key(inference.config.settings(), reading, writing, inputs.of_clips)
    names = {Path(record["image"]): name for name, record in data.results.items()}

    def placed(files: SampleSource) -> SampleSource:
        """An image that is named by itself stays in its subfolder."""
        return (
            files if files.subfolder.name else files.told(subfolder=Path(names.get(files.image, "")).parent)
        )

    own = {image: placed(files) for image, files in batch.items()}
    if conversion or (not own_format and (len(own) > 1 or unary.is_folder)):
        own = surveyed(own, limit)
    # A frame cannot be redone without its clip.
    kin = {} if inputs.of_clips else data.kin(inputs, key, own_format, conversion is not None)
    earlier = sorted(kin.keys() - pairing.files.keys() - pairing.failures.keys())
    everyone = own | {image: kin[image] for image in earlier}
    if conversion and own_format:  # --classes then numbers the categories.
        conversion = of_annotations(conversion.to, pairing, everyone, unary.options.classes)
        everyone = {image: files.with_options(classes=None) for image, files in everyone.items()}
    everyone |= agreed(everyone)
    if conversion and conversion.to != "png":
        conversion = replace(conversion, keeps_zero=keeps_zero(everyone, limit))
    inference = replace(inference, conversion=conversion, options=key)
    for image in earlier:
        if not inference.is_outdated(everyone[image], data.results[names[image]]):
            del everyone[image]
    if conversion:
        others = [data.results[name] for image, name in names.items() if image not in everyone]
        conversion = replace(conversion, taken=categories_in(others, conversion.to))
    return replace(inference, conversion=conversion), everyone
