"""`apply` on what the review page saves."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.scenes import discs, iou, run, snapshot

IMAGE, TRUTH, ROUGH = discs()
ANGLES = np.arange(12) * np.pi / 6
RINGS = [np.column_stack([22.5 + 48 * n + 11 * np.cos(ANGLES), 26.5 + 11 * np.sin(ANGLES)]) for n in range(3)]
ODD = '</script><img src=x onerror="document.title=1">'
LABELME = {"shapes": [{"label": ODD, "points": ring.tolist(), "flags": {"a": 1}} for ring in RINGS]}
FEATURES = [
    {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring.tolist()]}} for ring in RINGS
]
ENTRIES = [{"id": n, "image_id": 1, "segmentation": [RINGS[n].ravel().tolist()]} for n in range(3)]


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("images", "given"):
        Path(folder).mkdir()
    for name in "ab":
        Image.fromarray(IMAGE).save(f"images/{name}.png")


def decide(**words):
    """As the page would save it, for the items whose titles hold these words."""
    items = re.findall(r'data-id="(\w+)" data-name="(.*?)"', Path("out/review.html").read_text("utf-8"))
    decisions = [
        {"id": key, "decision": decision}
        for decision, word in words.items()
        for key, name in items
        if word in name
    ]
    assert len(decisions) == len(words)
    Path("d.json").write_text(json.dumps({"version": 1, "decisions": decisions}))


def refine_masks():
    for name in "ab":
        Image.fromarray(np.uint8(255 * ROUGH.any(axis=0))).save(f"given/{name}_mask.png")
    run("infer images --unary given --outputs labels --threads 1")


@pytest.mark.parametrize(
    ("name", "text", "second", "entries"),
    [
        ("a.json", json.dumps(LABELME), "shape 2", lambda text: json.loads(text)["shapes"]),
        (
            "set.json",
            json.dumps({"images": [{"id": 1, "file_name": "a.png"}], "annotations": ENTRIES}),
            "annotation 1",
            lambda text: json.loads(text)["annotations"],
        ),
        (
            "a.json",
            json.dumps([{"segmentation": each["segmentation"]} for each in ENTRIES]),
            "entry 2",
            json.loads,
        ),
        (
            "a.txt",
            "".join(f"0 {' '.join(map(str, (ring / (144, 48)).ravel()))}\n" for ring in RINGS),
            "line 2",
            str.splitlines,
        ),
        ("a.geojson", json.dumps(FEATURES), "feature 2", json.loads),
    ],
    ids=["labelme", "coco", "sam", "yolo", "geojson"],
)
def test_a_rejected_annotation_is_exactly_as_it_came(name, text, second, entries):
    Path("given", name).write_text(text)
    run(f"infer images/a.png --unary given/{name}")
    decide(reject=second)
    assert (
        "0 accepted, 1 rejected, 2 undecided (refined), 0 unchanged, 0 failed" in run("apply d.json").stdout
    )
    [refined] = [*Path("out").glob("*.refined.*json"), *Path("out").glob("*.txt")]
    given, refined, applied = (
        entries(each.read_text()) for each in (Path("given", name), refined, Path("reviewed", name))
    )
    assert applied == [refined[0], given[1], refined[2]] and given[1] != refined[1]


def test_masks_are_copied_or_replaced_under_their_own_names():
    refine_masks()
    decide(reject="a.png")
    run("apply d.json")
    assert Path("reviewed/a_mask.png").read_bytes() == Path("given/a_mask.png").read_bytes()
    np.testing.assert_array_equal(Image.open("reviewed/b_mask.png"), Image.open("out/b.labels.png"))
    run("apply d.json --undecided reject")
    assert Path("reviewed/b_mask.png").read_bytes() == Path("given/b_mask.png").read_bytes()


def test_a_changed_decision_leaves_no_earlier_file():
    for name in "ab":
        np.save(f"given/{name}.npy", 2.0 * np.stack([~ROUGH.any(axis=0), ROUGH.any(axis=0)]) - 1)
    run("infer images --unary given --outputs labels --threads 1")
    for rejected, names in {"a.png": ["a.npy", "b.png"], "b.png": ["a.png", "b.npy"]}.items():
        decide(reject=rejected)
        run("apply d.json")
        assert sorted(path.name for path in Path("reviewed").glob("[ab].*")) == names


@pytest.mark.parametrize("kind", ["ids", "stack", "multilabel"])
def test_one_instance_of_several_is_rejected(kind):
    name = "a.png" if kind == "ids" else "a.npy"
    np.save("given/a.npy", ROUGH)
    Image.fromarray(np.uint8(np.tensordot([1, 2, 3], ROUGH, 1))).save("given/a.png")
    run(f"infer images/a.png --unary given/{name} --unary-kind {kind if kind[0] == 'm' else 'instances'}")
    decide(reject="instance 2")
    run("apply d.json")
    found = np.asarray(Image.open("reviewed/a.png")) if kind == "ids" else np.load("reviewed/a.npy")
    masks = [found == n for n in (1, 2, 3)] if kind == "ids" else found
    assert (masks[1] == ROUGH[1]).all() and iou(masks[0], TRUTH[0]) > iou(ROUGH[0], TRUTH[0]) + 0.05


def test_nothing_is_lost_and_nothing_stale_is_applied():
    refine_masks()
    decide(reject="a.png")
    given, good = snapshot(Path("given")), Path("d.json").read_text()
    assert "is an input" in run("apply d.json -o given --force", status=1).stderr
    assert "another -o" in run("apply d.json -o out", status=1).stderr
    assert "--results" in run("apply d.json --results images", status=1).stderr
    for text, words in {
        "[]": "not a file of decisions",
        good[:-9]: "JSON",
        good.replace('"version": 1', '"version": 2'): "version 1",
        good.replace("reject", "maybe"): "entry 1",
        good.replace('"id": "', '"id": "../'): "other results",
    }.items():
        Path("bad.json").write_text(text)
        assert words in run("apply bad.json", status=1).stderr
    assert snapshot(Path("given")) == given
    Image.fromarray(np.uint8(255 * ROUGH[0])).save("given/a_mask.png")
    assert "has changed" in run("apply d.json", status=1).stderr
    run("infer images --unary given --outputs labels --threads 1")
    assert "other results" in run("apply d.json", status=1).stderr
    assert not Path("reviewed").exists()
