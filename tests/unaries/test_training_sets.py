"""What `lsm-seg train` makes of a user's folders. Learning itself is left out, to be quick."""

import codecs
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from lsm_seg.training.unaries import training
from lsm_seg.unaries import load_unary_model
from tests.scenes import run
from tests.unaries.landscapes import CLASS_FILE, NAMES, PAINTS, VALUES, landscape, save, save_landscapes

TRAIN = "train --images photos --truth masks --size 64 -o mine.npz"


@pytest.fixture(autouse=True)
def taught(workspace, monkeypatch):
    """The examples that the learner was given, by name."""
    given = {}

    def learn(examples, class_count, rng):
        given.clear()
        given.update({example.name: example for example in examples})
        return load_unary_model("texton").scorer

    monkeypatch.setattr(training, "train_texton", learn)
    return given


@pytest.fixture
def refusal(taught):
    def refuse(options=""):
        message = run(f"{TRAIN} {options}", status=1).stderr
        assert message.count("\n") == 1
        assert not taught
        assert not Path("mine.npz").exists()
        return message

    return refuse


def assert_true_labels(taught):
    assert taught
    for name, example in taught.items():
        image, labels = landscape(int(name))
        assert np.array_equal(example.picture, image)
        assert np.array_equal(example.labels, labels)


@pytest.mark.parametrize("codes", [PAINTS, VALUES], ids=["colours", "values"])
def test_a_class_file_names_the_codes_and_the_model_keeps_it(workspace, taught, codes):
    save_landscapes(workspace, 7, codes)
    run(f"{TRAIN} --classes classes.csv")
    assert_true_labels(taught)
    classes = load_unary_model("mine.npz").classes
    assert classes.names == NAMES
    assert np.array_equal(classes.colours, PAINTS)
    assert np.array_equal(classes.values, VALUES)


def test_without_a_class_file_the_classes_are_the_values_of_all_maps(workspace, taught):
    save_landscapes(workspace, 7, VALUES)
    save(workspace / "masks" / "0.png", np.full((48, 64), 10, np.uint8))
    run(TRAIN)
    assert load_unary_model("mine.npz").classes.values == (3, 10, 200)
    assert (taught.pop("0").labels == 1).all()
    assert_true_labels(taught)


def test_without_a_class_file_the_classes_are_the_colours_of_all_maps(taught):
    run(TRAIN)
    colours = np.array(load_unary_model("mine.npz").classes.colours)
    assert len(colours) == 3
    for name, example in taught.items():
        assert np.array_equal(colours[example.labels], PAINTS[landscape(int(name))[1]])


def test_palette_maps_with_a_suffix_keep_their_colours(workspace, taught):
    for number in range(7):
        mask = Image.fromarray(landscape(number)[1])
        mask.putpalette(PAINTS.tobytes())
        mask.save(f"masks/{number}_mask.png")
        Path(f"masks/{number}.png").unlink()
    run(TRAIN)
    assert_true_labels(taught)
    assert np.array_equal(load_unary_model("mine.npz").classes.colours, PAINTS)


def test_black_and_white_masks_are_two_classes(workspace, taught):
    save_landscapes(workspace, 7, np.array([0, 0, 255], np.uint8))
    run(TRAIN)
    assert load_unary_model("mine.npz").classes.values == (0, 255)
    for name, example in taught.items():
        assert np.array_equal(example.labels, landscape(int(name))[1] == 2)


@pytest.mark.parametrize(
    ("codes", "option"), [(np.array([0, 1, 255], np.uint8), ""), (PAINTS, "--ignore #ff00ff")]
)
def test_unlabelled_pixels_are_no_class(workspace, taught, codes, option):
    save_landscapes(workspace, 7, codes)
    run(f"{TRAIN} {option}")
    assert len(load_unary_model("mine.npz").classes) == 2
    for name, example in taught.items():
        assert np.array_equal(example.labels < 0, landscape(int(name))[1] == 2)


def test_pictures_of_any_size_and_grey_ones_are_brought_to_the_models_scale(workspace, taught):
    image, labels = landscape(0)
    save(workspace / "photos" / "0.png", image[..., 1].repeat(5, 0).repeat(5, 1))
    save(workspace / "masks" / "0.png", PAINTS[labels].repeat(5, 0).repeat(5, 1))
    run(f"{TRAIN} --classes classes.csv")
    assert np.array_equal(taught["0"].picture, image[..., [1, 1, 1]])
    assert np.array_equal(taught["0"].labels, labels)
    assert load_unary_model("mine.npz").size == 64


def test_calibration_pictures_are_held_out_and_recorded(taught):
    run(TRAIN)
    model = load_unary_model("mine.npz")
    assert model.trained_on == tuple(taught)
    assert len(model.calibrated_on) == 1
    assert sorted(model.trained_on + model.calibrated_on) == list("0123456")


def test_the_only_picture_of_a_class_is_never_held_out(workspace, taught):
    for number in range(7):
        save(workspace / "masks" / f"{number}.png", np.full((48, 64), number, np.uint8))
    assert "not calibrated" in run(TRAIN).stderr
    assert len(taught) == 7


def test_lists_saved_on_windows_choose_the_pictures(workspace, taught):
    Path("train.txt").write_bytes(codecs.BOM_UTF8 + b"0.png\r\n1.png\r\n2.png\r\n\r\n")
    Path("held.txt").write_bytes(b"2\r\n5")
    Path("masks/6.png").unlink()
    run(f"{TRAIN} --split train.txt --validation held.txt")
    model = load_unary_model("mine.npz")
    assert (model.trained_on, model.calibrated_on) == (("0", "1"), ("2", "5"))


def test_a_class_without_pixels_draws_a_warning():
    Path("classes.csv").write_text(CLASS_FILE + "cow,#000080,7\n")
    assert "cow" in run(f"{TRAIN} --classes classes.csv").stderr


def test_only_a_model_of_msrc_carries_its_restriction(msrc):
    run(TRAIN)
    assert "non-commercial" not in load_unary_model("mine.npz").notice
    Path("train.txt").write_text("1_1_s\n2_1_s")
    Path("held.txt").write_text("3_1_s")
    run("train", "--data", msrc, "--split", "train.txt", "--validation", "held.txt", "-o", "msrc.npz")
    assert "non-commercial" in load_unary_model("msrc.npz").notice


def test_a_missing_label_map_is_refused(refusal):
    Path("masks/4.png").unlink()
    assert "4.png has no label map" in refusal()


def test_a_missing_label_map_of_a_listed_image_is_refused(refusal):
    Path("masks/4.png").unlink()
    Path("train.txt").write_text("3\n4\n")
    assert "4.png has no label map" in refusal("--split train.txt")


def test_a_listed_name_without_an_image_is_refused(refusal):
    Path("train.txt").write_text("3\nmisspelt.png\n")
    message = refusal("--split train.txt")
    assert str(Path("photos/misspelt")) in message


def test_a_mis_sized_label_map_is_refused(workspace, refusal):
    save(workspace / "masks" / "4.png", PAINTS[landscape(4, (48, 60))[1]])
    assert f"{Path('masks/4.png')}: the truth is 48×60, but its image is 48×64" in refusal()


def test_an_unknown_colour_is_refused(workspace, refusal):
    mask = PAINTS[landscape(4)[1]]
    mask[7, 7] = 1, 2, 3
    save(workspace / "masks" / "4.png", mask)
    assert f"{Path('masks/4.png')}: the colour (1, 2, 3)" in refusal("--classes classes.csv")


@pytest.mark.parametrize("options", ["", "--classes classes.csv"])
def test_a_single_class_is_refused(workspace, refusal, options):
    save_landscapes(workspace, 7, PAINTS[[0, 0, 0]])
    message = refusal(options)
    assert str(Path("masks/0.png")) in message
    assert "two classes" in message


def test_maps_without_a_labelled_pixel_are_refused(workspace, refusal):
    save_landscapes(workspace, 7, PAINTS[[0, 0, 0]])
    assert "no labelled pixel" in refusal("--ignore #00ffff")


def test_a_label_map_saved_as_jpeg_is_refused(workspace, refusal):
    Path("masks/4.png").unlink()
    save(workspace / "masks" / "4.jpg", PAINTS[landscape(4)[1]])
    message = refusal()
    assert "4.jpg" in message
    assert "PNG" in message


@pytest.mark.parametrize("name", ["photos/4.png", "masks/4.png"])
def test_a_damaged_file_is_refused(refusal, name):
    Path(name).write_bytes(Path(name).read_bytes()[:60])
    assert str(Path(name)) in refusal()


def test_validating_on_every_image_is_refused(refusal):
    assert "none to train on" in refusal("--validation all")


def test_an_output_that_is_another_file_or_cannot_be_written_is_refused(refusal):
    assert "not in lsm-seg's records" in refusal("-o classes.csv")
    assert Path("classes.csv").read_text() == CLASS_FILE
    assert "cannot write into classes.csv" in refusal("-o classes.csv/mine.npz")


def test_a_backbone_for_texton_is_refused(refusal):
    assert "train dinov2" in refusal("--backbone photos")
