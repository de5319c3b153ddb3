"""How far the refiner's passes may change the input. The values were chosen on the validation parts."""

from typing import NamedTuple


class RefinerConfig(NamedTuple):
    """Lengths are in pixels of the image, or in cells, which are pixels of the object network's crop."""

    side: int = 192  # of the square that a prompt's crop is stretched to
    mask_side: int = 224  # and a mask's
    margin: float = 0.2  # around the object, as a fraction of its size
    least_thickness: float = 1.5  # cells; the object network is not shown a finer class
    again_from: float = 0.01  # the fraction of an object that the first run must mend, for a second

    # A patch that the object pass changes must hold a disc of this radius, in cells.
    patch_radius: int = 1
    patch_radius_of_several: int = 3
    patch_margin: int = 3
    # The `Caution` for a mask. It falls to nothing as the mask is known to be rougher.
    patch_lead: float = 1
    old_border: float = 0.3
    smallness: float = 5

    trust: float = 2  # the weight of the object network's log-odds for a mask, where it agrees with it
    wider_search: float = 1.3  # times the roughness, for a mask that is not one whole object
    lead: float = 2.6  # log-odds for an exact mask's own label
    lead_until: float = 3.0  # pixels of roughness, at which none of the lead is left
    full_weight_from: float = 1.5  # pixels of roughness, from which a correction of scores counts fully
    # Where several classes meet, their borders follow the image's edges less than an object's outline does.
    lead_factor_of_several: float = 1.5
    weight_of_several: float = 0.45
    several_full_from: float = 2.4

    # A network gets about so many pixels wrong for each of smooth outline, and fewer at a low roughness.
    usual_errors: float = 3.5
    shown_between: tuple[float, float] = (0.5, 1.5)
    misfit_between: tuple[float, float] = (5.2, 6.2)  # from labels that follow the image to ones that do not
    extreme_span: float = 18  # nats against the least of the likely classes, on average
    wrong_dissenters: float = 0.5  # the fraction of the pixels against their region that are errors
    distrust: float = 3  # Scores are made to expect so many more errors for each one that they deny.
    most_temperature: float = 3.5
    ragged_between: tuple[float, float] = (1.05, 1.2)  # from no blotches to many
    roughness_of_errors: float = 0.6  # as in calibrated scores

    reach: float = 2  # cells, within which the object pass bounds the log-odds
    least_bound: float = 0.5  # log-odds
    kept: float = 0.15  # the input's part in the probabilities, if it is soft
    gross: float = 0.006  # the probability of an error that neither pass can see


CONFIG = RefinerConfig()
