"""The review page in the browsers that are installed, and what its pictures show."""

import base64
import csv
import io
import json
import re
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from selenium.webdriver import ActionChains, Keys

from lsm_seg.runner import review_page
from tests import browsers
from tests.scenes import discs, run

IMAGE, TRUTH, ROUGH = discs()
ODD = '</script><img src=x onerror="document.title=1">'
ANGLES = np.arange(12) * np.pi / 6
RINGS = [np.column_stack([22.5 + 48 * n + 11 * np.cos(ANGLES), 26.5 + 11 * np.sin(ANGLES)]) for n in range(3)]


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    """Three images with three shapes each."""
    monkeypatch.chdir(tmp_path)
    for folder in ("images", "given"):
        Path(folder).mkdir()
    shapes = [{"label": ODD, "points": ring.tolist()} for ring in RINGS]
    for name in "abc":
        Image.fromarray(IMAGE).save(f"images/{name}.png")
        Path(f"given/{name}.json").write_text(json.dumps({"shapes": shapes}))


@pytest.fixture(params=browsers.DRIVERS)
def browser(request):
    if not browsers.is_installed(request.param):
        pytest.skip(f"needs {request.param} and {browsers.DRIVERS[request.param]}")
    with browsers.launch(request.param) as driver:
        driver.set_window_size(900, 560)
        driver.implicitly_wait(10)
        yield driver


def share_of(picture, colour):
    return (np.abs(picture - colour).max(axis=-1) < 60).mean()


def test_every_item_is_seen_decided_and_applied(browser, monkeypatch):
    def find(selector):
        return browser.find_element("css selector", selector)

    def press(*keys):
        find("body").send_keys(*keys)

    def drawn():
        png = find("main[aria-busy=false] figure").screenshot_as_png
        return np.asarray(Image.open(io.BytesIO(png)).convert("RGB")).astype(int)

    monkeypatch.setattr(review_page, "_MOST_EMBEDDED", 8000)
    run("infer images/a.png images/b.png --unary given --threads 1")
    browser.get(address := Path("out/review.html").absolute().as_uri())
    run("infer images --unary given --threads 1")
    assert 0 < len(list(Path("out/review_files").iterdir())) < 3
    older = browser.current_window_handle
    browser.switch_to.new_window("tab")
    browser.get(address)
    assert "out: images with given, model auto" in find("h1").text and browser.title.startswith("Review")
    rejected = find("h2").text
    assert ODD in rejected

    ActionChains(browser).double_click(find("button[data-key=r]")).perform()
    assert find("#count").text == "1 of 9 decided"
    for _ in range(8):
        picture = drawn()
        assert share_of(picture, (0, 180, 255)) > 0.002 and share_of(picture, (255, 90, 0)) > 0.002
        press("a")
    assert 0 < find("#status").rect["y"] < browser.execute_script("return innerHeight")
    views = []
    for keys in ("2", "3", "+", (Keys.SHIFT, Keys.ARROW_LEFT)):
        press(*keys)
        picture = drawn()
        assert all((picture != each).any() for each in views)
        views.append(picture)
    press("u")
    browser.refresh()
    assert find("#count").text == "8 of 9 decided"

    newer = browser.current_window_handle
    browser.switch_to.window(older)
    browser.execute_script("URL.createObjectURL = (blob) => { window.file = blob; return '#'; }")
    browser.execute_script("HTMLAnchorElement.prototype.click = () => {}")
    press("s")
    Path("d.json").write_text(browser.execute_script("return window.file.text()"), "utf-8")
    browser.switch_to.window(newer)
    browser.execute_script("localStorage.clear()")
    browser.refresh()
    assert find("#count").text == "0 of 9 decided"
    find("#file").send_keys(str(Path("d.json").absolute()))
    assert find("nav [data-decision=reject]") and find("#count").text == "8 of 9 decided"

    assert "7 accepted, 1 rejected, 1 undecided" in run("apply d.json").stdout
    image, number = re.search(r"(\w)\.png · shape (\d)", rejected).groups()
    shapes = json.loads(Path(f"reviewed/{image}.json").read_bytes())["shapes"]
    assert [n + 1 for n in range(3) if shapes[n]["points"] == RINGS[n].tolist()] == [int(number)]


def shown():
    """Each item's row of the spreadsheet, with what the page is given as its labels after."""
    page = Path("out/review.html").read_text("utf-8")
    found = {
        key: each
        for text in re.findall(r'"pictures-\w+">([^<]*)', page)
        for key, each in json.loads(text).items()
    }
    with Path("out/review.csv").open(encoding="utf-8") as sheet:
        for row in csv.DictReader(sheet):
            (width, height), labels = found[row["id"]]["size"], base64.b64decode(found[row["id"]]["labels"])
            both = np.frombuffer(zlib.decompress(labels), np.uint8).reshape(height, 2 * width)
            yield row, both[:, width:], found[row["id"]]["legend"]


def trimmed(mask):
    return mask[np.ix_(mask.any(axis=1), mask.any(axis=0))] > 0


@pytest.mark.parametrize("options", ["", "--simplify 4", "--model refine --beta 50"])
def test_after_is_what_accept_writes(options):
    polygons = [*RINGS, [[60, 3], [100, 3], [100, 4], [60, 4]]]
    entries = [
        {"id": n, "image_id": 1, "segmentation": [np.ravel(ring).tolist()]} for n, ring in enumerate(polygons)
    ]
    images = [{"id": 1, "file_name": "a.png", "height": 48, "width": 144}]
    Path("set.json").write_text(json.dumps({"images": images, "annotations": entries}))
    run(f"infer images --unary set.json {options}")
    Path("d.json").write_text('{"version": 1, "decisions": []}')
    run("apply d.json")
    written = COCO("reviewed/set.json")
    items = list(shown())
    for row, after, _ in items:
        np.testing.assert_array_equal(
            trimmed(after), trimmed(written.annToMask(written.anns[int(row["annotation"])]))
        )
    kept = [row["id"] for row, _, _ in items if "stays as it was" in row["note"]]
    unchanged = Path("out/review.html").read_text("utf-8").partition('<nav id="unchanged">')[2]
    assert len(items) == 4 and all(each in unchanged for each in kept) and (kept or "refine" not in options)


def test_classes_have_a_legend():
    Path("masks").mkdir()
    Path("names.txt").write_text(f"background\nfirst\n{ODD}\nthird\n")
    for name, numbers in zip("abc", ([1, 2, 3], [0, 0, 3], [1, 0, 0]), strict=True):
        Image.fromarray(np.uint8(np.tensordot(numbers, ROUGH, 1))).save(f"masks/{name}.png")
    run("infer images --unary masks --classes names.txt --threads 1")
    legends = {row["image"]: legend for row, _, legend in shown()}
    assert [name for name, _ in legends["a.png"].values()] == ["first", ODD, "third"]
    assert legends["a.png"]["3"] == legends["b.png"]["3"] and len(legends["c.png"]) == 1
