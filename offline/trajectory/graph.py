"""The pose graph, on GTSAM: odometry and loops give the shape, the IMU gravity, and the fixes the place on Earth."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import gtsam
import numpy as np
from gtsam.symbol_shorthand import B, V, X
from scipy.sparse import csc_array, diags_array, eye_array
from scipy.sparse.linalg import norm, splu

from deltarig.kernels.inertial import GRAVITY_M_S2
from deltarig.offline.geometry import facing, transform
from deltarig.offline.trajectory.imu import Imu
from deltarig.offline.trajectory.nodes import NO_SWEEP, Link
from deltarig.offline.visits import TOP_SPEED_M_S

BRIDGED_S = 5.0  # over a longer hole between nodes, the rig may have gone anywhere
NODES_PER_BIAS = 10
BIAS, BIAS_WALK = np.repeat([0.2, 0.02], 3), np.repeat([3e-4, 5e-5], 3)  # m/s2 and rad/s; the walk is per root second
COASTING_NOISE = 2.0, 0.5  # without an IMU, the rig is taken to go straight on, and to be this unsure of it
UPRIGHT_RAD, FACING_RAD = np.radians(1), np.radians(10)
VAGUE_RAD, VAGUE_M, VAGUE_M_S = 3.0, 1e3, 30.0
OUTLIER_SIGMAS = 3.0
ACCURACY_EVERY = 10  # nodes
ROUNDING = 1e-15


class Anchors(NamedTuple):
    """What the fixes say, for some of the nodes. A sigma is inf for what was not measured."""

    node: np.ndarray
    antenna_m: np.ndarray  # at the time of the fix, as seen from the node
    values: np.ndarray  # N x 6: the antenna's position, and the node's velocity
    sigma: np.ndarray
    alike: np.ndarray  # N x 6: how many fixes share one error, and so count as one


class Graph:
    """`nodes` hold the first guess, and after `solve` the solution."""

    def __init__(self, nodes: np.ndarray, imu: Imu | None) -> None:
        self.nodes, self._values = nodes.copy(), gtsam.Values()
        for number, node in enumerate(nodes):
            self._values.insert(X(number), gtsam.Pose3(node["pose"]))
            self._values.insert(V(number), node["velocity_m_s"])
            if number % NODES_PER_BIAS == 0:
                self._values.insert(B(number // NODES_PER_BIAS), gtsam.imuBias.ConstantBias())
        self._factors = [*self._motion(imu), *self._biases(), *self._attitudes(imu)]
        self._solved = gtsam.NonlinearFactorGraph()

    def link(self, links: Iterable[Link]) -> None:
        for first, second, step, covariance in links:
            noise = gtsam.noiseModel.Gaussian.Covariance(covariance)
            self._factors.append(gtsam.BetweenFactorPose3(X(first), X(second), gtsam.Pose3(step), noise))

    def solve(self, anchors: Anchors | None, is_near: bool) -> None:
        """Without anchors, the first node keeps its place and heading.

        Only where the nodes are near their places can a fix that disagrees be set aside. Until then it pulls a little.
        """
        doubt = gtsam.noiseModel.mEstimator.Cauchy if is_near else gtsam.noiseModel.mEstimator.Huber
        self._solved = gtsam.NonlinearFactorGraph()
        held = [VAGUE_RAD, VAGUE_RAD, VAGUE_RAD, *[VAGUE_M] * 3] if anchors else [VAGUE_RAD, VAGUE_RAD, *[1e-4] * 4]
        first = gtsam.PriorFactorPose3(X(0), gtsam.Pose3(self.nodes["pose"][0]), _sigmas(held))
        for factor in (first, *self._factors, *(_fixes(anchors, doubt) if anchors else ())):
            self._solved.add(factor)
        settings = gtsam.LevenbergMarquardtParams()
        settings.setLinearSolverType("MULTIFRONTAL_QR")
        settings.setlambdaInitial(1e-8)
        settings.setRelativeErrorTol(1e-4)
        self._values = gtsam.LevenbergMarquardtOptimizer(self._solved, self._values, settings).optimize()
        self.nodes["pose"] = [self._values.atPose3(X(number)).matrix() for number in range(len(self.nodes))]
        self.nodes["velocity_m_s"] = [self._values.atVector(V(number)) for number in range(len(self.nodes))]

    def sigmas(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each node's horizontal sigma, along the way in which it is least sure, and that of its heading.

        GTSAM's own marginals refuse a graph whose sigmas differ as widely as ours can, so SciPy inverts it.
        """
        time_s = self.nodes["time_s"]
        rows, columns, values = self._solved.linearize(self._values).sparseJacobian_()
        slopes = csc_array((values, (rows.astype(int) - 1, columns.astype(int) - 1)))[:, :-1]  # the last is the misfit
        scale = diags_array(1 / norm(slopes, axis=0))
        factors = splu(((slopes @ scale).T @ (slopes @ scale) + ROUNDING * eye_array(scale.shape[0])).tocsc())
        edges = np.flatnonzero((np.diff(time_s) > BRIDGED_S) | np.diff(self.nodes["sweep"] == NO_SWEEP))
        asked = np.unique(np.r_[: len(time_s) : ACCURACY_EVERY, edges, edges + 1, len(time_s) - 1])
        variances = []
        for node in asked:
            ways, axes = np.zeros((scale.shape[0], 3)), self.nodes["pose"][node, :3, :3]  # east, north and heading
            first = scale.shape[0] - 6 * (len(time_s) - node)  # the poses' columns come last, each turn first
            ways[first : first + 3, 2], ways[first + 3 : first + 6, :2] = axes[2], axes[:2].T
            covariance = (scale @ ways).T @ factors.solve(scale @ ways)
            variances.append((np.linalg.eigvalsh(covariance[:2, :2])[-1], covariance[2, 2]))
        place_m, heading_rad = (np.interp(time_s, time_s[asked], each) for each in np.sqrt(np.abs(variances)).T)
        return place_m, heading_rad

    def _motion(self, imu: Imu | None) -> Iterator[Any]:
        time_s, poses = self.nodes["time_s"], self.nodes["pose"]
        felt, coasting = _inertia(*imu.noise if imu else COASTING_NOISE), _inertia(*COASTING_NOISE)
        for node in range(len(time_s)):
            yield gtsam.PriorFactorVector(V(node), np.zeros(3), _sigmas([VAGUE_M_S] * 3))
        for node, step_s in enumerate(np.diff(time_s)):
            if step_s > BRIDGED_S:
                step = gtsam.Pose3(np.linalg.inv(poses[node]) @ poses[node + 1])
                noise = _sigmas(np.repeat([VAGUE_RAD, TOP_SPEED_M_S * step_s / 2], 3))
                yield gtsam.BetweenFactorPose3(X(node), X(node + 1), step, noise)
                continue
            samples = imu.between(time_s[node], time_s[node + 1]) if imu else None
            summed = gtsam.PreintegratedImuMeasurements(coasting if samples is None else felt)
            if samples is None:
                samples = np.full(2, step_s / 2), np.tile([0, 0, GRAVITY_M_S2, 0, 0, 0], (2, 1))
            for each_s, values in zip(*samples, strict=True):
                summed.integrateMeasurement(values[:3], values[3:], each_s)
            yield gtsam.ImuFactor(X(node), V(node), X(node + 1), V(node + 1), B(node // NODES_PER_BIAS), summed)

    def _biases(self) -> Iterator[Any]:
        none = gtsam.imuBias.ConstantBias()
        yield gtsam.PriorFactorConstantBias(B(0), none, _sigmas(BIAS))
        for bias, step_s in enumerate(np.diff(self.nodes["time_s"][::NODES_PER_BIAS])):
            yield gtsam.BetweenFactorConstantBias(B(bias), B(bias + 1), none, _sigmas(BIAS_WALK * step_s**0.5))

    def _attitudes(self, imu: Imu | None) -> Iterator[Any]:
        """Hold the nodes that no IMU felt upright, on average. Those that no lidar saw face the way that they go."""
        unfelt = np.flatnonzero(~imu.covers(self.nodes["time_s"])) if imu else np.arange(len(self.nodes))
        for node in unfelt:
            pose, sigma = self.nodes["pose"][node], [UPRIGHT_RAD * len(self.nodes) ** 0.5] * 2 + [VAGUE_M]
            if self.nodes["sweep"][node] == NO_SWEEP:
                sigma = [FACING_RAD] * 3
            upright = gtsam.Pose3(transform(facing(pose[:3, 0]), pose[:3, 3]))
            yield gtsam.PriorFactorPose3(X(node), upright, _sigmas([*sigma, *[VAGUE_M] * 3]))


def _fixes(anchors: Anchors, doubt: Any) -> Iterator[Any]:
    for node, antenna_m, values, sigma, alike in zip(*anchors, strict=True):
        if np.isfinite(sigma[0]):
            yield gtsam.GPSFactorArm(X(node), values[:3], antenna_m, _robust(sigma[:3], alike[0], doubt))
        if np.isfinite(sigma[3]):
            yield gtsam.PriorFactorVector(V(node), values[3:], _robust(sigma[3:], alike[3], doubt))


def _robust(sigma: np.ndarray, alike: float, doubt: Any) -> Any:
    """Weigh a measurement as one of `alike`, but doubt it by its own sigma."""
    shared = _sigmas(np.minimum(sigma * alike**0.5, VAGUE_M))
    return gtsam.noiseModel.Robust.Create(doubt.Create(OUTLIER_SIGMAS / alike**0.5), shared)


def _sigmas(sigma: Any) -> Any:
    return gtsam.noiseModel.Diagonal.Sigmas(np.asarray(sigma, float))


def _inertia(force_noise: float, rate_noise: float) -> Any:
    settings = gtsam.PreintegrationParams.MakeSharedU(GRAVITY_M_S2)
    settings.setAccelerometerCovariance(force_noise**2 * np.eye(3))
    settings.setGyroscopeCovariance(rate_noise**2 * np.eye(3))
    settings.setIntegrationCovariance(1e-4 * np.eye(3))  # a sweep's pose is a mean over the shaking within it
    return settings
