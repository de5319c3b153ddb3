"""MSRC-21's standard split, which Microsoft's archive lacks.

The split is Shotton, Winn, Rother and Criminisi's (TextonBoost), as listed in Gould's Darwin toolkit.
"""

SPLITS = {"train": "r", "validation": "v", "test": "t"}

# Letter n of row g says where the image named "g_n_s" belongs.
_MEMBERSHIP = """
tvtrrrrrtrrtttrtrtrrrrttvttvrt
rvrrrrttrtvrrtrtttrrrtrrttvttt
rrrrtvtttrrttrrtrtrtrtvrrtrvtt
trtrrrrrrtvrtrttrrvtrvttrtttrt
rtttvrvrrtttttrrtrtrrrtrrrttrv
rttrtrtrrttttrttrrvrvtrttrrrrv
rrtrtrtrrtrtvttrrrrrtttvttrrtv
rtrtrtvtrttrrrvrtttvrtrtrrtrtr
tttrtrtvtrrrtrvrttttrrrtvtrrrr
ttttrrtrrrrtrrrtttvrrtvrtvrttrtr
rrtttttttrrrtttrvttrvrrrtrrvrr
rtrrvrtttrrtttrtrrtvrrtrvttrrttrtr
ttrtrvtttrtrrrrrtrrtttvrtrtrrv
rrrvttvrttrrttttttrttrrvrrrtrr
tttrtttvvrrrtrvrrrtrrttr
tvrtttrtrtrtttrtrrrvrrttrrtrvr
rrvtttrtrrrtrrtrtrtrrrtvttvtrt
vrtrtttrrvrtrvrrrrrttrttrtrttt
vrtrrrttvrrttrttrrrtrvttrrrttt
ttrrrtrttrrrrtvttrvtr
"""


def split_names(split: str | None = None) -> list[str]:
    """The names, without an extension, in "train", "validation" or "test"; all 591 for None."""
    return [
        f"{group}_{number}_s"
        for group, row in enumerate(_MEMBERSHIP.split(), start=1)
        for number, letter in enumerate(row, start=1)
        if split is None or letter == SPLITS[split]
    ]
