"""Progress with the time left: a bar on a terminal, and otherwise a line now and then."""

import sys
import time

from tqdm import tqdm

_FIRST_ESTIMATE, _WORTH_SAYING, _BETWEEN_LINES = 2, 20, 30  # seconds


class Countdown:
    """Counts `total` steps, whose costs add up to `cost` in any unit. By default they cost alike.

    Args:
        advice: follows the first estimate, if the run will be long.
    """

    def __init__(self, total: int, unit: str, cost: float | None = None, advice: str = "") -> None:
        self._total = total
        self._unit = unit
        self._cost_left = total if cost is None else cost
        self._advice = advice
        self._count, self._cost_timed, self._seconds = 0, 0.0, 0.0
        self._is_typical = False  # The first step also loads what all of them need.
        self._last = time.monotonic()
        self._next_line: float | None = None
        layout = "{n:,} of {total:,} {unit} |{bar}| {desc}"
        self._bar = tqdm(total=total, unit=unit, bar_format=layout, leave=False, disable=total < 2 or None)

    def advance(self, count: int = 1, cost: float | None = None, workers: int = 1) -> None:
        """Steps are done. Later ones will be shared among so many `workers`, although these were not."""
        now, cost = time.monotonic(), count if cost is None else cost
        if self._is_typical:
            self._seconds += (now - self._last) / workers
            self._cost_timed += cost
        self._count, self._last, self._is_typical = self._count + count, now, True
        self._cost_left -= cost
        left = self._seconds * max(self._cost_left, 0) / (self._cost_timed or 1)
        self._bar.set_description_str(f"about {_duration(left)} left" * bool(left), refresh=False)
        self._bar.update(count)
        if self._next_line is None:
            if self._seconds * workers >= _FIRST_ESTIMATE and left >= _WORTH_SAYING:
                self._say(f"{self._total:,} {self._unit} will take about {_duration(left)}. {self._advice}")
        elif now >= self._next_line and self._bar.disable and self._count < self._total:
            self._say(f"{self._count:,} of {self._total:,} {self._unit}, about {_duration(left)} left")

    def discount(self) -> None:
        """Leave the step under way out of the estimate."""
        self._is_typical = False

    def close(self) -> None:
        self._bar.close()

    def _say(self, line: str) -> None:
        tqdm.write(line.strip(), file=sys.stderr)
        self._next_line = self._last + _BETWEEN_LINES


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"
