"""Measure instances, annotation sets, the review page, mattes and scans, on the mask benchmark's data.

DATA holds SET/PART/{images,truth,rough/KIND}, as docs/results.md describes. The mattes need the
dense-crf extra, and pymatting as their peer.
"""

import csv
import json
import time
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import cv2
import nibabel
import numpy as np
from markdown_tables import markdown
from PIL import Image
from pycocotools.coco import COCO
from scipy import ndimage

import lsm_seg
from lsm_seg.cli.main import main
from lsm_seg.engine.result.matting import band
from lsm_seg.evaluation.report.tables import Table

VOID = 255


def infer(images, unary, output):
    with redirect_stdout(StringIO()):
        main(
            ["infer", str(images), f"--unary={unary}", "--outputs=labels", "--threads=1", f"-o{output}"],
            standalone_mode=False,
        )


def read(path):
    return np.asarray(Image.open(path))


def iou(found, truth):
    return 100 * (found & (truth == 1)).sum() / ((found | (truth == 1)) & (truth != VOID)).sum()


def percent(values):
    return f"{np.mean(values):.1f}"


def as_coco(images, masks, path):
    """Each mask's outer outlines as one annotation, with the vertices that it was drawn from, or nearly."""
    content = {"images": [], "annotations": [], "categories": [{"id": 1, "name": "object"}]}
    for number, (image, mask) in enumerate(zip(images, masks, strict=True), 1):
        outlines = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        outlines = [cv2.approxPolyDP(each, 1, closed=True) for each in outlines]
        polygons = [(each.ravel() + 0.5).tolist() for each in outlines if len(each) > 2]
        height, width = mask.shape
        content["images"].append({"id": number, "file_name": image.name, "height": height, "width": width})
        content["annotations"].append(
            {"id": number, "image_id": number, "category_id": 1, "segmentation": polygons, "iscrowd": 0}
        )
    path.write_text(json.dumps(content))


def coco_masks(path):
    with redirect_stdout(StringIO()):
        coco = COCO(path)
    return [coco.annToMask(annotation) > 0 for annotation in coco.dataset["annotations"]]


def vertices(path):
    return [
        {point for part in entry["segmentation"] for point in zip(part[::2], part[1::2], strict=True)}
        for entry in json.loads(path.read_text())["annotations"]
    ]


def round_trip(data, part, work):
    rows = []
    for name in ("ecssd", "davis", "grabcut"):
        folder, own = data / name / part, work / name
        images = sorted((folder / "images").iterdir())
        own.mkdir(parents=True)
        as_coco(
            images, [read(folder / "rough/polygon" / f"{each.stem}.png") for each in images], own / "a.json"
        )
        given = coco_masks(own / "a.json")
        infer(folder / "images", own / "a.json", own / "coco")
        pictures = [read(own / "coco" / f"{image.stem}.labels.png") > 0 for image in images]
        truths = [read(folder / "truth" / f"{image.stem}.png") for image in images]
        ways = given, pictures, coco_masks(own / "coco/a.refined.json")
        before, after = vertices(own / "a.json"), vertices(own / "coco/a.refined.json")
        counts = (
            sum(map(len, each)) / len(images)
            for each in (before, after, map(set.intersection, before, after))
        )
        scores = (f"{np.mean(list(map(iou, masks, truths))):.2f}" for masks in ways)
        rows.append([f"`{name}`", str(len(images)), *scores, *(f"{each:.0f}" for each in counts)])
    headings = [
        "Set",
        "Objects",
        "IoU as given",
        "Refined mask",
        "Its polygons",
        "Vertices given",
        "Written",
        "Of them given",
    ]
    return Table("Polygons through COCO:", headings, rows)


def mattes(data, part, _work):
    import pymatting
    from plain_dense_crf import dense_crf, energies_of

    def peer(image, result):
        """On our band, at its own defaults."""
        unknown = band(image, result.labels > 0, result.entropy > 0.2)
        alpha = pymatting.estimate_alpha_cf(image / 255, np.where(unknown, 0.5, result.labels > 0))
        pymatting.estimate_foreground_ml(image / 255, alpha)
        return alpha

    def timed(function, *arguments):
        start = time.process_time()
        return function(*arguments), time.process_time() - start

    methods = {
        "The refined labels": lambda _, result: result.labels > 0,
        "pymatting's closed form": peer,
        "`cutout`": lambda _, result: np.asarray(result.cutout())[..., 3] / 255,
    }
    folder, found = data / "mattes" / part, {name: [] for name in methods}
    cv2.setNumThreads(1)
    for path in sorted((folder / "images").iterdir()):
        image, rough = read(path).copy(), read(folder / "rough/polygon" / f"{path.stem}.png")
        truth = np.asarray(Image.open(folder / "alpha" / f"{path.stem}.png").convert("L")) / 255
        result = lsm_seg.segment(image, rough, threads=1)
        _, unit = timed(dense_crf, image, energies_of(np.where(np.dstack([rough == 0, rough > 0]), 0.7, 0.3)))
        for name, method in methods.items():
            alpha, seconds = timed(method, image, result)
            found[name].append((100 * np.abs(alpha - truth).mean(), seconds / unit))
    rows = [
        [name, *(f"{value:.2f}" for value in (*np.mean(each, axis=0), np.max(each, axis=0)[1]))]
        for name, each in found.items()
    ]
    return Table("Mattes from `polygon`:", ["Alpha", "Mean error, %", "CPU time in D", "Slowest"], rows)


def spoiled(mask, random):
    """As labellers err: a part forgotten, a neighbour taken in, or the whole put in the wrong place."""
    places, size = np.argwhere(mask), np.sqrt(mask.sum())
    turn = random.uniform(0, 2 * np.pi)
    direction, kind = np.array([np.sin(turn), np.cos(turn)]), random.integers(3)
    along = np.tensordot(direction, np.indices(mask.shape), 1)
    if kind == 0:
        return mask & (along < np.quantile(along[mask], 0.7))
    if kind == 1:
        offsets = np.indices(mask.shape) - places[along[mask].argmax()][:, None, None]
        return mask | (np.hypot(*offsets) < 0.35 * size)
    return ndimage.shift(mask, np.rint(0.15 * size * direction), order=0)


def review(data, part, work, draws=3):
    rows = []
    for name, kind in (("ecssd", "truth"), ("ecssd", "rough/polygon"), ("davis", "truth")):
        folder, found = data / name / part, []
        images = sorted((folder / "images").iterdir())
        (own := work / name / kind / "masks").mkdir(parents=True)
        for random in map(np.random.default_rng, range(draws)):
            chosen = {each.name for each in random.choice(images, round(len(images) / 10), replace=False)}
            for image in images:
                mask = read(folder / kind / f"{image.stem}.png") == 1
                Image.fromarray(spoiled(mask, random) if image.name in chosen else mask).save(
                    own / f"{image.stem}.png"
                )
            infer(folder / "images", own, own.parent / "out")
            with (own.parent / "out/review.csv").open(encoding="utf-8-sig") as sheet:
                first = [row["image"] for row in csv.DictReader(sheet)][: round(len(images) / 5)]
            found += [each in first for each in chosen]
        rows.append([f"`{name}/{kind.removeprefix('rough/')}`", f"{sum(found)} of {len(found)}"])
    return Table("A tenth of the masks spoiled, three times:", ["Masks", "Ranked in the top fifth"], rows)


def specks(data, part, work):
    rows = []
    for name, kind in (("camvid", "dinov2"), ("clothes", "dinov2"), ("ecssd", "dinov2"), ("nuclei", "warp")):
        folder, counts = data / name / part, np.zeros((2, 3), int)
        for image in sorted((folder / "images").iterdir()):
            truth = read(folder / "truth" / f"{image.stem}.png")
            result = lsm_seg.segment(image, next((folder / "rough" / kind).glob(f"{image.stem}.*")))
            for own, least in zip(counts, (0, None), strict=True):
                for label, polygons in result.polygons(0, least):
                    mask = np.zeros(truth.shape, np.uint8)
                    mask = cv2.fillPoly(mask, [each.astype(np.int32) for each in polygons], 1) > 0
                    parts = ndimage.label(truth == label, np.ones((3, 3)))[0]
                    areas = np.bincount(parts.ravel())
                    shared = np.bincount(parts[mask], minlength=len(areas))
                    own += 1, mask.sum() < 10, (4 * shared > areas + mask.sum() - shared)[1:].any()
        rows.append([f"`{name}/{kind}`", *(f"{before} → {after}" for before, after in counts.T)])
    return Table("Without specks:", ["Case", "Objects", "Under 10 pixels", "True"], rows)


def fifty(data, part, work):
    image = np.array(Image.open(min((data / "davis" / part / "images").iterdir())))
    random, ids = np.random.default_rng(0), np.zeros(image.shape[:2], np.uint8)
    for number, (row, column) in enumerate(np.ndindex(5, 10), 1):
        shape = (
            (45 + 84 * column, 50 + 95 * row),
            random.integers(9, 24, 2).tolist(),
            random.uniform(0, 180),
            0,
            360,
        )
        cv2.ellipse(image, *shape, random.integers(256, size=3).tolist(), -1, cv2.LINE_AA)
        cv2.ellipse(ids, *shape, number, -1)
    ids = np.roll(ids, (2, 2), (0, 1))

    def seconds(function, *arguments):
        start = time.perf_counter()
        function(image, *arguments)
        return time.perf_counter() - start

    calls = (
        (lsm_seg.segment, ids > 0),
        (lsm_seg.segment_instances, ids),
        (lsm_seg.segment_instances, ids, True),
    )
    medians = np.median([[seconds(*call) for call in calls] for _ in range(5)], axis=0)
    headings = ["As one mask", "As instances", "Exclusive"]
    return Table("Seconds for fifty small ellipses:", headings, [[f"{each:.2f}" for each in medians]])


def warped(labels, random):
    field = ndimage.gaussian_filter(random.normal(size=(3, *labels.shape)), (0, 4, 4, 4))
    return ndimage.map_coordinates(labels, np.indices(labels.shape) + 1.2 * field / field.std(), order=0)


DAMAGE = {
    "none": lambda labels, _: labels,
    "warped by about 2 voxels": warped,
    "shifted by 2 voxels": lambda labels, _: np.roll(labels, 2, axis=2),
    "grown by 1 voxel": lambda labels, _: np.where(labels, labels, ndimage.grey_dilation(labels, 3)),
    "a twentieth of the voxels wrong": lambda labels, random: np.where(
        random.random(labels.shape) < 0.05, (labels + random.integers(1, 3, labels.shape)) % 3, labels
    ),
}


def scans(data, part, work):
    folder, rows = data / "hippocampus" / part, []
    truths = {path.name: nibabel.load(path) for path in sorted((folder / "truth").iterdir())}

    def dice(path, truth):
        found, truth = (np.asarray(each.dataobj) for each in (nibabel.load(path), truth))
        pairs = [(found == label, truth == label) for label in (1, 2)]
        return np.mean([200 * (own & other).sum() / (own.sum() + other.sum()) for own, other in pairs])

    for title, damage in DAMAGE.items():
        (own := work / title).mkdir()
        for name, truth in truths.items():
            labels = damage(np.asarray(truth.dataobj, np.uint8), np.random.default_rng(0))
            nibabel.save(nibabel.Nifti1Image(np.uint8(labels), truth.affine), own / name)
        infer(folder / "images", own, own / "out")
        before = [dice(own / name, truth) for name, truth in truths.items()]
        after = [
            dice(own / "out" / name.replace(".nii", ".labels.nii"), truth) for name, truth in truths.items()
        ]
        rows.append([title, percent(before), percent(after)])
    return Table("Dice on `hippocampus`:", ["Damage", "As given", "Refined"], rows)


TABLES = {
    "round-trip": round_trip,
    "review": review,
    "specks": specks,
    "mattes": mattes,
    "fifty": fifty,
    "scans": scans,
}


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("tables", nargs=-1, type=click.Choice(TABLES))
@click.option("--part", type=click.Choice(["test", "validation"]), default="test", show_default=True)
def benchmark(data, tables, part):
    for name in tables or TABLES:
        with TemporaryDirectory() as work:
            click.echo(markdown(TABLES[name](data.absolute(), part, Path(work))) + "\n")


if __name__ == "__main__":
    benchmark()
