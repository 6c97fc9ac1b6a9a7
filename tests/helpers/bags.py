"""Bags of every kind, written by `rosbags` and `mcap` from the same messages."""

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from deltarig.offline.exports import ros_messages as ros
from deltarig.offline.exports.rosbag import TYPES, Message, new, write_bag

DATE_NS = 1_780_000_000 * 10**9
ROS1_TYPES = get_typestore(Stores.ROS1_NOETIC)
ROS1_TYPES.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage"))


def written(folder, messages, kind="mcap", compression=None):
    """Return the bag: a file for `ros1`, and else a folder."""
    if kind == "mcap":
        folder.mkdir()
        write_bag(folder, "bag", messages)
        return folder
    if kind == "ros1":
        writer = rosbag1.Writer(folder := folder.with_suffix(".bag"))
        writer.chunk_threshold = 20_000
        if compression:
            writer.set_compression(writer.CompressionFormat[compression])
    else:
        writer = rosbag2.Writer(folder)
        if compression:
            writer.set_compression(writer.CompressionMode[compression], writer.CompressionFormat.ZSTD)
    connections = {}
    with writer:
        for time_ns, topic, body in messages:
            name, types = body.__msgtype__, ROS1_TYPES if kind == "ros1" else TYPES
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, name, typestore=types)
            data = TYPES.serialize_cdr(body, name)
            writer.write(connections[topic], time_ns, bytes(TYPES.cdr_to_ros1(data, name) if kind == "ros1" else data))
    return folder


def imu(logged_ns, header_ns=None, topic="/imu", acceleration=(0, 0, 9.8), frame="imu_link"):
    row = dict(zip(("ax", "ay", "az", "gx", "gy", "gz"), (*acceleration, 0.1, 0.2, 0.3), strict=True))
    return Message(logged_ns, topic, ros.imu(ros.header(logged_ns if header_ns is None else header_ns, frame), row))


def turn_of_points(**fields):
    """Four beams that go once around, clockwise from the left, in 500 firings."""
    azimuth_rad = np.repeat(np.linspace(0.5 * np.pi, -1.5 * np.pi, 500, endpoint=False), 4)
    columns = {"x": 9 * np.cos(azimuth_rad), "y": 9 * np.sin(azimuth_rad), "z": np.tile([-2.0, -1, 0, 1], 500)}
    columns = {name: values.astype("f4") for name, values in columns.items()} | fields
    return np.asarray(np.rec.fromarrays(list(columns.values()), names=list(columns)))


def cloud(logged_ns, points, header_ns=None, topic="/points", frame="laser"):
    head = ros.header(logged_ns if header_ns is None else header_ns, frame)
    return Message(logged_ns, topic, ros.point_cloud(head, points, dense=True))


def image(time_ns, pixels, encoding, topic="/cam/image_raw", frame="cam_optical", padding=0):
    height, width = pixels.shape[:2]
    rows = np.pad(pixels.reshape(height, -1).view(np.uint8), ((0, 0), (0, padding)))
    is_big = int(pixels.dtype.byteorder == ">")
    head = ros.header(time_ns, frame)
    return Message(
        time_ns, topic, new("sensor_msgs/Image", head, height, width, encoding, is_big, rows.shape[1], rows.ravel())
    )


def links(time_ns, topic="/tf_static", **children):
    """Each child is given as its parent, and `parent_from_child`."""
    stamped = [
        ros.transform(ros.header(time_ns, parent), child, *ros.links(pose[None]))
        for child, (parent, pose) in children.items()
    ]
    return Message(time_ns, topic, new("tf2_msgs/TFMessage", stamped))
