"""Time every job beside its peer or its floor, and print one table. Use an idle machine.

Name JOBS to run only those. In Python, ours is a warm call on arrays, and pydensecrf runs ten iterations on
energies already in its layout. A command is a whole process, beside a plain script. A time is the median of
up to three, and then the median over the job's images. Memory is a process's peak. Needs Linux or macOS.
"""

# A child's peak memory counts its parent's, so all that is large is imported and made in the children.
import cProfile
import multiprocessing
import os
import pstats
import resource
import shlex
import shutil
import subprocess
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import click

_CALLS, _ENOUGH_SECONDS = 3, 8
_MEGABYTES = 1e-6 if sys.platform == "darwin" else 1024e-6  # in a unit of ru_maxrss
_FRANK_WOLFE = {"model": "3-layer", "solver": "frank-wolfe", "max_iter": 100}
_STRONG_POTTS = {"model": "2-layer-pair", "gamma": 5}


class Call(NamedTuple):
    title: str
    inputs: str
    beside: str = "pydensecrf"


class Command(NamedTuple):
    """`peer` is a script's command line, one of our own, or so many times pydensecrf on a Call's inputs."""

    title: str
    line: str
    beside: str
    peer: str | tuple[int, str]
    inputs: str = "msrc"
    after: str = ""  # It follows this command line, which writes into {first}.
    cold: bool = False  # with no compiled kernels


_ONE = "infer {own}/image.png --unary {own}/scores.npy --no-cache"
_PLAIN = "plain_dense_crf.py {own}/image.png {own}/scores.npy {out}/crf.png"
_PHOTOS, _POLYGONS = "{masks}/ecssd/test/images", "{masks}/ecssd/test/rough/polygon"
_BATCH, _BATCH_CRF = (
    f"infer {_PHOTOS} --unary {_POLYGONS}",
    f"plain_batches.py crf {_PHOTOS} {_POLYGONS} {{out}}",
)
_CELLS = "{masks}/nuclei/test/images", "{masks}/nuclei/test/instances"
_CLIP = "{masks}/clips/test/images/dog", "{masks}/clips/test/rough/osvos/dog"
_LABELS = "labels alone", f"{_BATCH} --outputs labels"
JOBS = {
    **{
        source: Call(f"MSRC-21, 320×213, `{source}`'s scores", source)
        for source in ("mobilenet", "texton", "textonboost")
    },
    "camvid": Call("CamVid, 480×360, 11 classes", "camvid"),
    "classes": Call("The same with 150 classes, a few of them likely", "camvid-150"),
    "mask": Call("A mask, 854×480", "davis"),
    "8mp": Call("8 megapixels, 2 classes", "carvana-mosaic"),
    "2mp": Call("2 megapixels, 21 classes", "camvid-mosaic"),
    "instances": Call("Nuclei as instances", "nuclei"),
    "box": Call("`cut_out` from a box", "grabcut", "grabCut"),
    "scores": Call("Finding `mobilenet`'s scores", "msrc"),
    "strong-potts": Call("`2-layer-pair` at γ = 5, given its regions", "msrc"),
    "frank-wolfe": Call("Frank-Wolfe, 100 iterations of `3-layer`", "msrc"),
    "process": Command("`infer`, one MSRC image", _ONE, "pydensecrf", _PLAIN),
    "first-run": Command("Its first run, which compiles", _ONE, "pydensecrf", _PLAIN, cold=True),
    "first-3-layer": Command("That of `3-layer`", f"{_ONE} --model 3-layer", "pydensecrf", _PLAIN, cold=True),
    "large": Command("`infer`, 8 megapixels", _ONE, "pydensecrf", _PLAIN, "carvana-mosaic"),
    "tiles": Command("The same in tiles", f"{_ONE} --max-memory 0.6", "pydensecrf", _PLAIN, "carvana-mosaic"),
    "batch": Command("`infer`, 40 photographs with masks", _BATCH, "pydensecrf", _BATCH_CRF),
    **{
        to: Command(f"The same `--to {to}`", f"{_BATCH} --to {to}", *_LABELS)
        for to in ("coco", "yolo", "labelme", "geojson")
    },
    "cutouts": Command("The same `--outputs cutout`", f"{_BATCH} --outputs cutout", *_LABELS),
    "annotations": Command(
        "The same from COCO polygons",
        f"infer {_PHOTOS} --unary {{first}}/annotations.coco.json",
        "pydensecrf",
        _BATCH_CRF,
        after=f"{_BATCH} --model unary --to coco",
    ),
    "apply": Command(
        "`apply` on those 40",
        "apply {work}/decisions.json --results {first}",
        "copying by Pillow",
        f"plain_batches.py copy {_PHOTOS} {_POLYGONS} {{out}}",
        after=_BATCH,
    ),
    "cells": Command(
        "`infer`, 15 images of nuclei as instances",
        f"infer {_CELLS[0]} --unary {_CELLS[1]} --unary-kind instances",
        "pydensecrf",
        f"plain_batches.py crf {' '.join(_CELLS)} {{out}}",
    ),
    "video": Command(
        "`infer`, the slowest test clip: 16 frames of 854×480",
        f"infer {_CLIP[0]} --video --unary {_CLIP[1]}",
        "pydensecrf",
        f"plain_batches.py crf {' '.join(_CLIP)} {{out}}",
    ),
    "cut": Command(
        "`cut --box`",
        "cut {own}/image.png --box 40,40,400,300",
        "grabCut",
        "plain_batches.py box {own}/image.png {out} 40 40 400 300",
        "grabcut",
    ),
    "evaluate": Command(
        "`evaluate`, 40 images, three models", "evaluate {data} --limit 40", "pydensecrf", (40, "textonboost")
    ),
    "cv": Command(
        "`cv`, 20 images, the thesis's grid", "cv {data} --limit 20", "pydensecrf", (20, "textonboost")
    ),
}


class Cost(NamedTuple):
    seconds: list[float]  # for each image
    megabytes: float


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def make_inputs(name, data, masks, folder):
    from benchmark_cases import write_inputs

    with TemporaryDirectory(dir=folder.parent) as scratch:
        write_inputs(name, data, masks, Path(scratch, name))
        Path(scratch, name).rename(folder)


def read(folder):
    import numpy as np
    from PIL import Image

    return np.array(Image.open(folder / "image.png")), np.load(folder / "scores.npy")


def box_around(mask):
    """With a margin, but short of the border: grabCut needs some background to learn from."""
    rows, columns = (mask == 1).nonzero()
    right, bottom = min(columns.max() + 5, mask.shape[1] - 1), min(rows.max() + 5, mask.shape[0] - 1)
    return [int(each) for each in (max(columns.min() - 5, 1), max(rows.min() - 5, 1), right, bottom)]


def peer_call(name, folder):
    from plain_batches import grab_cut, probabilities_of
    from plain_dense_crf import dense_crf, energies_of

    image, scores = read(folder)
    if name == "box":
        return partial(grab_cut, image, *box_around(scores))
    return partial(dense_crf, image, energies_of(probabilities_of(scores) if scores.ndim == 2 else scores))


def our_call(name, threads, folder):
    import numpy as np
    from threadpoolctl import threadpool_limits

    import lsm_seg

    warnings.simplefilter("ignore")
    threadpool_limits(threads)  # The library leaves BLAS as its caller has set it.
    image, scores = read(folder)
    if name == "scores":
        return partial(lsm_seg.load_unary_model("mobilenet").probabilities, image, threads=threads)
    if name == "box":
        return partial(lsm_seg.cut_out, image, box=box_around(scores), threads=threads)
    if name == "instances":
        return partial(lsm_seg.segment_instances, image, scores, threads=threads)
    layers = {"frank-wolfe": [0, 1, 2], "strong-potts": [0, 2]}.get(name)
    settings = _FRANK_WOLFE if name == "frank-wolfe" else _STRONG_POTTS
    settings = settings | {"superpixels": np.load(folder / "layers.npy")[layers]} if layers else {}
    return partial(lsm_seg.segment, image, scores, threads=threads, **settings)


def median_seconds(call, clock):
    times = []
    while len(times) < _CALLS and sum(times) < _ENOUGH_SECONDS:
        start = clock()
        call()
        times.append(clock() - start)
    return median(times)


def cost_of_calls(call_for, folders, clock, warm_up):
    if warm_up:
        call_for(folders[0])()
    seconds = [median_seconds(call_for(folder), clock) for folder in folders]
    return Cost(seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _MEGABYTES)


def run_once(line, places, threads, clock, environment):
    """Seconds and megabytes of a script's command line or of ours, which starts from an empty folder."""
    words = [word.format(**places) for word in shlex.split(line)]
    shutil.rmtree(places["out"], ignore_errors=True)
    places["out"].mkdir()
    if words[0].endswith(".py"):
        words[0] = Path(__file__).with_name(words[0])
    else:
        takes_threads = threads and words[0] != "apply"
        words = [
            "-m",
            "lsm_seg",
            *filter(None, words),
            "-o",
            places["out"],
            *["--threads=1"] * bool(takes_threads),
        ]
    start, quiet = time.perf_counter(), dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen([sys.executable, *words], env=os.environ | environment, **quiet) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise click.ClickException(f"{' '.join(map(str, words))} failed")
    busy = usage.ru_utime + usage.ru_stime
    return busy if clock is time.process_time else time.perf_counter() - start, usage.ru_maxrss * _MEGABYTES


def cost_of_command(line, places, clock, threads=1, cold=False):
    """A first run that fills the caches is outvoted, unless it is to be `cold`."""
    runs = []
    with TemporaryDirectory() as kernels:
        while len(runs) < (1 if cold else _CALLS) and sum(each for each, _ in runs) < 5 * _ENOUGH_SECONDS:
            runs.append(run_once(line, places, threads, clock, {"NUMBA_CACHE_DIR": kernels} if cold else {}))
    seconds, megabytes = zip(*runs, strict=True)
    return Cost([median(seconds)], max(megabytes))


def costs_of(name, folders_of, places, clock, thread_counts):
    """The peer's, and ours for each number of threads."""
    job, folders = JOBS[name], folders_of(JOBS[name].inputs)

    def of_calls(call_for, own=folders, warm_up=False):
        return in_new_process(cost_of_calls, call_for, own, clock, warm_up)

    if isinstance(job, Call):
        peer = of_calls(partial(peer_call, name))
        return peer, [of_calls(partial(our_call, name, each), warm_up=True) for each in thread_counts]
    places = places | {"own": folders[0]}
    if job.after:
        run_once(job.after, places | {"out": places["first"]}, None, clock, {})
    if isinstance(job.peer, str):
        peer = cost_of_command(job.peer, places, clock)
    else:
        each = of_calls(partial(peer_call, name), folders_of(job.peer[1]))
        peer = Cost([job.peer[0] * median(each.seconds)], each.megabytes)
    return peer, [cost_of_command(job.line, places, clock, each, job.cold) for each in thread_counts]


def row_for(job, peer, ours):
    cells = [job.title, job.beside, f"{median(peer.seconds):.2f}"]
    for cost in ours:
        ratios = [own / unit for own, unit in zip(cost.seconds, peer.seconds, strict=True)]
        slowest = f" ({max(ratios):.2f})" * (len(ratios) > 1)
        cells += [f"{median(cost.seconds):.2f}", f"{median(ratios):.2f}{slowest}"]
    return [*cells, f"{ours[0].megabytes:.0f}", f"{peer.megabytes:.0f}"]


def profile(name, folders, clock):
    our_call(name, 1, folders[0])()
    profiler = cProfile.Profile(clock)
    for folder in folders:
        profiler.runcall(our_call(name, 1, folder))
    pstats.Stats(profiler).sort_stats("cumulative").print_stats(45)


@click.command(help=__doc__)
@click.argument("jobs", nargs=-1, type=click.Choice(JOBS))
@click.option("--data", type=click.Path(path_type=Path), help="MSRC-21, with TextonBoost/ and Edison/ in it.")
@click.option("--masks", type=click.Path(exists=True, path_type=Path), required=True, help="The mask sets.")
@click.option("--work", type=click.Path(path_type=Path), default="out/speed", help="Keeps the inputs.")
@click.option("--busy", is_flag=True, help="For a busy machine: processor time, and one thread only.")
@click.option("--profile", "profiled", is_flag=True, help="Show where one thread of a call spends its time.")
def benchmark(jobs, data, masks, work, busy, profiled):
    clock, thread_counts = (time.process_time, [1]) if busy else (time.perf_counter, [1, None])
    work.mkdir(parents=True, exist_ok=True)
    (work / "decisions.json").write_text('{"version": 1, "decisions": []}')
    places = {"masks": masks, "work": work, "first": work / "first", "out": work / "out"}
    places["data"] = f"--data={data}" if data else ""

    def folders_of(inputs):
        if not (work / inputs).exists():
            in_new_process(make_inputs, inputs, data, masks, work / inputs)
        return sorted((work / inputs).iterdir())

    headings = ["Its s", "One thread, s", "Ratio (slowest)", *["All threads, s", "Ratio"] * (not busy)]
    headings += ["Our MB", "Its MB"]
    if not profiled:
        click.echo(f"| Job | Beside | {' | '.join(headings)} |\n|---|---{'|--:' * len(headings)}|")
    for name in jobs or JOBS:
        if not profiled:
            row = row_for(JOBS[name], *costs_of(name, folders_of, places, clock, thread_counts))
            click.echo(f"| {' | '.join(row)} |")
        elif isinstance(JOBS[name], Call):
            profile(name, folders_of(JOBS[name].inputs), clock)


if __name__ == "__main__":
    benchmark()
