"""From odometry, an IMU and fixes to a trajectory. Nothing here reads a ride.

All is worked out for the rig: a frame with the body's axes, at the place of the IMU or else of the lidar.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.spatial.transform import Rotation

from deltarig.core.spans import merged, without
from deltarig.offline.geometry import Origin
from deltarig.offline.trajectory import anchors
from deltarig.offline.trajectory.estimate import FUSED_BRIDGED_NS, RIDING_M_S, bridged_ns, in_world, plain_rows
from deltarig.offline.trajectory.graph import BRIDGED_S, Graph
from deltarig.offline.trajectory.imu import Imu
from deltarig.offline.trajectory.loops import close_loops
from deltarig.offline.trajectory.nodes import NO_SWEEP, NODE_S, Guide, first_guess, odometry_links
from deltarig.offline.trajectory.path import Path
from deltarig.offline.trajectory.spline import REACH_S, Fixes
from deltarig.offline.trajectory.spool import blockwise
from deltarig.offline.trajectory.track import ROW, SURE_SIGMAS, Trajectory, runs, within

STEP_NS, STEP_WITH_GYRO_NS = 50_000_000, 10_000_000
SWEEP_S = 0.25  # around a sweep's middle, that it is taken to cover
SHARED = 0.5  # of a receiver's error is the same all ride long, and does not average out
STANDING_M_S, STANDING_S = 0.15, 1.0
AGREED_M_S, AGREED_SHARE = 0.5, 0.25  # between the speeds by odometry and by the receiver
HEADING_SIGMAS = 1.96  # hold 95% of errors in one dimension
NOTED_HEADING_DEG, NO_HEADING_DEG = 5.0, 90.0
NOTED_COASTING_S = 1.0
ADRIFT_M = 10.0  # a sigma that changes so much over a hole shows that one side of it is tied to nothing


class Earth(NamedTuple):
    """The fixes in the world's frame, and the track that they give alone."""

    origin: Origin
    fixes: Fixes
    guide: Guide
    antenna_m: np.ndarray  # in the rig's frame


def earth(fixes: np.ndarray, antenna_m: np.ndarray, zero_ns: int, span_s: tuple[float, float], has_imu: bool) -> Earth:
    """Prepare rows of `inputs.FIX`. The guide covers the ride's span, but for outages that are too long to bridge."""
    origin, curve, weighed = in_world(fixes, zero_ns)
    bridged_s = (FUSED_BRIDGED_NS if has_imu else bridged_ns(fixes)) / 1e9
    spans_s = runs(weighed.time_s[np.isfinite(weighed.sigma[:, 0])], bridged_s) + np.array([-REACH_S, REACH_S])
    spaced = [np.linspace(first, last, int((last - first) / NODE_S) + 2) for first, last in spans_s.clip(*span_s)]
    rows = plain_rows(curve, weighed, np.unique(np.concatenate(spaced)), antenna_m, 0.0)
    poses = np.tile(np.eye(4), (len(rows), 1, 1))
    poses[:, :3, :3], poses[:, :3, 3] = Rotation.from_quat(rows["quaternion"]).as_matrix(), rows["position_m"]
    return Earth(origin, weighed, Guide(rows["time_s"], poses, rows["velocity_m_s"], rows["accuracy_m"]), antenna_m)


def share_seen(sweeps: np.ndarray, earth: Earth) -> float:
    """Tell how much of the riding odometry followed."""
    riding_s = earth.guide.time_s[np.linalg.norm(earth.guide.velocity_m_s, axis=1) > RIDING_M_S]
    followed_s = runs(np.array(sweeps["time_s"]), NODE_S) + np.array([-NODE_S, NODE_S])
    return float(within(followed_s, riding_s).mean()) if len(riding_s) else 1.0


def agree(sweeps: np.ndarray, earth: Earth) -> bool:
    """Whether odometry and the receiver tell of the same speeds, as a rule."""
    time_s, guide = np.array(sweeps["time_s"]), earth.guide
    both = (sweeps["free"] == 0) & within(runs(earth.fixes.time_s, BRIDGED_S), time_s)
    if not both.any():
        return True
    by_receiver_m_s = np.interp(time_s[both], guide.time_s, np.linalg.norm(guide.velocity_m_s[:, :2], axis=1))
    apart_m_s = abs(np.linalg.norm(sweeps["velocity_m_s"][both], axis=1) - by_receiver_m_s)
    unsure_m_s = np.median(np.minimum(2 * earth.fixes.sigma[:, 3], earth.fixes.sigma[:, 0] / 2))
    return bool(np.median(apart_m_s - AGREED_SHARE * by_receiver_m_s) < AGREED_M_S + unsure_m_s)


def solve(
    sweeps: np.ndarray, imu: Imu | None, earth: Earth | None, body_m: np.ndarray, zero_ns: int, pauses_ns: np.ndarray
) -> Trajectory:
    """Return the body's trajectory, with no source. `body_m` is its place in the rig's frame."""
    gyro, late_s = imu.gyro if imu else None, 0.0
    graph = Graph(first_guess(sweeps, imu, earth.guide if earth else None), imu)
    graph.link(odometry_links(sweeps, graph.nodes))

    def tie(fixes: Fixes | None, is_near: bool) -> Path:
        before = Path(sweeps, graph.nodes, gyro)
        graph.solve(anchors.anchors(fixes, graph.nodes, before, earth.antenna_m) if earth and fixes else None, is_near)
        return Path(sweeps, graph.nodes, gyro)

    fixes = earth.fixes if earth else None
    path = tie(fixes, is_near=False)
    graph.link(close_loops(sweeps, graph.nodes))
    if earth:
        late_s = anchors.delay_s(earth.fixes, path, earth.antenna_m)
        fixes = anchors.honest(earth.fixes._replace(time_s=earth.fixes.time_s - late_s), path, earth.antenna_m)
    path = tie(fixes, is_near=True)

    (sigma_m, heading_rad), node_s = graph.sigmas(), graph.nodes["time_s"]
    heading_deg = np.minimum(HEADING_SIGMAS * np.degrees(heading_rad), 180)
    notes = [*_coasting_notes(sweeps), *_hole_notes(node_s, sigma_m)]
    if earth:
        notes += _heading_notes(heading_deg[graph.nodes["sweep"] != NO_SWEEP])
    if fixes:
        has_place = np.isfinite(fixes.sigma[:, 0])
        sigma_m = np.hypot(sigma_m, SHARED * np.median(fixes.sigma[has_place, 0]))
    spans_s = np.maximum(runs(node_s, BRIDGED_S) + np.array([-SWEEP_S, SWEEP_S]), 0)
    spans_ns = zero_ns + np.round(spans_s * 1e9).astype(np.int64)
    step_ns = STEP_WITH_GYRO_NS if gyro else STEP_NS
    stamps_ns = np.concatenate([np.r_[first:last:step_ns, last] for first, last in spans_ns])
    covered = np.array(merged(without(spans_ns.tolist(), pauses_ns.tolist())), np.int64).reshape(-1, 2)
    rows = blockwise(partial(_rows, path, body_m), (stamps_ns - zero_ns) / 1e9)
    if not earth:
        rows["position_m"] -= path.point(node_s[:1], body_m)[0, :3]
    return Trajectory(
        stamps_ns,
        np.array(rows["position_m"]),
        rows["velocity_m_s"].astype(float),
        np.array(rows["quaternion"]),
        SURE_SIGMAS * np.interp(rows["time_s"], node_s, sigma_m),
        _distance_m(stamps_ns, rows, covered, round(STANDING_S * 1e9 / step_ns)),
        covered,
        earth.origin if earth else None,
        "",
        tuple(notes),
        late_s,
        imu is not None,
        np.interp(rows["time_s"], node_s, heading_deg).astype(np.float32),
    )


def _coasting_notes(sweeps: np.ndarray) -> list[str]:
    """Tell for how long no surfaces led the way: in bare places, and in the holes that are bridged."""
    steps_s = np.diff(sweeps["time_s"])
    is_blind = (sweeps["free"][1:] > 0) | (np.diff(sweeps["run"]) > 0)
    coasted_s = steps_s[is_blind & (steps_s <= BRIDGED_S)].sum()
    if coasted_s < NOTED_COASTING_S:
        return []
    return [f"odometry coasted for {coasted_s:,.0f} s with no scans or too few surfaces, so poses fit less well there"]


def _hole_notes(node_s: np.ndarray, sigma_m: np.ndarray) -> list[str]:
    adrift = (np.diff(node_s) > BRIDGED_S) & (abs(np.diff(sigma_m)) > ADRIFT_M)
    if not adrift.any():
        return []
    cause = "nothing tells where the ride went during a long hole in its scans"
    return [f"{cause}, so what lies before and after does not fit together; export each part with --start and --end"]


def _heading_notes(accuracy_deg: np.ndarray) -> list[str]:
    """The lidar does not know north. That comes from fixes at several places, or from their velocities."""
    usual_deg = np.median(accuracy_deg)
    if usual_deg >= NO_HEADING_DEG:
        return ["the fixes show too little travel to tell where north is, so the ride may be turned any way"]
    if usual_deg > NOTED_HEADING_DEG:
        return [f"the fixes tell where north is only to {usual_deg:.0f} degrees, so the ride may be turned by that"]
    return []


def _rows(path: Path, body_m: np.ndarray, time_s: np.ndarray) -> np.ndarray:
    rows = np.zeros(len(time_s), ROW)
    rows["time_s"], rows["quaternion"] = time_s, path.attitude(time_s).as_quat()
    rows["position_m"], rows["velocity_m_s"] = np.hsplit(path.point(time_s, body_m), 2)
    return rows


def _distance_m(stamps_ns: np.ndarray, rows: np.ndarray, covered_ns: np.ndarray, window: int) -> np.ndarray:
    """Add up the speed. It is taken over a second, so that neither shaking nor standing adds any way."""
    speed_m_s = np.linalg.norm(uniform_filter1d(rows["velocity_m_s"][:, :2].astype(float), window, axis=0), axis=1)
    counted = (speed_m_s[1:] > STANDING_M_S) & within(covered_ns, stamps_ns[:-1] + np.diff(stamps_ns) // 2)
    return np.r_[0, np.cumsum(speed_m_s[1:] * np.diff(rows["time_s"]) * counted)]
