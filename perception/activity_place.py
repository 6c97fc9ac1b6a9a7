"""The last three seconds of one person's points. It follows their box, and their place once the box is gone."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from deltarig.core.errors import InputError
from deltarig.kernels.activity import POINTS, cut_out
from deltarig.perception.model import Model, softmax

CLASSES = ("standing", "walking", "running", "phone", "dizzy", "falling", "limping")
NORMAL = 4  # the first so many
SCAN_S, WINDOW, ROWS = 0.1, 30, POINTS + 3
BOXED_M, UNBOXED_M = 0.7, 1.0  # the radius of the cut: who has no box may be lying down
LEAST_POINTS, LEAST_TALL_M, LEAST_IN_VIEW = 12, 0.9, 8  # for a scan to show a person; such scans for a judgement
MOVING_M_S, UNBOXED_STEP_M, LOW_M = 0.3, 0.12, 0.65


class Sighting(NamedTuple):
    foot_m: tuple[float, float, float]  # of a box, in the levelled scan
    speed_m_s: float | None
    course_rad: float


class Place:
    def __init__(self, first: Sighting) -> None:
        self.x_m, self.y_m, self._ground_m = first.foot_m
        self._drift_m = self._ground_drift_m = 0j  # x + iy a scan, as the sensor sees them: the person's, the ground's
        self._speed_m_s = 0.0
        self._heading_rad = math.atan2(self.y_m, self.x_m)
        self.frames: deque[np.ndarray] = deque(maxlen=WINDOW)
        self._in_view: deque[bool] = deque(maxlen=WINDOW)

    @property
    def expected_m(self) -> tuple[float, float]:
        return self.x_m + self._drift_m.real, self.y_m + self._drift_m.imag

    @property
    def can_be_judged(self) -> bool:
        return len(self.frames) == WINDOW and sum(self._in_view) >= LEAST_IN_VIEW

    @property
    def was_seen_low(self) -> bool:
        """Whether, in the last second and a half, most of a scan's points were near the ground."""
        return any(0 < frame[POINTS // 2, 2] < LOW_M for frame in list(self.frames)[-WINDOW // 2 :])

    def _move(self, off_m: complex, stride_m: complex, boxed: bool) -> None:
        """Without a box, it comes to rest on the ground, and is slow to follow points: they may be a wall's."""
        if not boxed:
            off_m *= UNBOXED_STEP_M / max(abs(off_m), UNBOXED_STEP_M)
        self.x_m, self.y_m = self.expected_m[0] + off_m.real, self.expected_m[1] + off_m.imag
        if not boxed:
            self._drift_m += 0.15 * (self._ground_drift_m - self._drift_m)
        elif self.frames:
            self._drift_m += max(0.3, 1 / len(self.frames)) * off_m
            self._ground_drift_m += 0.15 * (self._drift_m - stride_m - self._ground_drift_m)

    def see(self, scan_m: np.ndarray, sensor_m: float, box: Sighting | None) -> None:
        """Take the next levelled scan (float32), from a sensor this high."""
        expected_m, turn_rad, frame = self.expected_m, 0.0, np.zeros((ROWS, 3), np.float32)
        if box:
            self._ground_m += 0.3 * (box.foot_m[2] - self._ground_m)
            if box.speed_m_s is not None:
                self._speed_m_s = box.speed_m_s
            if box.speed_m_s is not None and box.speed_m_s > MOVING_M_S:
                turn_rad = math.remainder(box.course_rad - self._heading_rad, math.tau)
                self._heading_rad = box.course_rad
        (x, y), radius_m = (box.foot_m[:2], BOXED_M) if box else (expected_m, UNBOXED_M)
        x, y, count = cut_out(scan_m, x, y, self._ground_m, radius_m, self._heading_rad, frame)
        off_x, off_y = x - expected_m[0], y - expected_m[1]
        cos, sin = math.cos(self._heading_rad), math.sin(self._heading_rad)
        self._move(complex(off_x, off_y), self._speed_m_s * SCAN_S * complex(cos, sin), boxed=box is not None)
        bearing_rad = math.atan2(self.y_m, self.x_m) - self._heading_rad
        frame[POINTS:] = (
            (math.tanh(5 * (off_x * cos + off_y * sin)), math.tanh(5 * (off_y * cos - off_x * sin)), sensor_m / 3),
            (math.cos(bearing_rad), math.sin(bearing_rad), math.hypot(self.x_m, self.y_m) / 10),
            (min(self._speed_m_s, 6) / 2, math.tanh(4 * turn_rad), math.log1p(count) / 4),
        )
        self.frames.append(frame)
        self._in_view.append(count >= LEAST_POINTS and frame[POINTS - 1, 2] - frame[0, 2] >= LEAST_TALL_M)


def chances(model: Model, window: np.ndarray) -> np.ndarray:
    """Of each of `CLASSES`."""
    shapes = (1, WINDOW, ROWS, 3), (1, len(CLASSES))
    if (model.input_shape, model.output_shape) != shapes:
        raise InputError(f"an activity model turns the shape {shapes[0]} into {shapes[1]}; this one does not")
    return softmax(model.run(window[None])[0].astype(float))


def verdict(chance: np.ndarray) -> int:
    """First normal or not, and then the likeliest class of that half."""
    return int(NORMAL + chance[NORMAL:].argmax() if chance[NORMAL:].sum() > 0.5 else chance[:NORMAL].argmax())
