"""Follow boxes from scan to scan, in a frame that stands still on the ground."""

from collections import deque
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from deltarig.kernels.objects_motion import motion
from deltarig.perception.objects_detect import Found, Seeds, inside, turned

FORGET_S = 1.05  # of a track that is not seen, and of the sensor's own motion
LEAST_SIGHTINGS = 4  # for a speed
GATE_M = (0.7, 1.0, 1.5)  # by class: how far from where it is expected a box may be
FASTEST_M_S = (3.0, 10.0, 20.0)  # widens the gate of a track that has no velocity yet


@dataclass
class Track:
    number: int
    kind: int
    sightings: deque[tuple[float, float, float]] = field(default_factory=lambda: deque(maxlen=10))  # time, x, y
    velocity_m_s: np.ndarray = field(default_factory=lambda: np.zeros(2))

    def see(self, time_s: float, xy_m: np.ndarray) -> None:
        self.sightings.append((time_s, xy_m[0], xy_m[1]))
        apart = np.array(self.sightings) - np.mean(self.sightings, axis=0)
        self.velocity_m_s = apart[:, 0] @ apart[:, 1:] / max(apart[:, 0] @ apart[:, 0], 1e-9)

    def misfit(self, time_s: float, xy_m: np.ndarray, kinds: np.ndarray) -> np.ndarray:
        """Under 1 for each box that may be this track's. A person may be taken for a cyclist, but not for a car."""
        last_s, *last_m = self.sightings[-1]
        gate_m = GATE_M[self.kind] + (time_s - last_s) * (FASTEST_M_S[self.kind] if len(self.sightings) < 2 else 1)
        off_m = np.hypot(*(xy_m - last_m - self.velocity_m_s * (time_s - last_s)).T)
        return np.where((kinds == 2) == (self.kind == 2), off_m / gate_m, np.inf)


class Tracker:
    def __init__(self) -> None:
        self._numbers = count(1)
        self._tracks: list[Track] = []
        self._pose, self._rate = np.zeros(3), np.zeros(3)  # x, y and yaw of the sensor; its own motion a second
        self._before: tuple[float, np.ndarray] | None = None

    def _move(self, time_s: float, still_m: np.ndarray) -> bool:
        """Advance the sensor's pose, and say whether it was measured."""
        before, self._before = self._before, (time_s, still_m)
        if before is None or not 0 < (gap_s := time_s - before[0]) < FORGET_S:
            self._tracks, self._rate = [], np.zeros(3)
            return False
        measured = motion(still_m, before[1], self._rate * gap_s)
        step = self._rate * gap_s if measured is None else measured
        self._pose, self._rate = self._pose + np.append(turned(step, self._pose[2]), step[2]), step / gap_s
        return measured is not None

    def update(self, time_s: float, seeds: Seeds, found: Found) -> list[tuple[int, np.ndarray | None]]:
        """Each box's track, and its velocity over the ground along the sensor's x and y, where that is known."""
        boxes, still_m = found.box.copy(), seeds.standing_m
        boxes[:, :3] = seeds.level.onto_ground(boxes[:, :3])
        for box in boxes:
            still_m = still_m[~inside(still_m, box, 0.4)]
        if not self._move(time_s, still_m):
            for track in self._tracks:  # a speed must not rest on a guessed pose
                track.sightings = deque([track.sightings[-1]], maxlen=track.sightings.maxlen)
        xy_m = turned(boxes, self._pose[2]) + self._pose[:2]
        self._tracks = [track for track in self._tracks if time_s - track.sightings[-1][0] < FORGET_S]
        misfits = np.array([track.misfit(time_s, xy_m, found.kind) for track in self._tracks])
        owners: dict[int, Track] = {}
        while misfits.size and misfits.min() < 1:
            row, column = divmod(int(misfits.argmin()), len(boxes))
            owners[column] = self._tracks[row]
            misfits[row], misfits[:, column] = np.inf, np.inf
        results = []
        for index, kind in enumerate(found.kind.tolist()):
            if index not in owners:
                owners[index] = Track(next(self._numbers), kind)
                self._tracks.append(owners[index])
            track = owners[index]
            track.kind = kind
            track.see(time_s, xy_m[index])
            known = len(track.sightings) >= LEAST_SIGHTINGS
            results.append((track.number, turned(track.velocity_m_s, -self._pose[2]) if known else None))
        return results
