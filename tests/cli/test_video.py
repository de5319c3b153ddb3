import json
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from pycocotools.coco import COCO

from lsm_seg import evaluate, segment_video
from lsm_seg.formats.video import read_frames
from lsm_seg.runner.inference import Inference
from tests.clips import cells, clip, flickering, masks_in, save, save_video
from tests.scenes import iou, run

FRAMES, TRUTH = clip(12, objects=2)
ROUGH = flickering(TRUTH)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("frames", FRAMES)
    save("masks", ROUGH)
    save_video("clip.mkv", FRAMES)


@pytest.fixture(scope="module")
def expected():
    return segment_video(FRAMES, ROUGH)


@pytest.mark.parametrize(
    "frames, masks, folder",
    [
        ("clip.mkv", "masks", "out/clip"),
        ("clip.mkv", "from-one", "out/clip"),
        ("clip.mkv", "masks.npy", "out/clip"),
        ("frames", "masks", "out"),
        ("frames", "masks.tif", "out"),
        ("lapse.tif", "masks.tif", "out/lapse"),
    ],
)
def test_every_route_gives_one_answer(expected, frames, masks, folder):
    save("from-one", dict(enumerate(ROUGH, 1)), "mask_{}.png")
    np.save("masks.npy", ROUGH)
    tifffile.imwrite("masks.tif", ROUGH, photometric="minisblack")
    tifffile.imwrite("lapse.tif", FRAMES, metadata={"axes": "TYXS"})
    run(f"infer {frames} --unary {masks} --outputs labels,marginals" + " --video" * (frames != "clip.mkv"))
    assert np.array_equal(masks_in(folder, 12), expected.labels)
    assert np.array_equal(np.load(f"{folder}/00004.marginals.npy"), expected.marginals[4])
    assert np.array_equal(segment_video(frames, masks).labels, expected.labels)
    if frames == "lapse.tif":
        assert np.array_equal(tifffile.imread("out/lapse.labels.tif"), expected.labels)


def test_each_folder_is_a_clip_in_natural_order_and_one_may_fail(expected):
    for name in ("a", "b"):
        save(f"clips/{name}", FRAMES, "f{}.png")
        save(f"rough/{name}", ROUGH, "f{}.png")
    Path("rough/b/f3.png").unlink()
    error = run("infer clips --video --unary rough", status=1).stderr
    assert "f3.png" in error and "--keyframes" in error and not list(Path("out").glob("b/*.png"))
    assert np.array_equal(masks_in("out/a", 12, "f{}.png"), expected.labels)


def test_a_stopped_run_goes_on_to_the_same_result(monkeypatch):
    frames, truth = clip(60)
    save("long", frames)
    save("rough", flickering(truth))
    command, write, written = (
        "infer long --video --unary rough --threads 1 --model guided",
        Inference.write,
        [],
    )

    def failing(self, job, *rest):
        if len(written) == 45:
            raise OSError("stopped")
        written.append(job)
        return write(self, job, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(Inference, "write", failing)
        run(command, status=1)
    assert "45 were already finished" in run(command).stdout
    assert np.array_equal(masks_in("out", 60), segment_video("long", "rough", model="guided").labels)
    save("rough", {50: truth[50]})
    assert "already" not in run(command).stdout


def test_memory_does_not_grow_with_the_clip():
    peaks = []
    for count in (12, 96, 240):
        frames, truth = clip(count)
        save_video(f"{count}.mkv", frames)
        save(f"m{count}", flickering(truth))
        tracemalloc.start()
        run(f"infer {count}.mkv --unary m{count} --model unary --temporal-weight 3 --threads 1 -o o{count}")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 144 * FRAMES[0].nbytes


def test_keyframes_are_asked_for():
    save("keys", {0: TRUTH[0], 11: TRUTH[11]})
    assert "--keyframes" in run("infer clip.mkv --unary keys", status=1).stderr
    assert "most worth a mask" in run("infer clip.mkv --unary keys --keyframes").stdout
    run("infer frames --unary keys --keyframes -o second")
    found = segment_video(FRAMES, {0: TRUTH[0], 11: TRUTH[11]}).labels
    assert np.array_equal(masks_in("out/clip", 12), found) and np.array_equal(masks_in("second", 12), found)
    run("infer clip.mkv --unary keys/00000.png --keyframes -o third")
    assert iou(masks_in("third/clip", 12) == 2, TRUTH == 2) > 0.9


def test_cut_follows_a_box():
    run("cut clip.mkv --box 6,22,58,74")
    alpha = masks_in("out/clip", 12, "{:05}.cutout.png")[..., 3]
    assert iou(masks_in("out/clip", 12) > 0, TRUTH == 1) > 0.9 and iou(alpha > 127, TRUTH == 1) > 0.9
    Path("d.json").write_text('{"version": 1, "decisions": []}')
    run("apply d.json -o applied")
    assert np.array_equal(masks_in("applied/clip", 12), masks_in("out/clip", 12))
    assert "first frame" in run("cut clip.mkv", status=1).stderr


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_exports_have_track_ids():
    save("ids", np.array([0, 7, 3], np.uint8)[TRUTH])
    run("infer clip.mkv --unary ids --to coco")
    coco = COCO("out/annotations.coco.json")
    assert len(coco.anns) == 24 and [each["name"] for each in coco.cats.values()] == ["object"]
    for each in coco.anns.values():
        assert Path("out/frames", coco.imgs[each["image_id"]]["file_name"]).exists()
        assert (
            iou(coco.annToMask(each) > 0, TRUTH[each["image_id"] - 1] == {7: 1, 3: 2}[each["track_id"]]) > 0.9
        )
    run("infer clip.mkv --unary ids --to yolo")
    lines = [line.split() for line in Path("out/clip/00005.txt").read_text().splitlines()]
    assert [(line[0], line[-1], len(line) % 2) for line in lines] == [("0", "3", 0), ("0", "7", 0)]


def test_the_video_shows_before_and_after(capfd):
    run("infer clip.mkv --unary masks --outputs video")
    before, after = np.split(np.int16([each.array for each in read_frames(Path("out/clip.webm"))]), 2, axis=2)
    tinted = [np.abs(each[1] - FRAMES[1]).max(axis=-1) > 20 for each in (before, after)]
    assert len(before) == 12 and iou(tinted[0], ROUGH[1] > 0) > 0.7 and iou(tinted[1], TRUTH[1] > 0) > 0.7
    assert not capfd.readouterr().err


def test_a_video_of_an_earlier_result_does_not_stay():
    run("infer clip.mkv --unary masks --outputs labels,video")
    run("infer clip.mkv --unary masks")
    assert Path("out/clip.webm").exists()
    run("infer clip.mkv --unary masks --temporal-weight 0")
    assert not Path("out/clip.webm").exists()


def test_an_animated_gif_is_a_clip():
    first, *others = map(Image.fromarray, FRAMES)
    first.save("clip.gif", save_all=True, append_images=others)
    run("infer clip.gif --video --unary masks")
    assert iou(masks_in("out/clip", 12) > 0, TRUTH > 0) > iou(ROUGH > 0, TRUTH > 0) + 0.05


def test_a_time_lapse_of_hundreds_of_ids_fits_in_little_memory_and_has_every_output():
    frames, truth, rough = cells(4, side=17)
    for name, stack in {"film.tif": frames, "ids.tif": np.uint16(rough)}.items():
        tifffile.imwrite(name, stack, imagej=True, metadata={"axes": "TYX"})
    run("infer film.tif --video --unary ids.tif --max-memory 1.5 --outputs labels,entropy,panel --to coco")
    assert np.mean(tifffile.imread("out/film.labels.tif") == truth) > 0.98
    written = COCO("out/annotations.coco.json").dataset["annotations"]
    assert {each["track_id"] for each in written} == {*truth[truth > 0].tolist()}


def test_frames_are_the_reviews_items_and_can_be_applied(expected):
    run("infer frames --video --unary masks")
    assert len(Path("out/review.csv").read_text().splitlines()) == 13
    Path("d.json").write_text('{"version": 1, "decisions": []}')
    run("apply d.json -o applied")
    assert np.array_equal(masks_in("applied", 12), expected.labels)


def test_nothing_of_the_users_is_replaced():
    assert "is an input" in run("infer frames --video --unary masks -o masks", status=1).stderr
    save("out/frames/clip", {3: ROUGH[0]})
    assert "00003.png" in run("infer clip.mkv --unary masks", status=1).stderr
    assert np.array_equal(masks_in("masks", 12), ROUGH)
    assert np.array_equal(Image.open("out/frames/clip/00003.png"), ROUGH[0])


@pytest.mark.parametrize(
    "words, cause",
    [
        ("infer frames --unary masks --temporal-weight 2", "--video"),
        ("infer frames --unary masks --outputs video", "--video"),
        ("infer clip.mkv --keyframes", "--unary"),
        ("infer clip.mkv --unary masks --max-memory 0.3001", "--max-memory"),
        ("infer clip.mkv --unary masks --exclusive", "--exclusive"),
        ("infer gone.mp4 --unary masks", "gone.mp4"),
        ("infer text.mp4 --unary masks", "text.mp4"),
    ],
)
def test_what_cannot_be_done_is_named(words, cause):
    Path("text.mp4").write_text("no video")
    assert cause in run(words, status=1).stderr


def test_evaluate_scores_clips_as_python_does(expected):
    save("truth", TRUTH)
    assert "Flicker" in run("evaluate --video --images frames --truth truth --unary masks").stdout
    found = json.loads(Path("out/evaluate/metrics.json").read_text())["models"]
    for name in ("flicker", "miou", "kl"):
        assert found["auto"]["all"][name] == pytest.approx(evaluate(expected, TRUTH)[name])
    assert found["auto"]["all"]["flicker"] < found["unary"]["all"]["flicker"] / 2
    shutil.rmtree("masks")
    save("masks", {0: TRUTH[0]})
    run("evaluate --keyframes --images frames --truth truth --unary masks")
    assert json.loads(Path("out/evaluate/metrics.json").read_text())["models"]["auto"]["all"]["miou"] > 0.9


@pytest.mark.parametrize("frames, folder", [("clip.mkv", "out/clip"), ("frames", "out")])
@pytest.mark.parametrize("masks", ["one/take2_00005_mask.png", "two", "stack.npy"])
def test_keyframes_land_on_their_frames_and_are_applied_together(frames, folder, masks):
    keys = {5: TRUTH[5]} if masks.startswith("one") else {5: TRUTH[5], 9: TRUTH[9]}
    save("one", keys, "take2_{:05}_mask.png")
    save("two", keys, "{:05}_sam2.png")
    np.save("stack.npy", TRUTH * np.isin(range(12), [*keys])[:, None, None])
    assert "from frame 5" in run(f"infer {frames} --unary {masks} --keyframes --model guided").stdout
    found = segment_video(FRAMES, keys, model="guided").labels
    assert np.array_equal(masks_in(folder, 12), found)
    assert np.array_equal(segment_video(frames, masks, model="guided", keyframes=True).labels, found)
    Path("d.json").write_text('{"version": 1, "decisions": []}')
    run("apply d.json -o applied")
    assert len(list(Path(folder.replace("out", "applied")).glob("000*"))) == 12


def test_a_clips_other_objects_and_other_clips_change_nothing():
    for name, truth in (("a", TRUTH), ("b", TRUTH * (TRUTH == 2))):
        save(f"clips/{name}", FRAMES[:4])
        save(f"truth/{name}", truth[:4])
        save(f"keys/{name}", truth[:1])
    run("infer clips --unary keys --keyframes")
    assert np.array_equal(masks_in("out/b", 4), segment_video("clips/b", "keys/b", keyframes=True).labels)
    run("evaluate --keyframes --images clips --truth truth --unary keys --model unary")
    assert json.loads(Path("out/evaluate/metrics.json").read_text())["data"]["images"] == 8


def test_python_takes_masks_beside_frames_and_truth_for_some(expected):
    save("frames", ROUGH, "{:05}_mask.png")
    assert np.array_equal(segment_video("frames", "frames").labels, expected.labels)
    save("truth", some := {2: TRUTH[2], 3: TRUTH[3]})
    assert (
        evaluate(expected, "truth") == evaluate(expected, some) == evaluate(expected.frames[2:4], TRUTH[2:4])
    )
