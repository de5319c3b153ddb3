"""The methods that the thesis compares itself with, usable wherever a model is."""

from lsm_seg.baselines.run import check_baseline, run_baseline

__all__ = ["check_baseline", "run_baseline"]
