"""`predict`: split a sample into crops, solve each, and merge the results."""

import math
from collections.abc import Callable, Collection, Iterator

from lsm_seg.data.interpret.instances import InstanceSet
from lsm_seg.engine.config import PredictConfig, Workspace, refuse_unusable
from lsm_seg.engine.infer.pipeline import Pipeline
from lsm_seg.engine.read.clip import Clip
from lsm_seg.engine.read.sample import Sample
from lsm_seg.engine.result.prediction import Prediction

_NO_LIMIT = Workspace()


def predict(sample: Sample, config: PredictConfig, workspace: Workspace = _NO_LIMIT) -> Prediction:
    """Instances are split into windows, and whatever is above the workspace's memory limit into tiles."""
    pipeline, target = Pipeline(config), sample.target
    refuse_unusable(target.kind if isinstance(target, InstanceSet) else "scores", config)
    if isinstance(target, InstanceSet):
        from lsm_seg.engine.split.instances import predict_instances

        return predict_instances(sample, pipeline, workspace, predict)
    if sample.in_memory and pipeline.peak_bytes(sample.extent) <= workspace.limit:
        return pipeline.predict(sample)
    from lsm_seg.engine.split.tiles import predict_tiles

    return predict_tiles(sample, pipeline, workspace)


def predict_frames(
    clip: Clip, config: PredictConfig, limit: float = math.inf, wanted: Collection[int] | None = None
) -> Iterator[dict[int, Callable[[], Prediction]]]:
    """A window at a time, what gives the prediction of each `wanted` frame, or of all."""
    from lsm_seg.engine.split.clips import predict_clip

    refuse_unusable("scores", config)
    return predict_clip(clip, Pipeline(config), limit, wanted)
