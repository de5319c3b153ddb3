import cv2
import numpy as np

from lsm_seg.engine.matting import matted

RED, GREEN = np.array([220, 40, 30]), np.array([30, 200, 60])


def test_a_known_mix_is_taken_apart():
    """A blurred disc with a half-transparent hair, on a ground that shades off."""
    alpha = cv2.GaussianBlur((np.hypot(*np.indices((80, 80)) - 40) < 22).astype(np.float32), (0, 0), 1.0)
    alpha[40, 60:67] = np.maximum(alpha[40, 60:67], 0.5)
    ground = GREEN + np.linspace(-20, 20, 80)[:, None, None]
    picture = np.rint(alpha[..., None] * RED + (1 - alpha[..., None]) * ground).astype(np.uint8)

    rgba = matted(picture, alpha > 0.5, reach=8)
    assert np.abs(rgba[..., 3] / 255 - alpha).max() < 0.15
    assert np.abs(rgba[rgba[..., 3] > 25, :3] - RED).max() < 20
    assert not rgba[:5].any()
    np.testing.assert_array_equal(rgba[30:50, 30:50, :3], picture[30:50, 30:50])


def test_a_busy_ground_leaves_no_haze():
    picture = np.random.default_rng(0).integers(0, 256, (80, 80, 3), np.uint8)
    inside = np.zeros((80, 80), bool)
    inside[20:60, 20:60] = True
    picture[inside] = RED
    alpha = matted(picture, inside, reach=8)[..., 3]
    assert alpha[12:17].mean() < 5
    assert alpha[23:57, 23:57].min() == 255
