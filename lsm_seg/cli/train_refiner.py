"""`lsm-seg train refiner`."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import click

from lsm_seg._base.errors import InputError
from lsm_seg.cli.batches import shown
from lsm_seg.cli.scoring import guard_memory, paired_files, plan_files

if TYPE_CHECKING:
    from lsm_seg.data.classes import Classes
    from lsm_seg.evaluation.datasets.labelled import Dataset

DEFAULT_OUTPUT = Path("out/refiner.yaml")
DEFAULT_STEPS = 1500
_SUFFIXES = (".yaml", ".yml", ".onnx")


def train_refiner(
    dataset: "Dataset",
    classes: "Classes",
    output: Path,
    unary: str | None,
    start: str,
    steps: int,
    seed: int,
    force: bool,
    max_memory: float,
) -> None:
    if not all(map(find_spec, ("torch", "onnxscript"))):
        raise InputError('training the refiner needs the torch extra: pip install ".[torch]"')
    from tqdm import tqdm

    from lsm_seg.engine.read.inputs import Inputs, UnarySource
    from lsm_seg.models.files import dump_model
    from lsm_seg.models.loading import load_model
    from lsm_seg.refiner.network import AS_TRAINED, load_network
    from lsm_seg.training.boundary.training import TrainConfig, train_network
    from lsm_seg.training.labelled_images import read_pictures

    if output.suffix not in _SUFFIXES:
        output /= DEFAULT_OUTPUT.name
    network = output.with_suffix(".onnx")
    model = output.with_suffix(".yaml") if output == network else output
    first = None if start == "random" else AS_TRAINED if start == "shipped" else Path(start)
    if first and first.resolve() == network.resolve():
        raise InputError(f"{network} is where training starts; choose another name for the result")
    inherited = load_network(first).notes.get("trained_on", "") if first else ""
    inputs = Inputs(UnarySource.of(unary)) if unary else None
    read = paired_files(dataset, inputs)
    guard_memory(read, max_memory)
    destination = plan_files(output.parent, network.name, [network.name, model.name], dataset, read, force)
    pictures = read_pictures(dataset, classes, inputs)

    own = f"{len(pictures)} images of your own"
    config = TrainConfig(
        steps, seed, first, f"{inherited}; then {own}" if inherited else f"generated scenes and {own}"
    )
    checkpoint = network.with_suffix(".checkpoint.npz")
    click.echo(
        f"{'Going on with' if checkpoint.exists() else 'Training'} the refiner on {len(pictures)} images"
    )
    losses = []
    with tqdm(total=steps, unit="step", disable=None, leave=False) as bar:

        def report(step: int, loss: float) -> None:
            losses.append(loss)
            bar.update(step - bar.n)
            if bar.disable and (step % 100 == 0 or step == steps):
                click.echo(f"step {step} of {steps}: loss {sum(losses[-100:]) / len(losses[-100:]):.3f}")

        content = train_network(pictures, config, checkpoint, report)
    tuned = load_model("auto").override({"network": network.name})
    destination.write({network.name: content, model.name: dump_model(tuned)})
    checkpoint.unlink(missing_ok=True)
    click.echo(f"Wrote {shown(network)} and {shown(model)}. Use them with --model {shown(model)}")
    click.echo(f"Check the gain on other images: lsm-seg evaluate --model auto --model {shown(model)} ...")
