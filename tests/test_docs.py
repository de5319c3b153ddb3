"""Runs the examples that follow a `<!-- tested -->` line in the README and the manual.

The blocks of one page share a folder of small inputs and a Python namespace, and run in order.
"""

import json
import re
import shlex
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest
import rasterio
from PIL import Image

from tests import clips
from tests.scenes import run, save_scenes, scene

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "data" / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MARK = re.compile(r"<!-- tested(?: with (\w+))?(?: as (\S+))? -->")
BLOCK = re.compile(MARK.pattern + r"\s*```(\w+)\n(.*?)```", re.DOTALL)


def page_name(page):
    return page.relative_to(ROOT).as_posix()


def run_commands(text):
    for line in text.replace("\\\n", " ").splitlines():
        if words := shlex.split(line, comments=True):
            program, *arguments = words
            assert program == "lsm-seg", line
            if arguments[-2:-1] == [">"]:
                Path(arguments[-1]).write_bytes(run(*arguments[:-2]).stdout_bytes)
            else:
                run(*arguments)


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_scenes(tmp_path, 5)
    shutil.copytree(ROOT / "configs", "configs")
    shutil.copy("scores/0.npy", "logits.npy")
    shutil.copy("masks/0.png", "mask.png")
    for name in ("photo.png", "photo.jpg"):
        Image.open("photos/0.png").save(name)
    np.save("scan.npy", np.stack([Image.open(f"photos/{n}.png").convert("L") for n in range(5)]))
    np.save("scan_logits.npy", np.stack([np.load(f"scores/{n}.npy") for n in range(5)]))
    frames, truth = clips.clip(6)
    clips.save_video("clip.mkv", frames)
    saved = {"frames": frames, "drawn": truth, "tracked": clips.flickering(truth)}
    for folder, arrays in (saved | {"first-and-last": {0: truth[0], 5: truth[5]}}).items():
        clips.save(folder, arrays)


def save_recipe_inputs():
    image, truth, _ = scene()
    corners = np.array([[15, 11], [30, 13], [47, 11], [49, 37], [17, 35]])
    Path("runs/segment/predict/labels").mkdir(parents=True)
    line = " ".join(map(str, (corners / (64, 48)).ravel()))
    Path("runs/segment/predict/labels/0.txt").write_text(f"0 {line} 0.9\n")
    annotation = {"id": 1, "image_id": 1, "category_id": 1, "segmentation": [corners.ravel().tolist()]}
    coco = {"images": [{"id": 1, "file_name": "0.png"}], "annotations": [annotation]}
    Path("instances_default.json").write_text(json.dumps(coco))
    for name, plane in {"ct": np.int16(image[..., 0]) - 100, "liver": np.uint8(truth == 2)}.items():
        nibabel.save(nibabel.Nifti1Image(np.dstack([plane] * 6), np.eye(4)), f"{name}.nii.gz")
    for name, bands in {"map": np.moveaxis(image, -1, 0), "buildings": np.uint8(truth == 2)[None]}.items():
        place = {"crs": "EPSG:32632", "transform": rasterio.Affine(1, 0, 500000, 0, -1, 4100000)}
        with rasterio.open(f"{name}.tif", "w", "GTiff", 64, 48, len(bands), dtype="uint8", **place) as file:
            file.write(bands)
    transformers = pytest.importorskip("transformers")
    config = transformers.SegformerConfig(
        depths=[1] * 4, hidden_sizes=[8, 8, 10, 8], decoder_hidden_size=8, num_labels=3
    )
    transformers.SegformerForSemanticSegmentation(config).save_pretrained("segformer")


@pytest.mark.usefixtures("inputs")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if MARK.search(page.read_text("utf-8"))], ids=page_name
)
def test_examples(page):
    """`with MODULE` marks a block that needs an extra, and `as FILE` one that later blocks read."""
    text = page.read_text("utf-8")
    blocks = BLOCK.findall(text)
    assert len(blocks) == text.count("<!-- tested"), "a mark is misspelt or stands before no block"
    namespace = {}
    if page.name == "recipes.md":
        save_recipe_inputs()
    for module, file, language, code in blocks:
        if module:
            pytest.importorskip(module)
        if file:
            Path(file).write_text(code, "utf-8")
        elif language == "python":
            exec(compile(code, page_name(page), "exec"), namespace)
        else:
            run_commands(code)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"
