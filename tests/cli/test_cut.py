"""The window is driven by the events that a mouse and a keyboard would send."""

import json
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.backend_bases import CloseEvent, KeyEvent, MouseEvent
from PIL import Image
from skimage import data

from lsm_seg import cut_out
from lsm_seg.engine.result.panel import BOX_COLOUR, MARK_COLOURS
from tests.cutouts import BOX, DISC, GROUND, SQUARE, iou, scribbles, things
from tests.scenes import run

IMAGE, TRUTH = things()


@pytest.fixture(autouse=True)
def photo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    Image.fromarray(IMAGE).save("photo.png")
    Image.fromarray(scribbles()).save("strokes.png")


def cut(folder="out"):
    picture = Image.open(f"{folder}/photo.cutout.png")
    assert picture.mode == "RGBA"
    return np.asarray(picture)[..., 3] > 127


def test_prompts_give_a_cutout_beside_the_usual_files_and_it_can_be_corrected():
    output = run("cut", "photo.png", "--box", "(10, 14, 50, 54)", "--click", "30,34", "--not", "12,16").output
    endings = {"cutout.png", "labels.png", "marginals.npy", "entropy.png", "panel.png", "json"}
    assert {path.name for path in Path("out").glob("[!.]*")} == {f"photo.{ending}" for ending in endings}
    assert iou(cut(), TRUTH == 1) > 0.93
    record = json.loads(Path("out/photo.json").read_text())
    assert (record["converged"], record["settings"]["box"]) == (True, list(BOX))
    assert "--click" in output

    run("cut photo.png --mask out/photo.cutout.png --click 75,30 -o again")
    assert iou(cut("again"), TRUTH > 0) > 0.93


def test_infer_writes_a_cutout_from_scribbles_and_hints_at_unknown():
    assert "Warning" not in run("infer photo.png --unary strokes.png --unknown 255 --outputs cutout").stderr
    assert iou(cut(), TRUTH == 1) > 0.93
    assert "--unknown 255" in run("infer photo.png --unary strokes.png --outputs labels -o plain").stderr
    Image.fromarray(np.where(scribbles() == 1, 128, scribbles())).save("grey.png")
    assert "--unknown 255" in run("infer photo.png --unary grey.png --outputs labels -o grey").stderr


@pytest.mark.parametrize(
    ("prompts", "status", "message"),
    [
        ("", 1, "--auto, --box, --click"),
        ("--auto --box 9,9,30,30", 1, "takes no --box"),
        ("--click 500,5", 1, "outside the picture"),
        ("--click 5,5 --not 5,5", 1, "contradict"),
        ("--box 9,9,9,30", 1, "empty"),
        ("--box 9,9,30", 2, "X0,Y0,X1,Y1"),
        ("--scribbles lost.png", 1, "lost.png"),
    ],
)
def test_bad_prompts_get_one_line_and_write_nothing(prompts, status, message):
    (line,) = run(f"cut photo.png {prompts}", status=status).output.splitlines()
    assert message in line
    assert not Path("out").exists()


class Hand:
    def __init__(self, figure):
        self.figure, self.canvas = figure, figure.canvas

    def drag(self, *points, button=1, modifiers=()):
        self.figure.axes[0].apply_aspect()
        places = self.figure.axes[0].transData.transform(points)
        events = [("button_press", places[0]), *(("motion_notify", place) for place in places[1:])]
        for name, place in [*events, ("button_release", places[-1])]:
            MouseEvent(f"{name}_event", self.canvas, *place, button, modifiers=modifiers)._process()

    def press(self, key):
        KeyEvent("key_press_event", self.canvas, key)._process()

    def close(self):
        CloseEvent("close_event", self.canvas)._process()

    @property
    def shown(self):
        return np.array(self.figure.axes[0].images[0].get_array())

    @property
    def text(self):
        return "\n".join(text.get_text() for text in self.figure.texts)


@pytest.fixture
def in_window(monkeypatch):
    def use(act):
        figure = plt.figure()
        monkeypatch.setattr(figure.canvas, "draw_idle", lambda: None)
        monkeypatch.setattr("lsm_seg.cli.window.new_figure", lambda: figure)
        monkeypatch.setattr(plt, "show", lambda block: act(Hand(figure)))
        output = run("cut photo.png").output
        plt.close(figure)
        return output

    return use


def test_clicks_undo_uncertainty_and_saving(in_window):
    def act(hand):
        assert "undo" in hand.text
        hand.drag(DISC)
        one = hand.shown
        hand.drag(SQUARE)
        hand.press("s")
        assert iou(cut(), TRUTH > 0) > 0.9
        hand.press("ctrl+z")
        np.testing.assert_array_equal(hand.shown, one)
        hand.press("e")
        assert (hand.shown != one).any()
        hand.drag(SQUARE, button=3)
        hand.close()
        assert iou(cut(), TRUTH == 1) > 0.93

    in_window(act)


def test_a_box_and_paint_are_saved_and_the_next_window_goes_on(in_window):
    def act(hand):
        hand.drag(BOX[2:], (30, 30), BOX[:2])
        hand.drag(GROUND)
        assert "outside the box" in hand.text
        hand.drag((12, 52), (60, 52), modifiers=["shift"])
        hand.press("q")

    in_window(act)
    labels = np.asarray(Image.open("out/photo.labels.png"))
    assert labels[52, 13:50].all() and labels[DISC[::-1]] and not labels[:, 52:].any()
    assert "Wrote" not in in_window(Hand.close)

    in_window(lambda hand: hand.drag((70, 25), (80, 35), modifiers=["shift"]))
    assert cut()[DISC[::-1]] and cut()[TRUTH == 2].mean() > 0.9


def test_work_is_kept_elsewhere_if_a_strangers_file_appears(in_window, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))

    def act(hand):
        hand.drag(DISC)
        Path("out/photo.cutout.png").write_text("mine")
        hand.close()

    in_window(act)
    assert Path("out/photo.cutout.png").read_text() == "mine"
    assert cut(next(tmp_path.glob("lsm-seg-cut-*")))[DISC[::-1]]


def test_auto_cuts_a_folder_as_python_does_and_says_which_picture_has_no_subject():
    Path("photos").mkdir()
    photo = Image.fromarray(data.astronaut()).resize((200, 200))
    photo.save("photos/photo.png")
    Image.fromarray(data.gravel()[:200, :200]).save("photos/gravel.png")
    (warning,) = [line for line in run("cut photos --auto").stderr.splitlines() if "Warning" in line]
    assert "gravel.png" in warning and "no clear subject" in warning
    assert np.array_equal(Image.open("out/photo.labels.png"), cut_out(photo).labels)
    alpha = np.asarray(Image.open("out/photo.cutout.png"))[..., 3]
    assert alpha[45, 87] == 255 and alpha[10, 190] == 0 and len(np.unique(alpha)) > 50

    run("cut photos/photo.png --auto --not 87,45 -o less")
    assert not cut("less")[45, 87] and cut("less")[150, 70]
    assert "one picture" in run("cut photos --click 5,5", status=1).output


def test_the_panel_shows_the_prompts():
    run("cut photo.png --box 10,14,50,54 --click 30,34 --not 12,16")
    colours = {colour for _, colour in Image.open("out/photo.panel.png").getcolors(1 << 20)}
    assert {BOX_COLOUR, *MARK_COLOURS} <= colours
