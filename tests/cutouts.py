"""A picture with two things on a plain ground, whose cut is evident."""

import numpy as np

BOX = (10, 14, 50, 54)  # around the disc
DISC, SQUARE, GROUND = (30, 34), (75, 30), (58, 66)  # a point on each, as (x, y)


def things():
    """uint8 RGB (72, 96), and its classes: 1 for a red disc, 2 for a yellow square."""
    rows, columns = np.indices((72, 96))
    truth = (np.hypot(rows - DISC[1], columns - DISC[0]) < 17).astype(np.uint8)
    truth[18:44, 62:88] = 2
    colours = np.array([[50, 110, 160], [210, 50, 40], [230, 210, 60]])
    noise = np.random.default_rng(0).integers(-4, 5, (72, 96, 3))
    return (colours[truth] + noise).astype(np.uint8), truth


def scribbles(square=0):
    marks = np.full((72, 96), 255, np.uint8)
    marks[33:36, 22:40], marks[29:32, 68:82], marks[62:65, 8:90], marks[4:7, 20:70] = 1, square, 0, 0
    return marks


def iou(found, wanted):
    return np.count_nonzero(found & wanted) / np.count_nonzero(found | wanted)
