"""Every name, parameter and flag of commit 1a3da3c remains. More may be added."""

import json

import pytest

import lsm_seg
from tests.released.cases import HERE, flags, signature
from tests.scenes import discs

RELEASED = json.loads((HERE / "interface.json").read_text("utf-8"))


@pytest.mark.parametrize("name", RELEASED["python"])
def test_a_released_call_still_binds(name):
    now, then = signature(name), RELEASED["python"][name]
    assert name in lsm_seg.__all__
    assert now["positional"][: len(then["positional"])] == then["positional"]
    assert set(then["keywords"]) <= {*now["positional"], *now["keywords"]}
    assert set(now["required"]) <= set(then["required"])


def test_errors_and_warnings_are_caught_as_before():
    assert issubclass(lsm_seg.InputError, ValueError)
    assert issubclass(lsm_seg.ConvergenceWarning, UserWarning)


@pytest.mark.parametrize("command", RELEASED["commands"])
def test_released_flags_remain(command):
    assert set(RELEASED["commands"][command]) <= set(flags(command))


def test_released_members_remain():
    image, _, rough = discs(1)
    made = {
        "Result": lsm_seg.segment(image, rough[0]),
        "Instances": lsm_seg.segment_instances(image, rough),
        "Cutter": lsm_seg.Cutter(image),
        "UnaryModel": lsm_seg.load_unary_model("mobilenet"),
    }
    for name, members in RELEASED["members"].items():
        assert set(members) <= set(dir(made[name])) and isinstance(made[name], getattr(lsm_seg, name, object))
