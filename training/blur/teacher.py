"""Model-labelled people and vehicles, for photos whose own labels leave them out: DETR's boxes, and SAM's outlines."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from deltarig.core.drafts import whole_file
from deltarig.offline.labels.folder import UNKNOWN
from deltarig.perception.sidewalk_classes import CAR, PERSON, SIDEWALK
from deltarig.places import SAM
from deltarig.places.sam import Sam
from deltarig.training.blur.detr import detections, load_detr
from deltarig.training.street.data import Pair

SAM_SIDE_PX = 512
SURE, DOUBTFUL = 0.85, 0.25  # of DETR's chances; a box between the two is neither taught as full nor as empty
LEAST_OUTLINED_PX = 36  # of height: a smaller person is taught as their whole box


class Teacher:
    """Keeps its labels in a folder, as they take seconds for each photo."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @cached_property
    def _detr(self) -> Any:
        return load_detr()

    @cached_property
    def _sam(self) -> Sam:
        return Sam(SAM, SAM_SIDE_PX)

    def completed(self, pair: Pair) -> Pair:
        """Keep a photo's own cars and sidewalks, and lay the people and vehicles that were found over them."""
        rgb, own = pair
        found = self.classes(rgb)
        keeps_own = ((own == CAR) & (found != PERSON)) | ((own == SIDEWALK) & (found == 0))
        return rgb, np.where(keeps_own, own, found)

    def classes(self, rgb: np.ndarray) -> np.ndarray:
        file = self._folder / f"{hashlib.sha256(rgb.tobytes()).hexdigest()[:16]}.png"
        if not file.exists():
            self._folder.mkdir(parents=True, exist_ok=True)
            with whole_file(file) as draft:
                Image.fromarray(self._found(rgb)).save(draft, "png")
        return np.array(Image.open(file))

    def _found(self, rgb: np.ndarray) -> np.ndarray:
        corners, kinds, chances = detections(self._detr, rgb)
        boxes = [np.s_[top:bottom, left:right] for (left, top), (right, bottom) in corners.round().astype(int)]
        sure, large = chances >= SURE, corners[:, 1, 1] - corners[:, 0, 1] >= LEAST_OUTLINED_PX
        # SAM takes longer than DETR, and most cars have a polygon already.
        outlined = sure & large & (sure & large & (kinds != CAR)).any()
        classes = np.zeros(rgb.shape[:2], np.uint8)
        for number in np.flatnonzero((chances >= DOUBTFUL) & ~outlined):
            classes[boxes[number]] = UNKNOWN
        for number in np.flatnonzero(sure & ~large & (kinds == PERSON)):
            classes[boxes[number]] = PERSON
        if outlined.any():
            for kind, mask in zip(kinds[outlined], self._sam.in_boxes(rgb, corners[outlined]), strict=True):
                classes[mask & (classes != PERSON)] = kind
        return classes
