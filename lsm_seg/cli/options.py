"""Options that several subcommands share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from click.shell_completion import CompletionItem

from lsm_seg._base.threads import use_threads

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
FOLDER = click.Path(file_okay=False, path_type=Path)
FILE = click.Path(dir_okay=False, path_type=Path)


def bundle(name: str, build: Callable[..., Any], *options: tuple[str, Decorator]) -> Decorator:
    """Declare `options`, and pass the command one argument, `name`, built from their values."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def run(**given: Any) -> Any:
            value = build(**{keyword: given.pop(keyword) for keyword, _ in options})
            return command(**given, **{name: value})

        return together(*(option for _, option in options))(run)

    return decorate


def together(*options: Decorator) -> Decorator:
    return lambda command: functools.reduce(lambda inner, option: option(inner), reversed(options), command)


def member(flag: str, **settings: Any) -> tuple[str, Decorator]:
    """An option of a bundle."""
    return flag.lstrip("-").replace("-", "_"), click.option(flag, **settings)


def output_option(default: str = "out") -> Decorator:
    """Passes `output`, a Path."""
    return click.option(
        "-o", "--output", type=FOLDER, default=default, show_default=True, help="The folder to write into."
    )


def threads_option(command: Callable[..., Any]) -> Callable[..., Any]:
    """Runs the command under `use_threads`, and passes nothing."""

    @click.option("--threads", type=click.IntRange(min=1), metavar="N", help="Cores to use.  [default: all]")
    @functools.wraps(command)
    def run(threads: int | None, **given: Any) -> Any:
        with use_threads(threads):
            return command(**given)

    return run


scheduler_option = click.option(
    "--scheduler",
    metavar="ADDRESS",
    help="Run on the dask cluster at this address, such as tcp://127.0.0.1:8786.",
)


def _spacing(_context: click.Context, _option: click.Parameter, text: str | None) -> tuple[float, ...] | None:
    try:
        return None if text is None else tuple(map(float, text.split(",")))
    except ValueError:
        raise click.BadParameter(f"write numbers like 2.5,1,1, not {text!r}") from None


spacing_option = click.option(
    "--spacing",
    metavar="D,H,W",
    callback=_spacing,
    help="The step along each axis. Three numbers also say that the image is a volume.",
)


def _window(_context: click.Context, _option: click.Parameter, text: str | None) -> tuple[float, ...] | None:
    from lsm_seg.data.interpret.image_rules import checked_window

    try:
        return None if text is None else checked_window([float(part) for part in text.split(",")])
    except ValueError:
        raise click.BadParameter(f"write two numbers, the lower first, like -160,240, not {text!r}") from None


window_option = click.option(
    "--window",
    metavar="LOW,HIGH",
    callback=_window,
    help="The image's values for black and white, such as -160,240 for soft tissue in a CT scan.",
)


def _confidence(_context: click.Context, _option: click.Parameter, text: str | None) -> float | Path | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        if not text or not Path(text).exists():
            raise click.BadParameter(f"{text!r} is neither a number like 0.8 nor a file or folder") from None
        return Path(text).absolute()


def _listed(_context: click.Context, _option: click.Parameter, text: str | None) -> tuple[str, ...] | None:
    return None if text is None else tuple(filter(None, map(str.strip, text.split(","))))


def _complete_model(_context: click.Context, _option: click.Parameter, typed: str) -> list[CompletionItem]:
    from lsm_seg.models import preset_names

    presets = [CompletionItem(name) for name in preset_names() if name.startswith(typed)]
    return presets or [CompletionItem(typed, type="file")]


def model_option(default: str = "auto") -> Decorator:
    return click.option(
        "--model",
        default=default,
        show_default=True,
        shell_complete=_complete_model,
        metavar="NAME|FILE",
        help="A preset, as `lsm-seg models` lists them, or a model file.",
    )


exclusive_option = click.option(
    "--exclusive", is_flag=True, help="Let instances neither overlap nor leave a seam."
)


def _open_cache(cache_dir: Path | None, no_cache: bool = False) -> Any:
    from lsm_seg._base.cache import StageCache

    return StageCache(None) if no_cache else StageCache.at(cache_dir)


_CACHE_DIR = member(
    "--cache-dir",
    type=FOLDER,
    help="Where scores and layers are kept.  [default: $LSM_SEG_CACHE, or the user's cache folder]",
)
# Both pass `cache`, a StageCache.
cache_dir_option = bundle("cache", _open_cache, _CACHE_DIR)
cache_options = bundle(
    "cache",
    _open_cache,
    _CACHE_DIR,
    member("--no-cache", is_flag=True, help="Neither read nor write the cache."),
)

# Passes `overrides`, for ModelConfig.override.
override_options = bundle(
    "overrides",
    lambda **values: {name: value for name, value in values.items() if value is not None},
    member(
        "--roughness",
        type=float,
        metavar="PIXELS",
        help="How far the outlines are off; higher moves them more, 0 not at all.  [default: estimated]",
    ),
    member("--alpha", type=float, help="Exponent α of the region term (n − k)^α, in (0, 1]."),
    member("--beta", type=float, help="Weight of the region term; higher makes regions more uniform."),
    member("--gamma", type=float, help="Weight of the Potts term; above 0 adds it to any model."),
    member("--theta", type=float, help="How fast the Potts term weakens across a colour edge."),
    member("--epsilon", type=float, help="Smoothing: 1 gives marginals, 0 the most probable labelling."),
)

video_option = click.option(
    "--video", is_flag=True, help="Take a folder of pictures, each of its subfolders, or a TIFF for a clip."
)
# They pass `video`, `keyframes` and `temporal_weight`.
clip_options = together(
    video_option,
    click.option(
        "--keyframes", is_flag=True, help="Keep the masks as they are, and fill the frames without."
    ),
    click.option(
        "--temporal-weight",
        type=float,
        metavar="W",
        help="How strongly a clip's frames are joined; 0 leaves each to itself.  [default: estimated]",
    ),
)

# Passes `solving`: the keywords solver, tol and max_iter of PredictConfig.
solver_options = bundle(
    "solving",
    dict,
    member(
        "--solver",
        type=click.Choice(["auto", "soft-move", "frank-wolfe", "frank-wolfe-line-search"]),
        default="auto",
        help="auto is the fastest for the model.",
    ),
    member(
        "--tol",
        type=click.FloatRange(min=0),
        default=1e-3,
        show_default=True,
        help="The gap to reach, in nats a pixel.",
    ),
    member(
        "--max-iter", type=click.IntRange(min=1), default=1000, show_default=True, help="The most iterations."
    ),
)


def _unary_source(
    unary: str, unary_kind: str, unary_key: str | None, backbone: str | None, **reading: Any
) -> Any:
    from lsm_seg.data.classes import parse_code
    from lsm_seg.data.scores import ScoreOptions
    from lsm_seg.engine.read.inputs import UnarySource
    from lsm_seg.formats.class_files import given_classes

    reading["classes"] = given_classes(reading["classes"] or None)
    reading["unknown"] = tuple(map(parse_code, reading["unknown"]))
    return UnarySource.of(unary, ScoreOptions(kind=unary_kind, **reading), key=unary_key, backbone=backbone)


def _unary_sources(unary: tuple[str, ...], **reading: Any) -> tuple[Any, ...]:
    return tuple(_unary_source(name, **reading) for name in unary)


def _unary(default: Any, **settings: Any) -> tuple[str, Decorator]:
    return member(
        "--unary",
        type=click.Path(),
        metavar="FILE|DIR|MODEL",
        default=default,
        show_default=True,
        help="Scores, a mask, or COCO, labelme or YOLO annotations; a folder of them, named like the images; "
        "or a model: mobilenet, textonboost, texton, dinov2 or a trained file.",
        **settings,
    )


_READING = (
    member(
        "--unary-kind",
        type=click.Choice(["auto", "probability", "logit", "energy", "labels", "instances", "multilabel"]),
        default="auto",
        help="What the values are. Log-probabilities are logits.",
    ),
    member("--unary-key", metavar="NAME", help="Which array of a .npz or .mat file holds the scores."),
    member(
        "--layout",
        metavar="AXES",
        help="The scores' axes in order, such as hwc, chw or cwh; d is a volume's depth.",
    ),
    member(
        "--fit",
        type=click.Choice(["stretch", "pad", "letterbox"]),
        help="How the image was fitted to the scores: resized, padded (SAM) or letterboxed (YOLO).",
    ),
    member(
        "--classes",
        type=click.Path(),
        metavar="FILE",
        help="Class names, and optionally colours and values; or msrc.",
    ),
    member(
        "--confidence",
        callback=_confidence,
        metavar="P|FILE|DIR",
        help="The probability that a mask's label is right; or a file with one a pixel, or a folder of such.",
    ),
    member(
        "--unknown",
        multiple=True,
        metavar="VALUE",
        help="A mask's value or colour for unlabelled pixels. May be repeated.",
    ),
    member(
        "--background-threshold",
        type=float,
        metavar="T",
        help="Take the scores for class activation maps, with background wherever all are below T.",
    ),
    member(
        "--present",
        callback=_listed,
        metavar="LIST",
        help="The classes that the image holds, by name or value, such as cat,dog. No other is given.",
    ),
    member(
        "--backbone",
        metavar="NAME|DIR",
        help="The network of --unary dinov2, or else of --model sam2: its name on the Hugging Face hub, or a "
        "folder.  [default: facebook/dinov2-small, facebook/sam2.1-hiera-tiny]",
    ),
)
# Each passes `unary`: a UnarySource, or a tuple of them.
unary_options = bundle("unary", _unary_source, _unary("mobilenet"), *_READING)
_experiment_unary = bundle("unary", _unary_source, _unary("textonboost"), *_READING)
_several_unaries = bundle("unary", _unary_sources, _unary(["texton"], multiple=True), *_READING)


def _inputs(unary: Any, cache: Any, superpixels: Path | None, **reading: Any) -> Any:
    from lsm_seg.engine.read.inputs import Inputs

    if isinstance(unary, tuple):
        return tuple(_inputs(each, cache, superpixels, **reading) for each in unary)
    return Inputs(unary, cache, superpixels and superpixels.absolute(), **reading)


_BESIDE_SCORES = (
    member(
        "--superpixels",
        type=click.Path(exists=True, path_type=Path),
        metavar="FILE|DIR",
        help="Regions that replace the model's layers: a (layers, H, W) array, an (N, H, W) stack of boolean "
        "masks, or the JSON of SAM's mask generator. Or a folder of such files.",
    ),
    member(
        "--coco-dataset",
        type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path),
        help="The COCO file whose images a list of results, given with --unary, refers to by id.",
    ),
    ("spacing", spacing_option),
    ("window", window_option),
    ("cache", cache_options),
)
# Each passes `inputs`: an Inputs, or a tuple of them with one for each --unary.
input_options = bundle("inputs", _inputs, ("unary", unary_options), *_BESIDE_SCORES)
experiment_input_options = bundle("inputs", _inputs, ("unary", _experiment_unary), *_BESIDE_SCORES)
several_input_options = bundle("inputs", _inputs, ("unary", _several_unaries), *_BESIDE_SCORES)
