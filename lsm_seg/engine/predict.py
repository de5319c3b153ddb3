"""`predict`: split a sample into crops, solve each, and merge the results."""

from lsm_seg.data.interpret.instances import InstanceSet
from lsm_seg.data.prompts import Prompts
from lsm_seg.data.raster import Raster
from lsm_seg.data.scores import Scores
from lsm_seg.engine.config import PredictConfig, Workspace, refuse_unusable
from lsm_seg.engine.infer.problem import run
from lsm_seg.engine.memory import extent_of, peak_bytes
from lsm_seg.engine.read.sample import Sample
from lsm_seg.engine.read.scene import Scene
from lsm_seg.engine.result.prediction import Prediction, WholePrediction

_NO_LIMIT = Workspace()


def predict(sample: Sample, config: PredictConfig, workspace: Workspace = _NO_LIMIT) -> Prediction:
    """Instances are split into windows, and whatever is above the workspace's memory limit into tiles."""
    target = sample.target
    if isinstance(target, InstanceSet):
        from lsm_seg.engine.split.instances import predict_instances

        refuse_unusable(target.kind, config)
        return predict_instances(sample, config, workspace)
    refuse_unusable("scores", config)
    in_memory = isinstance(sample.image, Raster) and isinstance(target, Scores | Prompts)
    if not in_memory or peak_bytes(extent_of(sample), config) > workspace.limit:
        from lsm_seg.engine.split.tiles import predict_tiles

        return predict_tiles(sample, config, workspace)
    if isinstance(target, Prompts):
        from lsm_seg.engine.cutting import prompted_scene

        return predict_scene(sample, config, prompted_scene(sample, config.model))
    return predict_scene(sample, config, sample.scene)


def predict_scene(sample: Sample, config: PredictConfig, scene: Scene) -> WholePrediction:
    """One crop of `sample`, or all of it."""
    result = run(
        scene, config.model, config.terms, callback=config.callback, flows=config.flows, **config.solving
    )
    return WholePrediction(sample, config, scene, result)
