"""Choose the topics of a bag that become a ride's sensors, and name those."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from deltarig.core.errors import InputError
from deltarig.drivers.rosbag import images
from deltarig.drivers.rosbag.bag import CLOUD, COMPRESSED_IMAGE, FIX, IMAGE, IMU, PACKET, Bag, Topic
from deltarig.drivers.rosbag.clouds import columns_of

SENSOR_TYPES = CLOUD, PACKET, IMAGE, COMPRESSED_IMAGE, IMU, FIX
WORLD_FRAMES = "map", "odom", "world", "earth", "camera_init"
LIDAR_IMAGE = re.compile(r"/(range|signal|reflec|nearir|intensity|ambient)_image")  # of Ouster's driver
EXPORTED = re.compile(r"/([a-z]\w*)/(points|data|fix|left/image/compressed)")  # as our own export names topics
TRIES = 20  # messages to look at for one that tells what a topic holds


class Candidate(NamedTuple):
    """A topic that can be imported."""

    topic: Topic
    role: str  # the usual name of its sensor, or `depth`
    frame: str = ""
    example: Any = None  # one of its messages
    shape: tuple[int, ...] = ()  # of its images


def choose(bag: Bag, wanted: Sequence[str]) -> tuple[dict[str, Candidate], dict[Topic, str]]:
    """Return the sensors by name, and why each topic that looks like a sensor's cannot be one.

    With nothing `wanted` that is all of them, unless several could be the same sensor.
    """
    candidates, unusable = {}, {}
    for topic in bag.of_type(*SENSOR_TYPES):
        try:
            if topic.type != PACKET or "lidar_packets" in topic.name:
                candidates[topic.name] = _candidate(topic)
        except ValueError as error:
            unusable[topic] = str(error)
    listing = ", ".join(f"{name} ({each.role}, {len(each.topic)} messages)" for name, each in candidates.items())
    for name in (name for name in wanted if name not in candidates):
        cause = next((f"{name} cannot be imported: {why}" for topic, why in unusable.items() if topic.name == name), "")
        if candidates:
            raise InputError(f"{bag.path}: {cause or f'has no sensor in {name}'}; choose with --topics from {listing}")
    if not candidates:
        held = ", ".join(f"{topic.name} ({unusable.get(topic, topic.type)})" for topic in bag.topics)
        raise InputError(f"{bag.path}: has no clouds, Ouster packets, images, Imu or NavSatFix to import, but {held}")
    by_role = defaultdict(list)
    for name in dict.fromkeys(wanted or candidates):
        by_role[candidates[name].role].append(candidates[name])
    sensors = {}
    for role, found in by_role.items():
        right_eyes = _right_eyes(found) if role == "camera" else {}
        found = [each for each in found if each.topic not in right_eyes.values()]
        names = _exported_names(role, found)
        if not names and len(found) > 1 and not wanted and role != "depth":
            raise InputError(
                f"{bag.path}: has several {role} topics; name all that you want with --topics, from {listing}"
            )
        for name, each in zip(names or [role, *(f"{role}{n}" for n in range(2, len(found) + 1))], found, strict=True):
            sensors[name] = each
            if each.topic in right_eyes:
                sensors[f"{name}_right"] = candidates[right_eyes[each.topic].name]
    return sensors, unusable


def _candidate(topic: Topic) -> Candidate:
    """Look at a topic's messages until one is sound and not empty. Raises ValueError if it cannot be a sensor's."""
    if topic.type == PACKET:
        return Candidate(topic, "lidar", "os_sensor")
    if LIDAR_IMAGE.search(topic.name):
        raise ValueError("it shows a lidar's scans")
    fault = ValueError("its messages are damaged")
    for example in topic.sample(TRIES):
        frame = example.header.frame_id.lstrip("/")
        try:
            role, shape = _role(topic, example)
        except ValueError as error:
            fault = error
            continue
        if topic.type == CLOUD and frame in WORLD_FRAMES:
            raise ValueError(f"its points are in the frame {frame}, and not in a sensor's")
        return Candidate(topic, role, frame, example, shape)
    raise fault


def _role(topic: Topic, example: Any) -> tuple[str, tuple[int, ...]]:
    if topic.type in (IMU, FIX):
        return "imu" if topic.type == IMU else "gnss", ()
    if topic.type != CLOUD:
        if images.encoding_of(example) in images.DEPTHS:
            return "depth", images.depth_mm_of(example).shape
        return "camera", images.picture_of(example).shape[:2]
    columns, role = dict(columns_of(example)), "radar" if "radar" in topic.name.lower() else "lidar"
    if not set("xy" if role == "radar" else "xyz") <= set(columns) or not len(columns["x"]):
        raise ValueError("it has no points with x, y and z")
    return role, ()


def _right_eyes(cameras: list[Candidate]) -> dict[Topic, Topic]:
    """Pair each left eye's topic with the one that has `right` in the same place."""
    topics = {each.topic.name: each.topic for each in cameras}
    rights = {topic: name.replace("left", "right") for name, topic in topics.items() if "left" in name}
    return {topic: topics[name] for topic, name in rights.items() if name in topics}


def _exported_names(role: str, found: list[Candidate]) -> list[str]:
    """Return the sensors' own names, if each has the topic and the frame that `export` would give it."""
    names = []
    for each in found:
        match = EXPORTED.fullmatch(each.topic.name)
        if not match or each.frame not in (match[1], f"{match[1]}_left_optical"):
            return []
        names.append(match[1])
    return names if role in names and len(set(names)) == len(names) else []
