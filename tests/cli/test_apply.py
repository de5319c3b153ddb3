"""The review page in a browser, and `apply` on what it saves."""

import json
import re
import shutil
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
    assert "2 refined and 1 as they came" in run("apply d.json").stdout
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
    assert Path("reviewed/b_mask.png").read_bytes() == Path("out/b.labels.png").read_bytes()
    run("apply d.json --undecided reject")
    assert Path("reviewed/b_mask.png").read_bytes() == Path("given/b_mask.png").read_bytes()


def test_a_changed_decision_leaves_no_earlier_file():
    for name in "ab":
        np.save(f"given/{name}.npy", ROUGH.any(axis=0))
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
    masks = {"ids": [found == n for n in (1, 2, 3)], "stack": found}.get(kind, np.moveaxis(found > 0, -1, 0))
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


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_page_in_a_browser():
    playwright = pytest.importorskip("playwright.sync_api")
    Path("given/a.json").write_text(json.dumps(LABELME))
    run("infer images/a.png --unary given/a.json")
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu"]
        ).new_page()
        events = []
        for event in ("console", "pageerror", "request"):
            page.on(event, events.append)
        page.goto(address := Path("out/review.html").absolute().as_uri())
        title = page.locator("article:visible h2").inner_text()
        assert ODD in title and page.title() == "lsm-seg: review"
        page.locator("figure:visible").screenshot(path="view.png")
        shown = np.asarray(Image.open("view.png").convert("RGB")).astype(int)
        for colour in ((0, 180, 255), (255, 90, 0)):
            assert (np.abs(shown - colour).max(axis=-1) < 50).mean() > 0.005
        picture = page.locator("article:visible .changes")
        width = picture.bounding_box()["width"]
        page.keyboard.press("+")
        assert picture.bounding_box()["width"] == pytest.approx(1.5 * width)
        page.keyboard.press("2")
        assert page.locator("article:visible .before").is_visible() and not picture.is_visible()
        for key in ("r", "a", "a", "u"):
            page.keyboard.press(key)
        page.reload()
        assert page.locator("#count").inner_text() == "2 of 3 decided"
        with page.expect_download() as download:
            page.keyboard.press("s")
        download.value.save_as("d.json")
        page.evaluate("localStorage.clear()")
        page.reload()
        page.set_input_files("#file", "d.json")
        playwright.expect(page.locator("#count")).to_have_text("2 of 3 decided")
        assert {getattr(event, "url", event) for event in events} == {address}
    run("apply d.json")
    shapes = json.loads(Path("reviewed/a.json").read_text("utf-8"))["shapes"]
    same = [f"shape {n + 1} " for n in range(3) if shapes[n] == LABELME["shapes"][n]]
    assert len(same) == 1 and same[0] in title and str(Path.cwd()) not in Path("d.json").read_text("utf-8")
