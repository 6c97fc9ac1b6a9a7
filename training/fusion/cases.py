"""Scans with a picture and the truth, reduced to what fusion is fitted and scored on."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from deltarig.core.errors import InputError
from deltarig.core.settings import Lens, Mount
from deltarig.offline.fusion.evidence import Camera, Evidence, chances, evidence, within
from deltarig.offline.fusion.weights import CANDIDATE_SCORE
from deltarig.offline.geometry import CAMERA_FROM_OPTICAL, matrix, transform
from deltarig.perception.files import read_photo
from deltarig.perception.model import Model, load_model
from deltarig.perception.objects_detect import Found, detect, find_seeds
from deltarig.sim import camera as sim_camera
from deltarig.sim.conditions import LIDAR_M, Condition, shots
from deltarig.training.kitti import read_calibration
from deltarig.training.public_scans import SEMANTIC_KINDS, xyz_m_of

FITTING_SEEDS, TEST_SEEDS = range(300, 330), range(400, 440)
WITHIN_M, LEAST_RETURNS = 40.0, 5  # as far as the objects model looks
LEAST_HELD = 0.5
SLACK_M = 0.4  # around a box that is scored: returns lie on an object's skin, and fusion moves no box


class Case(NamedTuple):
    group: int  # cases of one street are alike, so intervals draw whole streets
    condition: Condition
    found: Found
    evidence: Evidence
    judged: np.ndarray  # of each box: whether it is wrong to have it if it holds no object
    holds: np.ndarray  # [box, object]: the share of the object's returns
    kinds: np.ndarray  # of each object
    wanted: np.ndarray  # of each object: whether it is wrong to miss it

    @property
    def truth(self) -> np.ndarray:
        """Of each box: whether it holds an object of its class."""
        return np.asarray(((self.holds >= LEAST_HELD) & (self.found.kind[:, None] == self.kinds)).any(axis=1))


class Frame(NamedTuple):
    group: int
    condition: Condition
    camera: Camera
    rgb: np.ndarray
    xyz_m: np.ndarray
    objects: list[tuple[int, np.ndarray]]  # the class of each, and the indices of its returns


def _counts(camera: Camera, xyz_m: np.ndarray) -> np.ndarray:
    return np.asarray((camera.look(xyz_m)[1] > 0) & (np.hypot(*xyz_m[:, :2].T) < WITHIN_M))


def _case_of(frame: Frame, model: Model, street: Model) -> Case:
    """Run the objects `model` and the `street` model on a frame, and match the boxes with its objects."""
    camera, xyz_m = frame.camera, frame.xyz_m
    objects = [(kind, returns) for kind, returns in frame.objects if len(returns)]
    found, owner = detect(model, find_seeds(xyz_m), CANDIDATE_SCORE), np.full(len(xyz_m), len(objects))
    for number, (_, returns) in enumerate(objects):
        owner[returns] = number
    sizes = np.array([len(returns) for _, returns in objects])
    owners = (owner[within(xyz_m, box, SLACK_M)] for box in found.box)
    held = [np.bincount(each, minlength=len(sizes) + 1)[:-1] / sizes for each in owners]
    middles_m = np.reshape([xyz_m[returns].mean(axis=0) for _, returns in objects], (-1, 3))
    holds, kinds = np.reshape(held, (len(held), len(sizes))), np.array([kind for kind, _ in objects], int)
    wanted = _counts(camera, middles_m) & (sizes >= LEAST_RETURNS)
    seen = evidence(camera, frame.rgb, chances(street, frame.rgb), xyz_m, found)
    return Case(frame.group, frame.condition, found, seen, _counts(camera, found.box[:, :3]), holds, kinds, wanted)


def cases_of(frames: Iterable[Frame], model_file: Path | None = None) -> list[Case]:
    """`model_file` takes the place of the objects model."""
    model, street = load_model("objects", model_file), load_model("street")
    return [_case_of(frame, model, street) for frame in frames]


def simulated(seeds: Iterable[int]) -> Iterator[Frame]:
    true = sim_camera.calibration(*sim_camera.STORED)
    from_lidar = np.linalg.inv(matrix(Mount(**true["mount"]))) @ matrix(Mount(xyz_m=LIDAR_M.tolist()))
    camera = Camera(from_lidar, Lens(**true["lens"]), sim_camera.STORED)
    for seed in seeds:
        for shot in shots(seed):
            objects = [(kind, within(shot.true_m, box)) for kind, box in zip(shot.kinds, shot.boxes, strict=True)]
            yield Frame(seed, shot.condition, camera, shot.rgb, shot.xyz_m, objects)


def _kitti_camera(folder: Path, rigs: list[dict[str, np.ndarray]], eye_px: tuple[int, int]) -> Camera:
    """The folders lack the lidar's mount, so it comes from the same car on the day with the most similar lens."""
    inner, shift = np.hsplit(read_calibration(folder / "calib.txt")["p2"].reshape(3, 4), [3])
    rig = min(rigs, key=lambda each: abs(each["p2"][0] - inner[0, 0]))
    optical = rig["r0_rect"].reshape(3, 3) @ rig["tr_velo_to_cam"].reshape(3, 4)
    optical[:, 3:] += np.linalg.solve(inner, shift)
    lens = Lens(fx_px=inner[0, 0], fy_px=inner[1, 1], cx_px=inner[0, 2], cy_px=inner[1, 2], baseline_m=0.54)
    return Camera(CAMERA_FROM_OPTICAL @ transform(optical[:, :3], optical[:, 3]), lens, eye_px)


def semantickitti(data: Path, folders: Iterable[str]) -> Iterator[Frame]:
    """The one photo of each folder. All were taken by day, from a car."""
    rigs = list(map(read_calibration, sorted(data.glob("lidar/kitti_boxes/*.calib.txt"))))
    for name in folders:
        photo = data / "lidar/semantickitti" / name / "000000.jpg"
        if not (rigs and photo.exists()):
            raise InputError(f"{data}: it needs lidar/semantickitti/{name} with its photo, and lidar/kitti_boxes")
        rgb = read_photo(photo)
        camera = _kitti_camera(photo.parent, rigs, (rgb.shape[1], rgb.shape[0]))
        with np.load(photo.with_suffix(".npz")) as file:
            xyz_m, label, instance = xyz_m_of(file), file["label"], file["instance"]
        objects = [
            (kind, np.flatnonzero((label == theirs) & (instance == number)))
            for kind, labels in enumerate(SEMANTIC_KINDS)
            for theirs in labels
            for number in np.unique(instance[label == theirs])
        ]
        yield Frame(int(name), Condition(night=False, rough=False, rain=False), camera, rgb, xyz_m, objects)
