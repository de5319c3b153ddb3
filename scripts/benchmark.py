"""Time the default model beside pydensecrf with ten iterations, and print one table. Use an idle machine.

Name JOBS to run only those. D is pydensecrf's time on the same input, from energies already in its layout.
Ours is a call to `segment` on full-size scores, or a whole command. A time is the median of up to three,
averaged over the job's images. Memory is a whole process's peak, inputs included. Needs Linux or macOS.
"""

# A child's peak memory counts its parent's, so all that is large is imported and made in the children.
import cProfile
import multiprocessing
import os
import pstats
import resource
import subprocess
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import click

_CALLS, _ENOUGH_SECONDS = 3, 8
_MEGABYTES = 1e-6 if sys.platform == "darwin" else 1024e-6  # in a unit of ru_maxrss
_MASK_CONFIDENCE = 0.7  # as in pydensecrf's example
_FRANK_WOLFE = {"model": "3-layer", "solver": "frank-wolfe", "max_iter": 100}
_COMMANDS = ("process", "first-run", "first-3-layer")
_STRONG_POTTS = {"model": "2-layer-pair", "gamma": 5}


class Job(NamedTuple):
    title: str
    inputs: str
    images: int | None = None  # All, by default.


JOBS = {
    "small": Job("320×213, 21 classes", "msrc"),
    "mask": Job("854×480, a binary mask", "davis"),
    "classes": Job("480×360, 150 classes, a few of them likely", "camvid"),
    "8mp": Job("8 megapixels, 2 classes", "carvana-mosaic"),
    "2mp": Job("2 megapixels, 21 classes", "camvid-mosaic"),
    "process": Job("A whole `infer` process, warm", "msrc", 1),
    "first-run": Job("The first run after installing", "msrc", 1),
    "first-3-layer": Job("The first run of `3-layer`", "msrc", 1),
    "scores": Job("`mobilenet`'s scores", "msrc"),
    "strong-potts": Job("`2-layer-pair` at γ = 5, given its regions", "msrc"),
    "frank-wolfe": Job("Frank-Wolfe, 100 iterations of `3-layer`", "msrc", 1),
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


def crf_call(folder):
    import numpy as np
    from plain_dense_crf import dense_crf, energies_of

    image, scores = read(folder)
    if scores.ndim == 2:
        scores = np.where(np.dstack([scores == 0, scores > 0]), _MASK_CONFIDENCE, 1 - _MASK_CONFIDENCE)
    return partial(dense_crf, image, energies_of(scores))


def our_call(name, threads, folder):
    import numpy as np

    import lsm_seg

    warnings.simplefilter("ignore")
    if name == "scores":
        from threadpoolctl import threadpool_limits

        threadpool_limits(threads)  # The library leaves BLAS as its caller has set it.
        return partial(lsm_seg.load_unary_model("mobilenet").probabilities, read(folder)[0], threads=threads)
    layers = {"frank-wolfe": [0, 1, 2], "strong-potts": [0, 2]}.get(name)
    settings = _FRANK_WOLFE if name == "frank-wolfe" else _STRONG_POTTS
    settings = settings | {"superpixels": np.load(folder / "layers.npy")[layers]} if layers else {}
    return partial(lsm_seg.segment, *read(folder), threads=threads, **settings)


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


def cost_of_command(command, clock, runs=_CALLS, **environment):
    seconds, peak = [], 0
    for _ in range(runs):
        start = time.perf_counter()
        quiet = {"stdout": subprocess.DEVNULL, "env": os.environ | environment}
        with subprocess.Popen([sys.executable, *command], **quiet) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise click.ClickException(f"{' '.join(map(str, command))} failed")
        busy = usage.ru_utime + usage.ru_stime
        seconds.append(busy if clock is time.process_time else time.perf_counter() - start)
        peak = max(peak, usage.ru_maxrss * _MEGABYTES)
    return Cost([median(seconds)], peak)


def crf_cost(name, folders, clock):
    if name not in _COMMANDS:
        return in_new_process(cost_of_calls, crf_call, folders, clock, False)
    files = [folders[0] / file for file in ("image.png", "scores.npy", "crf.png")]
    return cost_of_command([Path(__file__).with_name("plain_dense_crf.py"), *files], clock)


def our_cost(name, folders, clock, threads):
    if name not in _COMMANDS:
        return in_new_process(cost_of_calls, partial(our_call, name, threads), folders, clock, True)
    infer = ["-m", "lsm_seg", "infer", folders[0] / "image.png", "--unary", folders[0] / "scores.npy"]
    infer += ["--no-cache", "--force", "-o", folders[0] / "out", *[f"--threads={threads}"] * bool(threads)]
    infer += ["--model=3-layer"] * (name == "first-3-layer")
    if name == "process":
        cost_of_command(infer, clock, 1)
        return cost_of_command(infer, clock)
    with TemporaryDirectory() as kernels:
        first = cost_of_command(infer, clock, 1, NUMBA_CACHE_DIR=kernels)
        if not threads:
            (finer,) = cost_of_command([*infer, "--tol=1e-5"], clock, 1, NUMBA_CACHE_DIR=kernels).seconds
            click.echo(f"After the first run, one at --tol 1e-5 takes {finer:.1f} s.", err=True)
    return first


def row_for(name, folders, clock, thread_counts):
    crf = crf_cost(name, folders, clock)
    ours = [our_cost(name, folders, clock, threads) for threads in thread_counts]
    cells = [JOBS[name].title, f"{mean(crf.seconds):.2f}"]
    for cost in ours:
        ratios = [own / unit for own, unit in zip(cost.seconds, crf.seconds, strict=True)]
        slowest = f" ({max(ratios):.2f})" * (len(ratios) > 1)
        cells += [f"{mean(cost.seconds):.2f}", f"{mean(cost.seconds) / mean(crf.seconds):.2f}{slowest}"]
    return [*cells, f"{crf.megabytes:.0f}", f"{ours[0].megabytes:.0f}"]


def profile(name, folders, clock):
    our_call(name, 1, folders[0])()
    profiler = cProfile.Profile(clock)
    for folder in folders:
        profiler.runcall(our_call(name, 1, folder))
    pstats.Stats(profiler).sort_stats("cumulative").print_stats(45)


@click.command(help=__doc__)
@click.argument("jobs", nargs=-1, type=click.Choice(JOBS))
@click.option("--data", type=click.Path(path_type=Path), help="MSRC-21, with TextonBoost/ and Edison/ in it.")
@click.option("--masks", type=click.Path(exists=True, path_type=Path), help="The mask benchmark's data.")
@click.option("--work", type=click.Path(path_type=Path), default="out/speed", help="Keeps the inputs.")
@click.option("--busy", is_flag=True, help="For a busy machine: processor time, and one thread only.")
@click.option(
    "--profile", "profiled", is_flag=True, help="Show where one thread of `segment` spends its time."
)
def benchmark(jobs, data, masks, work, busy, profiled):
    clock, thread_counts = (time.process_time, [1]) if busy else (time.perf_counter, [None, 1])
    work.mkdir(parents=True, exist_ok=True)
    headings = ["Job", "Dense CRF, s", *["Ours, s", "In D (slowest)"] * (not busy), "One thread, s"]
    headings += ["In D (slowest)", "Dense CRF, MB", "Ours, MB"]
    if not profiled:
        click.echo(f"| {' | '.join(headings)} |\n|---{'|--:' * (len(headings) - 1)}|")
    for name in jobs or JOBS:
        if not (inputs := work / JOBS[name].inputs).exists():
            in_new_process(make_inputs, JOBS[name].inputs, data, masks, inputs)
        folders = sorted(inputs.iterdir())[: JOBS[name].images]
        if profiled:
            profile(name, folders, clock)
        else:
            click.echo(f"| {' | '.join(row_for(name, folders, clock, thread_counts))} |")


if __name__ == "__main__":
    benchmark()
