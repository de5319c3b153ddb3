"""How a command makes a Scene of each of its image files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lsm_seg._base.cache import NO_CACHE, StageCache
from lsm_seg.engine.pairing import layers_file
from lsm_seg.engine.prepare import prepare
from lsm_seg.engine.scene import Scene
from lsm_seg.engine.sources import UnarySource


@dataclass(frozen=True)
class Inputs:
    """What goes with the images. It travels to the workers."""

    unary: UnarySource
    cache: StageCache = NO_CACHE
    superpixels: Path | None = None  # A file, or a folder of files named like the images.
    spacing: tuple[float, ...] | None = None
    window: tuple[float, float] | None = None  # The images' values for black and white.

    def scene(self, image: Path, volume: bool | None = None) -> Scene:
        layers = self.layers_file(image)
        return prepare(
            image,
            self.unary,
            superpixels=layers,
            spacing=self.spacing,
            volume=volume,
            window=self.window,
            cache=self.cache,
        )

    def layers_file(self, image: Path) -> Path | None:
        return layers_file(self.superpixels, image)

    def identity(self, image: Path) -> list[Any]:
        """All that decides a scene besides the image, for content_key. What is not given adds nothing."""
        given = {"superpixels": self.layers_file(image), "spacing": self.spacing, "window": self.window}
        return [self.unary.identity(image), *(entry for entry in given.items() if entry[1])]
