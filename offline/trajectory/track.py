"""A trajectory: where the body was, and which way it faced, at any stamp."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from deltarig.core.errors import InputError
from deltarig.offline.geometry import Origin

SURE_SIGMAS = 2.45  # of one axis: the radius that holds 95% of errors in two

ROW = np.dtype(
    [
        ("time_s", "f8"),
        ("position_m", "f8", 3),
        ("velocity_m_s", "f4", 3),
        ("quaternion", "f4", 4),
        ("accuracy_m", "f4"),
        ("still", "?"),  # the IMU is quiet
    ],
    align=True,
)


def within(spans_ns: np.ndarray, stamps_ns: ArrayLike) -> np.ndarray:
    """Which stamps lie in one of these K x 2 spans, ends included. The spans may overlap."""
    begun = np.searchsorted(np.sort(spans_ns[:, 0]), stamps_ns, "right")
    return np.asarray(begun > np.searchsorted(np.sort(spans_ns[:, 1]), stamps_ns, "left"))


def runs(stamps_ns: np.ndarray, longest_step_ns: float) -> np.ndarray:
    """The K x 2 spans over which rising stamps have no longer step."""
    first = np.diff(stamps_ns, prepend=-np.inf) > longest_step_ns
    return np.column_stack([stamps_ns[first], stamps_ns[np.roll(first, -1)]])


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Between its rows it interpolates, and beyond its ends it stands. `covers` says where it can be believed."""

    stamps_ns: np.ndarray
    position_m: np.ndarray
    velocity_m_s: np.ndarray
    quaternion: np.ndarray  # x, y, z, w of world_from_body
    accuracy_m: np.ndarray  # the truth lies within this, horizontally, 95% of the time
    distance_m: np.ndarray  # along the route; it does not grow at rest, or over what is not covered
    spans_ns: np.ndarray  # K x 2: what is covered
    origin: Origin | None  # None for a ride with no fixes, whose world is level and begins at the first scan
    source: str
    notes: tuple[str, ...] = ()
    gnss_delay_s: float = 0.0  # how much later the receiver stamps a motion than the IMU, whose clock this follows
    has_imu: bool = False  # without one, which way is up is only a guess
    heading_accuracy_deg: np.ndarray | None = None  # the truth lies within this 95% of the time; None without a lidar

    @property
    def on_earth(self) -> Origin:
        """The origin, for what needs one. Raises `InputError` if the trajectory is in a local frame."""
        if self.origin is None:
            raise InputError("no position: the ride has no GNSS fix, so its trajectory has no place on Earth")
        return self.origin

    def covers(self, stamps_ns: ArrayLike) -> np.ndarray:
        """False in pauses, and in outages too long to bridge."""
        return within(self.spans_ns, stamps_ns)

    def pose(self, stamp_ns: ArrayLike) -> np.ndarray:
        """world_from_body: 4 x 4, or [..., 4, 4] for an array."""
        from scipy.spatial.transform import Rotation

        before, share = self._between(stamp_ns)
        one, other = self.quaternion[before].astype(float), self.quaternion[before + 1].astype(float)
        other *= np.copysign(1, np.sum(one * other, axis=1, keepdims=True))
        poses = np.tile(np.eye(4), (len(before), 1, 1))
        if len(before):
            poses[:, :3, :3] = Rotation.from_quat(one + share * (other - one)).as_matrix()
        poses[:, :3, 3] = self._position_m(stamp_ns)
        return poses.reshape(*np.shape(stamp_ns), 4, 4)

    def geodetic(self, stamps_ns: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Latitude and longitude in degrees, and metres above the ellipsoid; each in the shape of the stamps."""
        lat, lon, height = self.on_earth.to_geodetic(self._position_m(stamps_ns)).T.reshape(3, *np.shape(stamps_ns))
        return lat, lon, height

    def _position_m(self, stamps_ns: ArrayLike) -> np.ndarray:
        before, share = self._between(stamps_ns)
        return np.asarray((1 - share) * self.position_m[before] + share * self.position_m[before + 1])

    def _between(self, stamps_ns: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        flat_ns = np.ravel(stamps_ns).astype(np.int64)  # any other type would have the search convert every row
        before = np.clip(np.searchsorted(self.stamps_ns, flat_ns) - 1, 0, len(self.stamps_ns) - 2)
        share = (flat_ns - self.stamps_ns[before]) / (self.stamps_ns[before + 1] - self.stamps_ns[before])
        return before, np.clip(share, 0, 1)[:, None]


def sample_stamps(stamps_ns: np.ndarray, distance_m: np.ndarray, spacing_m: float) -> tuple[np.ndarray, np.ndarray]:
    """The moments at which the distance first reaches each multiple of the spacing, and those multiples."""
    wanted_m = np.arange(int(distance_m[-1] // spacing_m) + 1) * spacing_m
    after = np.searchsorted(distance_m, wanted_m).clip(max=len(distance_m) - 1)
    before = np.maximum(after - 1, 0)
    step_m = distance_m[after] - distance_m[before]
    share = np.divide(wanted_m - distance_m[before], step_m, out=np.zeros(len(after)), where=step_m > 0)
    return stamps_ns[before] + np.rint(share * (stamps_ns[after] - stamps_ns[before])).astype(np.int64), wanted_m
