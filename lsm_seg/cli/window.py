"""The window of `lsm-seg cut`, in matplotlib."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.api.cutter import Cutter
from lsm_seg.data.classes import VOID
from lsm_seg.data.prompts import Prompts, checked_box
from lsm_seg.engine.result.panel import BOX_COLOUR, MARK_COLOURS, draw_prompts

KEYS = (
    "click: object      right-click: background      drag: box      "
    "shift-drag: paint object      right-drag: paint background\n"
    "p: drag paints      [ ]: brush size      u: undo      e: uncertainty      s: save      q: save and close"
)
_LONGEST_SHOWN = 1400  # pixels
_LEAST_DRAG = 5  # pixels on the screen
_LEFT, _RIGHT = 1, 3
_VEIL = (30, 30, 60)
_DOUBT = (255, 0, 255)


def new_figure() -> Any:
    import matplotlib.pyplot as plt

    try:
        figure = plt.figure(figsize=(11, 8))
    except ImportError:  # The backend that was asked for cannot start.
        figure = None
    if figure is None or figure.canvas.required_interactive_framework is None:
        plt.close(figure)
        raise InputError(
            "no window can open here (that needs a display, and Tk or Qt); "
            "give --auto, --box, --click, --not, --scribbles or --mask"
        )
    return figure


class CutWindow:
    """`save` writes the cut, and returns what to tell of it."""

    def __init__(self, figure: Any, cutter: Cutter, title: str, save: Callable[[], str]) -> None:
        self._figure, self._cutter, self._save = figure, cutter, save
        self._shape = height, width = cutter.state.prompts.shape
        self._scale = min(_LONGEST_SHOWN / max(height, width), 1)
        self._size = max(round(width * self._scale), 1), max(round(height * self._scale), 1)
        self._photo = self._shrunk(cutter.state.picture)
        self._saved, self._brush = cutter.state, max((height * width) ** 0.5 / 100, 1)
        self._painting = self._doubts = False
        self._press: Any = None
        self._path: list[tuple[float, float]] = []

        self._axes = figure.add_axes((0.01, 0.09, 0.98, 0.86))
        self._axes.set_axis_off()
        self._picture = self._axes.imshow(self._photo, extent=(-0.5, width - 0.5, height - 0.5, -0.5))
        self._axes.set_autoscale_on(False)
        (self._trail,) = self._axes.plot([], [], solid_capstyle="round")
        self._status = figure.text(0.5, 0.97, "", ha="center", va="center", parse_math=False)
        figure.text(0.5, 0.045, KEYS, ha="center", va="center", linespacing=1.7)
        if manager := figure.canvas.manager:
            manager.set_window_title(title)
            figure.canvas.mpl_disconnect(manager.key_press_handler_id)  # Its keys clash with ours.
        handlers = {
            "button_press_event": self._pressed,
            "motion_notify_event": self._moved,
            "button_release_event": self._released,
            "key_press_event": self._typed,
            "close_event": lambda _: self._keep(),
        }
        for name, handler in handlers.items():
            figure.canvas.mpl_connect(name, handler)
        self._draw("Click the object, or drag a box around it")

    def show(self) -> None:
        import matplotlib.pyplot as plt

        try:
            plt.show(block=True)
        finally:  # Ctrl-C in the terminal loses nothing either.
            self._keep()

    def _keep(self) -> str:
        """Save what is new. An empty cut never replaces a saved one."""
        state = self._cutter.state
        if not state.prompts.objects:
            return "There is nothing to save yet"
        if state is self._saved:
            return "Already saved"
        told, self._saved = self._save(), state
        return told

    def _pressed(self, event: Any) -> None:
        zooming = self._figure.canvas.widgetlock.locked()
        if event.inaxes is self._axes and event.button in (_LEFT, _RIGHT) and not zooming:
            self._press, self._path = event, [self._place(event)]

    def _moved(self, event: Any) -> None:
        if self._press is None:
            return
        self._path.append(self._place(event))
        (x0, y0), (x1, y1) = self._path[0], self._path[-1]
        if self._paints():
            (left, _), (right, _) = self._axes.transData.transform([(0, 0), (self._brush, 0)])
            colour = MARK_COLOURS[self._press.button != _RIGHT]
            width = (right - left) * 72 / self._figure.dpi
            self._trail.set(data=np.transpose(self._path), color=np.divide(colour, 255), linewidth=width)
        else:
            self._trail.set(data=([x0, x1, x1, x0, x0], [y0, y0, y1, y1, y0]), color="yellow", linewidth=1.5)
        self._figure.canvas.draw_idle()

    def _released(self, event: Any) -> None:
        if self._press is None or event.button != self._press.button:
            return
        self._path.append(self._place(event))
        try:
            self._cutter.add_prompts(self._gesture())
            told = ""
        except InputError as error:
            told = f"Not used: {error}"
        self._press = None
        self._trail.set_data([], [])
        self._draw(told)

    def _gesture(self) -> Prompts:
        path, label = np.rint(self._path).astype(np.int32), int(self._press.button == _LEFT)
        if np.ptp(self._axes.transData.transform(self._path), axis=0).max() < _LEAST_DRAG:
            return Prompts(self._shape, path[:1, ::-1].astype(np.int64), np.array([label]))
        if not self._paints():
            ends = path[[0, -1]]
            return Prompts(
                self._shape, box=checked_box([ends.min(axis=0), ends.max(axis=0) + 1], self._shape)
            )
        canvas = np.zeros(self._shape, np.uint8)
        cv2.polylines(canvas, [path], False, (1,), max(round(self._brush), 1))
        stroke = Prompts.of_scribbles(np.where(canvas, label, VOID))
        # A brush may graze an earlier stroke or the box, and the earlier prompt then stands.
        free = ~self._cutter.state.prompts.clashes(stroke)
        return Prompts(self._shape, stroke.places[free], stroke.labels[free]) if free.any() else stroke

    def _paints(self) -> bool:
        return self._painting or self._press.button == _RIGHT or "shift" in self._press.modifiers

    def _place(self, event: Any) -> tuple[float, float]:
        """(x, y) in the picture, also for a drag that has left it."""
        x, y = np.clip(
            self._axes.transData.inverted().transform((event.x, event.y)), 0, np.array(self._shape[::-1]) - 1
        )
        return float(x), float(y)

    def _typed(self, event: Any) -> None:
        key, told = (event.key or "").lower().removeprefix("ctrl+").removeprefix("cmd+"), ""
        if key in ("u", "z", "backspace"):
            self._cutter.undo()
        elif key == "e":
            self._doubts = not self._doubts
        elif key == "p":
            self._painting = not self._painting
            told = "Dragging now paints" if self._painting else "Dragging now draws a box"
        elif key in ("[", "]"):
            self._brush = float(np.clip(self._brush * (1.5 if key == "]" else 1 / 1.5), 1, min(self._shape)))
            told = f"The brush is {self._brush:.0f} pixels wide"
        elif key == "s":
            told = self._keep()
        elif key == "q":
            import matplotlib.pyplot as plt

            self._keep()
            plt.close(self._figure)
            return
        else:
            return
        self._draw(told)

    def _draw(self, told: str) -> None:
        shown, result = self._photo.astype(np.float32), self._cutter.result
        if result is not None and result.entropy is not None:
            inside = self._shrunk((result.labels > 0).astype(np.float32))
            shown += (0.6 * (1 - inside))[..., None] * (_VEIL - shown)
            if self._doubts:
                shown += np.minimum(self._shrunk(result.entropy) / np.log(2), 1)[..., None] * (_DOUBT - shown)
            outlines, _ = cv2.findContours(
                (inside > 0.5).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE
            )
            cv2.drawContours(shown, outlines, -1, (255, 255, 255))
        drawn = shown.astype(np.uint8)
        draw_prompts(drawn, self._cutter.state.prompts)
        if self._doubts and (place := self._cutter.suggest()):
            cv2.circle(
                drawn, self._on_shown(place[::-1]), max(self._size) // 60 + 2, BOX_COLOUR, 2, cv2.LINE_AA
            )
            told = told or "Pink is uncertain. A click in the ring would help most"
        self._picture.set_data(drawn)
        self._status.set_text(told)
        self._figure.canvas.draw_idle()

    def _on_shown(self, place: Any) -> tuple[int, int]:
        return int(place[1] * self._scale), int(place[0] * self._scale)

    def _shrunk(self, values: np.ndarray) -> np.ndarray:
        return cv2.resize(values, self._size, interpolation=cv2.INTER_AREA)
