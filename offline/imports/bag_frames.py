"""Sensors' mounts, from the transforms of a bag that never change."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from deltarig.core.settings import Mount
from deltarig.drivers.rosbag.bag import TRANSFORMS, Bag
from deltarig.offline.calibration.store import USUAL_HEIGHT_M
from deltarig.offline.geometry import CAMERA_FROM_OPTICAL, mount_of, transform
from deltarig.offline.imports.bag_topics import WORLD_FRAMES, Candidate

BODY_FRAMES = "base_footprint", "base_link"  # the first is on the ground
MESSAGES = 1000  # of each topic, to look at
Links = dict[str, tuple[str, np.ndarray]]  # by frame: its parent, and `parent_from_frame`


def mounts_of(bag: Bag, sensors: Mapping[str, Candidate]) -> tuple[dict[str, Mount], list[str]]:
    """Find the mount of each sensor that is linked to the body, and say what had to be assumed."""
    links = _fixed_links(bag)
    placed = {name: _from_root(links, each.frame) for name, each in sensors.items() if each.role != "depth"}
    roots = [root for name, (root, _) in placed.items() if root != sensors[name].frame or root in BODY_FRAMES]
    if not roots:
        return {}, []
    frames = [*links, *(parent for parent, _ in links.values()), *roots]
    bodies = (frame for ending in BODY_FRAMES for frame in frames if frame.rpartition("/")[2] == ending)
    body = next((frame for frame in bodies if _from_root(links, frame)[0] in roots), None)
    root, root_from_body = _from_root(links, body or roots[0])
    poses = {name: np.linalg.inv(root_from_body) @ pose for name, (top, pose) in placed.items() if top == root}
    notes = []
    if not body:
        if len(poses) < 2 and "optical" not in root and not any(sensors[name].role == "lidar" for name in poses):
            return {}, []
        if "optical" in root:
            poses = {name: CAMERA_FROM_OPTICAL @ pose for name, pose in poses.items()}
        anchor = min(poses, key=lambda name: -USUAL_HEIGHT_M.get(sensors[name].role, 0))
        height_m = USUAL_HEIGHT_M.get(sensors[anchor].role, 0)
        lift = transform(np.eye(3), (0, 0, height_m) - poses[anchor][:3, 3])
        poses = {name: lift @ pose for name, pose in poses.items()}
        assumed = f"{root} is taken to be level and face forward, with the {anchor} {height_m:g} m above the ground"
        notes.append(f"the bag has no base_link: {assumed}")
    mounts = {}
    for name, pose in poses.items():
        sensor = sensors[name]
        looks_up = pose[2, 2] > 0.9 and "optical" not in sensor.frame  # then its driver named the camera's own frame
        mount = mount_of(pose @ CAMERA_FROM_OPTICAL.T if sensor.role == "camera" and not looks_up else pose)
        is_default = mount == Mount(xyz_m=(0, 0, USUAL_HEIGHT_M.get(sensor.role, 0)))
        if not is_default:  # which is what our export says of a mount that is not known
            mounts[name] = mount
    return mounts, notes


def _fixed_links(bag: Bag) -> Links:
    """Take the links of /tf_static, and those of /tf that stay the same, as older publishers send them there."""
    links: Links = {}
    for topic in sorted(bag.of_type(TRANSFORMS), key=lambda topic: topic.name.endswith("static")):
        for frame, seen in _links_seen(topic.sample(MESSAGES)).items():
            parent, *values = seen[-1]
            is_fixed = topic.name.endswith("static") or (len(set(seen)) == 1 and len(seen) > 1)
            if is_fixed and parent not in WORLD_FRAMES and np.isfinite(values).all() and np.any(values[3:]):
                links[frame] = parent, transform(Rotation.from_quat(values[3:]).as_matrix(), values[:3])
    return links


def _links_seen(messages: Iterable[Any]) -> dict[str, list[tuple[Any, ...]]]:
    seen = defaultdict(list)
    for link in (link for message in messages for link in message.transforms):
        at, turn = link.transform.translation, link.transform.rotation
        values = at.x, at.y, at.z, turn.x, turn.y, turn.z, turn.w
        seen[link.child_frame_id.lstrip("/")].append((link.header.frame_id.lstrip("/"), *values))
    return seen


def _from_root(links: Links, frame: str) -> tuple[str, np.ndarray]:
    """Return the root of a frame's tree, and `root_from_frame`."""
    pose, passed = np.eye(4), set()
    while frame in links and frame not in passed:
        passed.add(frame)
        frame, parent_from_frame = links[frame]
        pose = parent_from_frame @ pose
    return frame, pose
