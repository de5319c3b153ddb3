import numpy as np
import pytest
from PIL import Image

from lsm_seg._base.errors import InputError
from lsm_seg.data.classes import MSRC_CLASSES, Classes
from lsm_seg.evaluation.datasets.labelled import read_truth
from lsm_seg.evaluation.datasets.msrc import SPLITS, Msrc, find_msrc, split_names


def test_the_splits_have_their_published_sizes():
    assert [len(split_names(split)) for split in SPLITS] == [276, 59, 256]
    assert len(set(split_names())) == 591


def test_the_splits_are_the_published_lists(msrc):
    for split in SPLITS:
        listed = (msrc / f"{split.title()}.txt").read_text().split()
        assert sorted(f"{name}.bmp" for name in split_names(split)) == sorted(listed)


def test_the_three_truths_agree_on_classes(msrc):
    data = Msrc(msrc)
    pairs = [(data.truth(name).ravel(), data.truth(name, "refined").ravel()) for name in split_names()[::8]]
    standard, refined = map(np.concatenate, zip(*pairs, strict=True))
    for label in range(21):
        assert np.bincount(standard[(refined == label) & (standard >= 0)]).argmax() == label
    assert {MSRC_CLASSES.names[label] for label in np.unique(data.truth("5_26_s", "accurate"))[1:]} == {
        "cow",
        "grass",
    }


def test_the_data_is_found_by_option_then_environment(tmp_path, monkeypatch):
    (tmp_path / "Images").mkdir()
    monkeypatch.setenv("LSM_SEG_DATA", str(tmp_path))
    assert find_msrc().root == tmp_path
    with pytest.raises(InputError, match=r"lsm-seg data --data .*elsewhere --download"):
        find_msrc(tmp_path / "elsewhere")


@pytest.mark.parametrize("labels", [[0, 1, 5, -1], [5, 5, -1, -1], [0, 0, -1, -1], [0, 0, 0, 0]])
def test_truth_reads_alike_however_it_was_saved(tmp_path, labels):
    labels = np.array([labels])
    coloured = Image.fromarray(np.array([*MSRC_CLASSES.colours, (0, 0, 0)], np.uint8)[labels])
    indexed = Image.fromarray(labels.astype(np.uint8))
    for number, picture in enumerate([coloured, coloured.quantize(), indexed]):
        picture.save(tmp_path / f"{number}.png")
        np.testing.assert_array_equal(read_truth(tmp_path / f"{number}.png", MSRC_CLASSES), labels)


def test_an_unknown_value_is_refused_unless_it_is_ignored(tmp_path):
    Image.fromarray(np.array([[0, 1, 9]], np.uint8)).save(tmp_path / "truth.png")
    with pytest.raises(InputError, match=r"truth\.png: the value 9"):
        read_truth(tmp_path / "truth.png", Classes.numbered(2))
    assert read_truth(tmp_path / "truth.png", Classes.numbered(2), [9]).tolist() == [[0, 1, -1]]
