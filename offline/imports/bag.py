"""Open a ROS 1 or ROS 2 bag: its lidars, cameras, IMUs and receivers, with their mounts and lenses."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from deltarig.core.errors import InputError
from deltarig.core.settings import Mount
from deltarig.core.source import Source
from deltarig.drivers.files import Playback, believable
from deltarig.drivers.ouster.checks import wrong_size
from deltarig.drivers.ouster.host import load_sensor
from deltarig.drivers.ouster.packets import Sensor
from deltarig.drivers.radar.bags import play_radar
from deltarig.drivers.rosbag.bag import CAMERA_INFO, CLOUD, PACKET, TEXT, TRANSFORMS, Bag, Topic
from deltarig.drivers.rosbag.images import Optics, optics_of
from deltarig.drivers.rosbag.times import Series, series_of
from deltarig.offline.geometry import matrix, mount_of, moved, transform
from deltarig.offline.imports import bag_sensors as play
from deltarig.offline.imports.bag_frames import mounts_of
from deltarig.offline.imports.bag_topics import TRIES, Candidate, choose

RECTIFIED = re.compile(r"rect(?!ly)|^/kitti/")  # kitti2bag calls its rectified pictures image_raw
Play = Callable[[Source, int], Iterator[int]]


def open_bag(path: Path, topics: str | None = None, metadata: Path | None = None) -> dict[str, Playback]:
    """Open a bag's sensors, by name. `topics` chooses some, with commas between; `metadata` is an Ouster's."""
    bag = Bag(path)
    sensors, left_out = choose(bag, ["/" + name.lstrip("/") for name in re.findall(r"[^\s,;]+", topics or "")])
    if metadata and sum(each.topic.type == PACKET for each in sensors.values()) > 1:
        raise InputError(
            f"{path}: has the packets of several Ousters, and --metadata describes one; choose with --topics"
        )
    notes, optics = list(bag.notes), {}
    for name in (name for name, each in sensors.items() if each.role == "camera"):
        try:
            optics[name] = _optics(bag, sensors[name])
        except ValueError as error:
            notes.append(f"the lens of {sensors[name].topic.name} is not known: {error}")
    depth_cameras = _depth_cameras(sensors, optics)
    for name in [name for name, each in sensors.items() if each.role == "depth" and name not in depth_cameras]:
        left_out[sensors.pop(name).topic] = "it is not the depth of an imported camera, in its frame and size"
    if not sensors:
        raise InputError(f"{path}: depth images cannot be imported without the camera that they belong to")

    imu_packets = {each.topic: _sibling(bag, each.topic, "imu_packets", PACKET) for each in sensors.values()}
    taken = [*imu_packets, *(imu for topic, imu in imu_packets.items() if imu and topic.type == PACKET)]
    clouds = (each for each in sensors.values() if (each.role, each.topic.type) == ("lidar", CLOUD))
    lasting_ns = {each.topic: play.lasting_ns(each.example) for each in clouds}
    series = series_of(bag, taken, lasting_ns)
    mounts, mount_notes = mounts_of(bag, sensors)
    mounts |= _right_eye_mounts(sensors, mounts, optics)
    series[taken[0]].notes.extend(notes + mount_notes + _left_out(bag, taken, left_out))

    def player(name: str, sensor: Candidate, own: Series) -> Play:
        if sensor.topic.type == PACKET:
            samples = imu_packets[sensor.topic]
            return partial(
                play.play_ouster, own, series[samples] if samples else None, _ouster(bag, sensor.topic, metadata)
            )
        players: dict[str, Play] = {
            "lidar": partial(play.play_clouds, own, sensor.example),
            "radar": partial(play_radar, bag, own, name),
            "camera": partial(play.play_pictures, own, optics.get(name)),
            "depth": partial(play.play_depths, own, depth_cameras.get(name, "")),
            "imu": partial(play.play_motion, own),
            "gnss": partial(play.play_fixes, own),
        }
        return players[sensor.role]

    start_ns, playbacks = min(each.first_ns for each in series.values()), {}
    for name, sensor in sensors.items():
        own, lens = series[sensor.topic], optics[name].lens if name in optics else None
        utc_ns = own.first_ns if believable(start_ns) else None
        playbacks[name] = Playback(utc_ns, player(name, sensor, own), mounts.get(name), lens, own.first_ns - start_ns)
    return playbacks


def _sibling(bag: Bag, topic: Topic, name: str, type_name: str) -> Topic | None:
    """Find the topic of this name in the same namespace."""
    space = topic.name.removesuffix("/compressed").rpartition("/")[0]
    return next((each for each in bag.of_type(type_name) if each.name == f"{space}/{name}"), None)


def _ouster(bag: Bag, packets: Topic, metadata: Path | None) -> Sensor:
    told = _sibling(bag, packets, "metadata", TEXT)
    text = next((message.data for message in told.sample(TRIES)), "") if told else ""
    if not metadata and not text:
        raise InputError(f"{bag.path}: has no metadata for {packets.name}; give the sensor's JSON with --metadata")
    try:
        sensor = load_sensor(metadata) if metadata else Sensor(text)
        sizes = [len(packet.buf) for packet in packets.sample(TRIES)]
        if not {sensor.lidar_packet_size, sensor.lidar_packet_size + 1} & set(sizes):
            raise InputError(wrong_size("lidar", max(sizes, default=0), sensor.lidar_packet_size))
    except InputError as error:
        raise InputError(f"{bag.path}: {error}") from error
    return sensor


def _optics(bag: Bag, camera: Candidate) -> Optics:
    topic = _sibling(bag, camera.topic, "camera_info", CAMERA_INFO)
    in_frame = (each for each in bag.of_type(CAMERA_INFO) for info in each.sample(1) if _frame(info) == camera.frame)
    topic = topic or (next(in_frame, None) if camera.frame else None)
    if not topic or (info := next(topic.sample(TRIES), None)) is None:
        raise ValueError("it has no camera info")
    try:
        return optics_of(info, camera.shape, bool(RECTIFIED.search(camera.topic.name)))
    except ValueError as error:
        raise ValueError(f"{topic.name} does not fit, as {error}") from None


def _frame(message: Any) -> str:
    return str(message.header.frame_id).lstrip("/")


def _depth_cameras(sensors: Mapping[str, Candidate], optics: Mapping[str, Optics]) -> dict[str, str]:
    """Give each camera the first topic of depths that shares its pixels. Returns the cameras by those topics' names."""
    cameras = {}
    for name, camera in sensors.items():
        if camera.role == "camera" and not (name in optics and optics[name].straighten):
            wanted = "depth", camera.frame, camera.shape
            fitting = (key for key, each in sensors.items() if (each.role, each.frame, each.shape) == wanted)
            if depth := next((key for key in fitting if key not in cameras), None):
                cameras[depth] = name
    return cameras


def _right_eye_mounts(
    sensors: Mapping[str, Candidate], mounts: Mapping[str, Mount], optics: Mapping[str, Optics]
) -> dict[str, Mount]:
    """ROS lets both eyes name the left one's frame. The right one's camera info then tells how far apart they are."""
    moved_mounts = {}
    for name, mount in mounts.items():
        left = sensors.get(name.removesuffix("_right"))
        if name.endswith("_right") and name in optics and left and left.frame == sensors[name].frame:
            pose = matrix(mount)
            moved_mounts[name] = mount_of(transform(pose[:3, :3], moved(pose, np.array([0, -optics[name].right_m, 0]))))
    return moved_mounts


def _left_out(bag: Bag, taken: list[Topic], causes: Mapping[Topic, str]) -> list[str]:
    described = bag.of_type(CAMERA_INFO, TRANSFORMS) + [each for each in bag.of_type(TEXT) if "metadata" in each.name]
    others = [topic for topic in bag.topics if topic not in taken and topic not in described]
    listing = ", ".join(f"{topic.name} ({causes.get(topic, topic.type)})" for topic in others)
    return [f"the bag also has topics that are not imported: {listing}"] if others else []
