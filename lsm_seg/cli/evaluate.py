"""`lsm-seg evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lsm_seg.cli import options, scoring
from lsm_seg.cli.batches import is_for_clips

if TYPE_CHECKING:
    from lsm_seg.engine.read.inputs import Inputs

# The rows of the thesis's Table 6.3.
THESIS_MODELS = (
    "unary",
    "pair",
    "bp",
    "mean-field",
    "2-layer",
    "2-layer-pair",
    "3-layer",
    "dense-crf",
    "robust-pn",
)


@click.command()
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="NAME|FILE,...",
    help="Presets or model files; thesis is Table 6.3 of Zhang (2015).  "
    "[default: unary and auto, and on MSRC-21 also 3-layer]",
)
@scoring.trimap_option
@options.output_option("out/evaluate")
@scoring.dataset_options("test")
@options.experiment_input_options
@options.override_options
@options.clip_options
@scoring.run_options
def command(
    models: tuple[str, ...],
    widths: list[int],
    inputs: "Inputs",
    overrides: dict[str, Any],
    video: bool,
    keyframes: bool,
    temporal_weight: float | None,
    **run: Any,
) -> None:
    """Score models against ground truth, overall and near boundaries, and write a report.

    A run that is stopped goes on from the finished images when it is given the same folder again.

    \b
    Examples:
      lsm-seg evaluate --trimap 0,5,10,20
      lsm-seg evaluate --model thesis --unary published/ --truth fine-truth/ --split all
      lsm-seg evaluate --images photos/ --truth masks/ --unary scores/ --model unary,my-model.yaml
      lsm-seg evaluate --images photos/ --truth truth.json --unary rough.json
      lsm-seg evaluate --video --images clips/ --truth masks/ --unary tracked/
    """
    from lsm_seg._base.errors import portable
    from lsm_seg.evaluation.evaluator import INPUT_MODEL
    from lsm_seg.evaluation.report.files import REPORT_FILES
    from lsm_seg.models import DEFAULT_MODEL, preset_names
    from lsm_seg.models.baselines.settings import MissingExtraError, check_baseline
    from lsm_seg.models.loading import load_model

    clips: dict[str, Any] = {}
    if is_for_clips((), video or keyframes, temporal_weight):
        from lsm_seg.evaluation.clips import ClipEvaluator

        clips, overrides["temporal_weight"] = {"kind": ClipEvaluator, "keyframes": keyframes}, temporal_weight
    experiment = scoring.Experiment(**run)
    given = [name.strip() for listed in models for name in listed.split(",") if name.strip()]
    names = [each for name in given for each in (THESIS_MODELS if name == "thesis" else [name])]
    names = list(dict.fromkeys(names or ["unary", *["3-layer"] * experiment.dataset.is_msrc, DEFAULT_MODEL]))
    stems = [name if name in preset_names() else Path(name).stem for name in names]
    configs, overrides = {}, overrides | inputs.unary.model_overrides
    for name, stem in zip(names, stems, strict=True):
        # The scores alone stay as they are, to compare with.
        config = load_model(name).override({} if name == "unary" and len(names) > 1 else overrides)
        try:
            check_baseline(config)
            distinct = portable(name) if portable(name) not in configs else name
            configs[stem if stems.count(stem) == 1 else distinct] = config
        except MissingExtraError as error:
            if name in given:
                raise
            click.echo(f"Leaving out a row: {error}", err=True)
    evaluator = experiment.add(inputs, configs.values(), overrides, widths=widths, **clips)
    destination = experiment.plan("report", REPORT_FILES)
    with evaluator.counting(solved := [INPUT_MODEL, *configs.values()]):
        evaluator.run(solved)
    all_sums = {name: evaluator.sums(config) for name, config in configs.items()}
    scoring.write_report(evaluator, configs, all_sums, destination)
    experiment.finish()
