import csv
import html
import json
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner

from lsm_seg.cli.main import main
from lsm_seg.evaluation.datasets.msrc import Msrc
from tests.evaluation.miniature import NAMES, write_miniature

CLASS = "=1+1 <img src=x> {{ 2 }}"
MODEL = "_$b^^p$ & 雪"
# The page allows no script, so a second page frames it and reports what the browser made of it.
PROBE = """<meta charset="utf-8"><iframe src="out/report.html" width="1200" height="800"></iframe><pre></pre>
<script>onload = () => {
  const page = frames[0].document, all = selector => [...page.querySelectorAll(selector)];
  document.querySelector("pre").textContent = JSON.stringify({
    images: all("img").map(image => [image.alt, image.naturalWidth, image.src.slice(0, 5)]),
    rows: all("tr").map(row => [...row.cells].map(cell => cell.innerText)),
    headings: all("h2, caption").map(heading => heading.innerText),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  });
}</script>"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = write_miniature(tmp_path_factory.mktemp("report"))
    (folder / "classes.txt").write_text(
        "\n".join(CLASS if label == 3 else f"class {label}" for label in range(21))
    )
    (folder / "truth").mkdir()
    for name in NAMES:
        np.save(folder / "truth" / f"{name}.npy", Msrc(folder).truth(name))
    (folder / f"{MODEL}.yaml").write_text("{method: bp, gamma: 1}")
    (folder / "grid.yaml").write_text(
        f"models: {{unary: , '{MODEL}.yaml': {{gamma: [0.5, 2]}}}}", encoding="utf-8"
    )
    paths = {
        "grid": "grid.yaml",
        "images": "Images",
        "truth": "truth",
        "unary": "scores",
        "classes": "classes.txt",
        "output": "out",
    }
    options = [f"--{option}={folder / path}" for option, path in paths.items()]
    result = CliRunner().invoke(main, ["cv", *options, "--threads=1", "--no-cache"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return folder


def test_the_page_in_a_browser(folder):
    chromium = shutil.which("chromium") or pytest.skip("needs chromium on PATH")
    (folder / "probe.html").write_text(PROBE)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
    flags += " --no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = [
        chromium,
        *flags.split(),
        f"--user-data-dir={folder / 'profile'}",
        (folder / "probe.html").as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    seen = json.loads(html.unescape(re.search("<pre>(.*)</pre>", dom)[1]))

    # Four charts, and three helped images, each with its truth, input, result, changes and entropy.
    assert len(seen["images"]) == 4 + 3 * 6
    assert all(width > 0 and source == "data:" for _, width, source in seen["images"])
    assert {
        "AUC by trimap width",
        "KL by trimap width",
        "Reliability",
        f"{MODEL}: 8 images helped, 0 harmed, 0 unchanged",
    } <= set(seen["headings"])
    accuracy = json.loads((folder / "out" / "metrics.json").read_bytes())["models"][MODEL]["all"]["accuracy"]
    assert [MODEL, f"{100 * accuracy:.2f}"] in [row[:2] for row in seen["rows"]]
    assert CLASS in [row[0] for row in seen["rows"]]
    assert seen["overflow"] == 0


def test_the_charts_show_plain_numbers_and_names(folder):
    roc = (folder / "out" / "figures" / "roc.svg").read_bytes()
    texts = {element.text for element in ElementTree.fromstring(roc).findall(".//{*}text")}
    assert {"0.001", "0.1"} <= texts
    assert [text for text in texts if "$" in text] == [MODEL]


def test_names_stay_text_in_a_spreadsheet(folder):
    rows = csv.DictReader((folder / "out" / "classes.csv").read_text(encoding="utf-8").splitlines())
    assert {row["class"] for row in rows} == {"class 1", f"'{CLASS}"}
