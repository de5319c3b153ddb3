"""Score and time video on the mask benchmark's `clips` and `street`, on one thread.

    python scripts/benchmark_video.py MASKS [--part validation] [TABLE ...]

The tables are masks, keyframes and tracker. The first needs the dense-crf extra. The last needs the sam2
extra, and its peer takes ten seconds a frame: --peer names a folder that keeps the peer's masks.
"""

import json
import time
import warnings
from pathlib import Path

import click
import cv2
import numpy as np
from markdown_tables import markdown
from PIL import Image
from scipy.ndimage import distance_transform_edt
from threadpoolctl import threadpool_limits

import lsm_seg
from lsm_seg.evaluation.report.tables import Table
from lsm_seg.sam2.weights import DEFAULT_BACKBONE, Weights


def read(folder):
    files = sorted(folder.iterdir())
    return np.array([np.load(each) if each.suffix == ".npy" else Image.open(each) for each in files])


def filled(truth):
    nearest = (
        distance_transform_edt(each == 255, return_distances=False, return_indices=True) for each in truth
    )
    return np.array([each[tuple(places)] for each, places in zip(truth, nearest, strict=True)])


def clips(part, kind):
    """Each one's name, frames, input and truth."""
    for folder in sorted(part.glob("truth/*" if kind == "exact" else f"rough/{kind}/*")):
        truth = read(part / "truth" / folder.name)
        given = filled(truth) if kind == "exact" else read(folder)
        yield folder.name, read(part / "images" / folder.name), given, truth


def scored(labels, truth):
    """IoU and flicker in %. One object's IoU is a mean over frames; that of classes is pooled."""
    known = truth != 255
    wrong, classes = (labels != truth) & known, np.unique(truth[known])
    flicker = (wrong[1:] != wrong[:-1]) & known[1:] & known[:-1]

    def iou(label, axis):
        found, true = (labels == label) & known, truth == label
        return (found & true).sum(axis) / np.maximum((found | true).sum(axis), 1)

    if len(classes) > 2:
        return 100 * np.mean([iou(each, None) for each in classes]), 100 * flicker.sum() / known[1:].sum()
    return 100 * iou(1, (1, 2)).mean(), 100 * flicker.sum() / (truth[1:] == 1).sum()


def measured(frames, masks, truth, **options):
    """IoU, flicker, KL and seconds a frame."""
    start = time.process_time()
    result = lsm_seg.segment_video(frames, masks, threads=1, **options)
    seconds = (time.process_time() - start) / len(frames)
    return *scored(result.labels, truth), lsm_seg.evaluate(result, truth)["kl"], seconds


def crf_seconds(frames, given):
    """On every fourth frame."""
    from plain_dense_crf import dense_crf, energies_of

    seconds = []
    for frame, own in zip(frames[::4], given[::4], strict=True):
        if own.ndim == 2:
            count = max(int(given.max()) + 1, 2)
            own = np.where(own[..., None] == np.arange(count), 0.7, 0.3 / (count - 1))
        else:
            own = np.exp(cv2.resize(own.astype(np.float32), frame.shape[1::-1]))
        energies, start = energies_of(own), time.process_time()
        dense_crf(frame, energies)
        seconds.append(time.process_time() - start)
    return np.mean(seconds)


def cells(rows):
    iou, flicker, kl, seconds = np.mean(rows, axis=0)
    return [f"{iou:.1f}", f"{flicker:.1f}", f"{kl:.3f}", f"{seconds:.2f}"]


def masks_table(data, part, _):
    rows = []
    for name, kinds in (
        ("clips", "osvos rvos"),
        ("street", "dinov2"),
        ("clips", "exact"),
        ("street", "exact"),
    ):
        alone, joint, crf = [], [], []
        for kind in kinds.split():
            for _, frames, given, truth in clips(data / name / part, kind):
                alone.append(measured(frames, given, truth, temporal_weight=0))
                joint.append(measured(frames, given, truth))
                crf.append(crf_seconds(frames, given))
        worst = min(new[0] - old[0] for new, old in zip(joint, alone, strict=True))
        both = [f"{old} → {new}" for old, new in zip(cells(alone), cells(joint), strict=True)]
        rows.append([f"{name}, {kinds}", *both, f"{worst:+.1f}", f"{np.mean(crf):.2f}"])
    return Table("Single frames → video", ["Case", "IoU", "Flicker", "KL", "Seconds", "Worst", "D"], rows)


def keyframes_table(data, part, _):
    rows = []
    for name in ("clips", "street"):
        for keys in ([0], [0, 15]):
            found = clips(data / name / part, "exact")
            own = [
                measured(frames, {at: given[at] for at in keys}, truth) for _, frames, given, truth in found
            ]
            rows.append([f"{name}, {keys}", *cells(own)])
    return Table("From keyframes", ["Case", "IoU", "Flicker", "KL", "Seconds"], rows)


def plain_tracker(frames, mask):
    """SAM 2's tracker as it is published."""
    import torch
    from transformers import Sam2VideoInferenceSession, Sam2VideoModel

    from lsm_seg._base.pretrained import normalised

    torch.set_num_threads(1)
    network = Sam2VideoModel.from_pretrained(Weights.of(DEFAULT_BACKBONE).files[0].parent).eval()
    size, session = (1024, 1024), Sam2VideoInferenceSession(None, 1024, 1024, dtype=torch.float32)
    given = torch.tensor(cv2.resize(np.float32(mask), size) >= 0.5)
    session.add_mask_inputs(session.obj_id_to_idx(1), 0, given[None, None])
    session.obj_with_new_inputs = [1]
    for frame in frames:
        with torch.inference_mode():
            found = network(session, frame=torch.tensor(normalised(cv2.resize(frame, size)))).pred_masks
        yield cv2.resize(found[0, 0].numpy(), frame.shape[1::-1]) > 0


def tracker_table(data, part, kept):
    rows = {"SAM 2's tracker": [], "Its masks, refined": [], "`sam2`": []}
    for name, frames, given, truth in clips(data / "clips" / part, "exact"):
        if not (file := kept / f"{name}.npy").exists():
            start, masks = time.process_time(), np.array([*plain_tracker(frames, given[0])])
            file.with_suffix(".json").write_text(json.dumps((time.process_time() - start) / len(frames)))
            np.save(file, masks)
        masks, seconds = np.load(file), json.loads(file.with_suffix(".json").read_text())
        rows["SAM 2's tracker"].append((*scored(masks, truth), np.nan, seconds))
        rows["Its masks, refined"].append(measured(frames, masks, truth))
        rows["`sam2`"].append(measured(frames, {0: given[0]}, truth, model="sam2"))
    rows = [[name, *cells(own)] for name, own in rows.items()]
    return Table("From the first frame", ["Method", "IoU", "Flicker", "KL", "Seconds"], rows)


TABLES = {"masks": masks_table, "keyframes": keyframes_table, "tracker": tracker_table}


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("tables", nargs=-1, type=click.Choice(list(TABLES)))
@click.option("--part", default="test")
@click.option("--peer", default="out/tracker", type=click.Path(path_type=Path))
def benchmark(data, tables, part, peer):
    warnings.simplefilter("ignore")
    cv2.setNumThreads(1)
    threadpool_limits(1)
    _, frames, given, truth = next(clips(data / "clips" / part, "rvos"))
    measured(frames[:4], given[:4], truth[:4])  # This loads the networks and the kernels.
    for name in tables or TABLES:
        if name == "tracker":
            peer.mkdir(parents=True, exist_ok=True)
        click.echo(markdown(TABLES[name](data, part, peer)) + "\n")


if __name__ == "__main__":
    benchmark()
