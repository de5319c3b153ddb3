"""What the package raises and warns of."""


class InputError(ValueError):
    """A file, array or setting cannot be used. The message is one line and names the cause."""


class ConvergenceWarning(UserWarning):
    """A solver stopped before the gap reached the tolerance. The bounds it reports still hold."""


class LossWarning(UserWarning):
    """A class or a sizeable object of the input has lost most of its area."""
