"""Every guess about an input. docs/inputs.md shows this table, and a result names the rules used."""

from enum import Enum


class Rule(Enum):
    """What is seen, and how it is read."""

    # Masks
    LABELS = "One whole number a pixel, grey or in a palette", "A mask, with a class for each value"
    COLOURS = "A picture in a few colours", "A mask, with a class for each colour"
    SOFT_MASK = (
        "Five or more greys that shade from a plain ground to an object, or a JPEG",
        "Two classes; the grey's share of white (255 or 65535) speaks for the second",
    )
    FAINT_MASK = "A soft mask whose greys all lie below half of white", "Every pixel leans to the first class"
    ALPHA_MASK = "A photograph or one colour on a transparent ground", "Two classes; the alpha is the mask"
    TRANSPARENT = "Several classes on a transparent ground", "Transparent pixels say nothing"
    VOID = (
        "255 or -1 where the class file lacks it; with no class file and no `--unknown`, 255 beside values "
        "that are all below 64 or include two less than 16 apart",
        "Those pixels say nothing. So 0/255 is two classes, and 0/128/255 three",
    )
    EQUAL_CHANNELS = "Three equal channels, as `cv2.imread` gives for a grey file", "One channel"
    ONE_HOT = (
        "Channels of 0 and 1, or 0 and 255, with at most one set at a pixel",
        "A mask, with a class for each channel",
    )

    # Scores
    PROBABILITIES = "Channels that sum to 1, or as integers to 255 or 65535", "Probabilities"
    PERCENTAGES = (
        "Channels that sum to 100; with `--unary-kind probability`, one channel of integers up to 100 "
        "(a picture must reach 100, and an 8-bit array pass 50)",
        "Probabilities in hundredths",
    )
    NEGATED = "Channels that sum to -1", "Probabilities with the sign turned"
    LOG_PROBABILITIES = "Channels whose exponentials sum to 1", "Logits"
    NEGATIVE_LOGS = "Channels that sum to 1 as exp(-value)", "Energies"
    LOGITS = "Other channels with negative values", "Logits: higher is better"
    SIGMOID = (
        "One channel from 0 to 1, or up to 0.2 beyond as cubic resizing leaves it; or an array of shades",
        "The probability of the second of two classes",
    )
    SIGMOID_LOGITS = (
        "One channel of both signs or all negative, such as SAM 2's -1024",
        "The log-odds of the second of two classes",
    )
    ACTIVATIONS = (
        "`--background-threshold` with maps that pass 1",
        "Each map is divided by its own peak, or by 255 if it is 8-bit",
    )
    COARSE = "Fewer cells than the image has pixels", "Interpolated linearly, like `align_corners=False`"
    ONE_SLICE = "(L, 1, H, W) beside a flat image, as nnU-Net writes", "(L, H, W)"
    PADDED_ONLY = (
        "`--fit pad` with scores that are not square, and have the image's size rounded up to a multiple of "
        "8, 16, 32 or 64",
        "The picture was padded without being resized",
    )
    NO_SCORE = (
        "Scores that are NaN, masked, or a TIFF's no-data value",
        "Those pixels say nothing, and join no region and no edge",
    )

    # Images
    NO_DATA = (
        "Pixels that are NaN, infinite, masked, or a TIFF's no-data value (in every channel, if it is 0 or "
        "the image is 8-bit)",
        "Those pixels join no region and no edge, so their scores alone decide them",
    )
    ALPHA_DROPPED = (
        "A channel that the file calls alpha; in an array, a fourth of 8 bits, or a last of two or four "
        "that is white throughout",
        "Dropped",
    )
    STACK = (
        "A TIFF's pages, unless it calls them channels or the scores fit one page. Without scores, up to "
        "four unnamed pages are channels",
        "A volume",
    )
    FULL_SCALE = (
        "Integers that are not 8-bit, or floats",
        "White is the first of 1 and 255, and for integers 4095 and 65535, that covers them",
    )
    MIN_MAX = (
        "Values that no such white covers, as in a normalised tensor or Hounsfield units",
        "The least is black and the largest white",
    )

    @property
    def title(self) -> str:
        return self.name.lower().replace("_", "-")
