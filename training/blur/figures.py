"""Drawn people, in more poses, clothes and skins than the photos or the simulator have."""

import cv2
import numpy as np

from deltarig.perception.sidewalk_classes import PERSON
from deltarig.training.blur.cutouts import Cutout

SIDE_PX, PX_PER_M = 224, 100
PALEST_SKIN, DARKEST_SKIN = np.array([240, 200, 180]), np.array([70, 45, 35])


class _Canvas:
    """Places are in metres to the right of the hips and below them."""

    def __init__(self, random: np.random.Generator) -> None:
        self.rgba, self._random = np.zeros((SIDE_PX, SIDE_PX, 4), np.uint8), random
        self._towards_light = random.normal(size=2)

    def part(self, places_m: list[np.ndarray], widths_m: list[float], colour: np.ndarray, folds: float = 0.15) -> None:
        """Draw a rounded, shaded part of the body through some places."""
        mask = np.zeros((SIDE_PX, SIDE_PX), np.uint8)
        knots = np.c_[np.array(places_m) * PX_PER_M + SIDE_PX / 2, np.array(widths_m) * PX_PER_M / 2]
        for x, y, radius in np.linspace(knots[:-1], knots[1:], 16).reshape(-1, 3).round().astype(int).tolist():
            cv2.circle(mask, (x, y), radius, [1], -1)
        slope_y, slope_x = np.gradient(cv2.blur(mask.astype(np.float32), (9, 9)))
        creases = cv2.resize(self._random.normal(size=self._random.integers(12, 70, 2)), (SIDE_PX, SIDE_PX))
        shade = 3 * (slope_x * self._towards_light[0] + slope_y * self._towards_light[1]) + folds * creases
        inside = mask > 0
        self.rgba[inside, :3] = (colour * np.exp(shade[inside, None])).clip(0, 255)
        self.rgba[inside, 3] = 255


def figure(seed: int) -> Cutout:
    """Draw someone who walks, stands or sits, seen from any side."""
    random = np.random.default_rng(seed)
    uniform, canvas = random.uniform, _Canvas(random)

    def cloth() -> np.ndarray:
        return np.asarray(255 * uniform(0.25, 1) ** 2.5 * np.exp(random.normal(0, uniform(0, 0.6), 3)))

    def limb(start_m: np.ndarray, length_m: float, swing: float, bend: float) -> list[np.ndarray]:
        joint_m = start_m + length_m * np.array([np.sin(swing), np.cos(swing)])
        return [start_m, joint_m, joint_m + length_m * np.array([np.sin(swing + bend), np.cos(swing + bend)])]

    skin, top, trousers, shoes = PALEST_SKIN + (DARKEST_SKIN - PALEST_SKIN) * uniform(), cloth(), cloth(), cloth()
    sideways, stride, stout = uniform(), uniform(0, 0.45), uniform(0.9, 1.3)
    across_m, seated = np.array([1 - sideways, 0]), uniform() < 0.12
    neck_m = np.array([uniform(-0.04, 0.14) * sideways, -0.55])
    for side in -1, 1:
        swing = (1.2 * seated + side * stride) * sideways
        leg = limb(0.09 * side * across_m, uniform(0.4, 0.45), swing, -uniform(0, 0.5) * sideways - seated * swing)
        canvas.part(leg, [0.2 * stout, 0.14 * stout, 0.1], skin if seed % 8 == 0 else trousers)
        canvas.part([leg[2], leg[2] + [0.15 * sideways, 0.03]], [0.1, 0.07], shoes)
    hem_m = np.array([0, 0.3 * uniform() ** 3 - 0.05])
    for side in -1, 1:
        trunk = [neck_m + [0, 0.13] + 0.08 * side * across_m, hem_m + 0.07 * side * across_m]
        canvas.part(trunk, [0.24 * stout, 0.25 * stout], top)
    if uniform() < 0.4:
        bag_m = np.array([uniform(-0.25, 0.25), uniform(-0.4, 0.25)])
        canvas.part([bag_m, bag_m + np.array([0, 0.15])], [uniform(0.15, 0.3)] * 2, cloth())
    for side in -1, 1:
        swing = side * (uniform(0, 0.2) - stride * sideways)
        arm = limb(neck_m + [0, 0.08] + 0.19 * side * across_m, 0.29, swing, 2.2 * uniform() ** 3)
        canvas.part(arm, [0.09, 0.08, 0.08], skin, folds=0.04)
        canvas.part([*arm[:2], arm[1] + (arm[2] - arm[1]) * uniform() ** 0.4 * 0.75], [0.13, 0.11, 0.1], top)
    head_m, hair = neck_m + np.array([0.02, -0.17]), np.array([1, 0.8, 0.6]) * 200 * uniform(0.3, 1) ** 2
    canvas.part([neck_m, head_m], [0.1, 0.1], skin, folds=0.04)
    canvas.part([head_m - [0, 0.02], head_m + np.array([-0.02, 0.2 * uniform() ** 3])], [0.21, 0.18], hair)
    if uniform() < 0.65:
        face_m = head_m + np.array([0.04 * sideways, 0.02])
        canvas.part([face_m, face_m + np.array([0, 0.05])], [0.15, 0.12], skin, folds=0.2)
    left, top_px, width, height = cv2.boundingRect(canvas.rgba[..., 3].copy())
    return Cutout(canvas.rgba[top_px : top_px + height, left : left + width], PERSON)
