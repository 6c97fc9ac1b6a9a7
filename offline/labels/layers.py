"""All that is known of one frame, in layers, and the rule by which they make its labels."""

import base64
import zlib
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from deltarig.offline.labels.folder import CARRIED, CLICKED, MODEL_LABELLED, RIDDEN, UNCHECKED, UNKNOWN, Sensor

CLEAR = 254  # in a layer: what lies beneath shows through. UNKNOWN hides it


class Click(NamedTuple):
    column: int
    row: int
    inside: bool = True


def encode_layer(classes: np.ndarray, where: np.ndarray | None = None) -> str:
    """Pack these classes as text. The layer is clear outside `where`, or by default where they are unknown."""
    if where is None:
        where = classes != UNKNOWN
    pixels = np.where(where, classes, CLEAR).astype(np.uint8)
    return base64.b64encode(zlib.compress(pixels.tobytes())).decode()


def spread_classes(where: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Lay one class on each true cell of a mask. The other cells are unknown."""
    spread = np.full(where.shape, UNKNOWN, np.uint8)
    spread[where] = classes
    return spread


class Edit(BaseModel):
    """A shape, a fill or an import: one layer of a person's work on a frame."""

    layer: str
    source: str = CLICKED
    label: int = UNKNOWN
    clicks: list[Click] = []  # with several, it refines the edit before it and takes its place

    @property
    def is_eraser(self) -> bool:
        return bool(self.clicks) and self.label == UNKNOWN


class CarriedLayer(BaseModel):
    """Labels that came from a neighbouring frame."""

    layer: str
    moments_apart: int


class FrameLayers(BaseModel):
    """From the bottom up: a model's guess, the ridden path, what was carried here, and the edits."""

    shape: tuple[int, int]
    about: dict[str, Any] = {}
    edits: list[Edit] = []
    carried: dict[str, CarriedLayer] = {}  # by the name of the frame that it came from
    ridden: str = ""
    model: str = ""
    model_sha256: str = ""
    carried_to: list[tuple[Sensor, str]] = []

    def classes(self) -> np.ndarray:
        """Stack the layers into labels. A model has no say in a frame where a person did more than erase."""
        classes = np.full(self.shape, UNKNOWN, np.uint8)
        for _, text in self._stack():
            pixels = self._decoded(text)
            np.copyto(classes, pixels, where=pixels != CLEAR)
        return classes

    def sources(self) -> dict[str, np.ndarray]:
        """Return, for each source from the top down, the pixels that have their label from it."""
        covered = np.zeros(self.shape, bool)
        found: dict[str, np.ndarray] = {}
        for source, text in reversed(self._stack()):
            pixels = self._decoded(text)
            showing = ~covered & (pixels != CLEAR) & (pixels != UNKNOWN)
            if showing.any():
                found[source] = showing | found.get(source, False)
            covered |= pixels != CLEAR
        return found

    def labelled_by(self, *sources: str) -> np.ndarray:
        """Tell which pixels have their label from one of these sources."""
        masks = [mask for source, mask in self.sources().items() if source in sources]
        return np.any([np.zeros(self.shape, bool), *masks], axis=0)

    def own(self) -> np.ndarray:
        """Return the classes that a person gave this very frame."""
        return np.where(self.labelled_by(*UNCHECKED), UNKNOWN, self.classes()).astype(np.uint8)

    def without_model(self) -> np.ndarray:
        """Return the classes that a person gave, here or in a neighbour, or confirmed by riding."""
        return self.model_copy(update={"model": ""}).classes()

    def suggested(self) -> np.ndarray:
        """Return the model's classes, but for what a person erased."""
        erased = [edit for edit in self.edits if edit.is_eraser]
        return FrameLayers(shape=self.shape, model=self.model, edits=erased).classes()

    def provenance(self, stored: np.ndarray) -> dict[str, Any]:
        """Say where the labels of the stored pixels are from. An eraser gives no label, so it is no source."""
        sources = [source for source, mask in self.sources().items() if mask[stored].any()]
        if MODEL_LABELLED not in sources:
            return {**self.about, "source": sources[0]}
        # The path is a few pixels, and does not make a model's frame a ridden one.
        source = CARRIED if CARRIED in sources else MODEL_LABELLED
        return {**self.about, "source": source, "model": self.model_sha256}

    def _stack(self) -> list[tuple[str, str]]:
        """List the layers from the bottom up, each with its source, but for edits that a later click refined."""
        model = self.model if all(edit.is_eraser for edit in self.edits) else ""
        stack = [(MODEL_LABELLED, model), (RIDDEN, self.ridden)]
        stack += [(CARRIED, each.layer) for each in sorted(self.carried.values(), key=lambda each: -each.moments_apart)]
        for edit, after in zip_longest(self.edits, self.edits[1:]):
            if not (after and len(after.clicks) > 1):
                stack.append((edit.source, edit.layer))
        return [(source, text) for source, text in stack if text]

    def _decoded(self, text: str) -> np.ndarray:
        return np.frombuffer(zlib.decompress(base64.b64decode(text)), np.uint8).reshape(self.shape)
