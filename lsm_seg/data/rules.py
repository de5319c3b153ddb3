"""Every guess about an input. docs/inputs.md states each, and a result names those that were used."""

from enum import Enum, auto

from lsm_seg._base.errors import InputError


class UnsettledError(InputError):
    """No rule tells how to read the input. The arguments are the cause, and then what would settle it."""

    def __str__(self) -> str:
        return "; ".join(self.args)


class Rule(Enum):
    # Masks
    LABELS = auto()
    COLOURS = auto()
    SOFT_MASK = auto()
    FAINT_MASK = auto()
    ALPHA_MASK = auto()
    BACKGROUND = auto()
    TRANSPARENT = auto()
    VOID = auto()
    STRAYS = auto()
    EQUAL_CHANNELS = auto()
    ONE_HOT = auto()
    DIVIDED = auto()
    ONE_PIXEL_OFF = auto()

    # Scores
    PROBABILITIES = auto()
    PERCENTAGES = auto()
    NEGATED = auto()
    LOG_PROBABILITIES = auto()
    NEGATIVE_LOGS = auto()
    LOGITS = auto()
    SIGMOID = auto()
    SIGMOID_LOGITS = auto()
    ACTIVATIONS = auto()
    COARSE = auto()
    ONE_SLICE = auto()
    PADDED_ONLY = auto()
    NO_SCORE = auto()

    # Images
    NO_DATA = auto()
    ALPHA_DROPPED = auto()
    STACK = auto()
    FULL_SCALE = auto()
    MIN_MAX = auto()

    @property
    def title(self) -> str:
        return self.name.lower().replace("_", "-")
