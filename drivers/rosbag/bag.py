"""A bag, as a file or a folder of them: its topics, and their messages in any order."""

import re
import struct
import tempfile
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import zstandard
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from deltarig.core import limits
from deltarig.core.clock import SECOND_NS
from deltarig.core.errors import InputError
from deltarig.drivers.rosbag.files import BagFile, Channel, McapFile, Ros1File, SqliteFile

SUFFIXES = (".bag", ".active", ".mcap", ".db3", ".zstd")
METADATA = "metadata.yaml"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
CACHE_BYTES, CACHE_BLOCKS = 100 * limits.MB, 32
ROW = np.dtype([(name, np.int64) for name in ("logged_ns", "header_ns", "file", "block", "start", "size")])

CLOUD, IMAGE, COMPRESSED_IMAGE = "sensor_msgs/PointCloud2", "sensor_msgs/Image", "sensor_msgs/CompressedImage"
CAMERA_INFO, IMU, FIX, TEXT = "sensor_msgs/CameraInfo", "sensor_msgs/Imu", "sensor_msgs/NavSatFix", "std_msgs/String"
TRANSFORMS, PACKET = "tf2_msgs/TFMessage", "ouster_ros/PacketMsg"
SAME_TYPES = {"tf/tfMessage": TRANSFORMS, "ouster_sensor_msgs/PacketMsg": PACKET, "ouster_msgs/PacketMsg": PACKET}


@dataclass(frozen=True, eq=False)
class Topic:
    """Its messages are numbered in the order in which they were logged."""

    name: str
    type: str
    encoding: str
    rows: np.ndarray  # of `ROW`; `header_ns` means something only for a type that has a header
    read_block: Callable[[int, int], bytes]

    def __len__(self) -> int:
        return len(self.rows)

    def message(self, number: int) -> Any:
        """Decode a message, or raise ValueError."""
        *_, file, block, start, size = self.rows[number].item()
        types, name = _types(self.encoding), self.type.replace("/", "/msg/")
        decode = types.deserialize_ros1 if self.encoding == "ros1" else types.deserialize_cdr
        try:
            return decode(_plain(memoryview(self.read_block(file, block))[start : start + size], self.encoding), name)
        except (SerdeError, struct.error, AssertionError, IndexError, OverflowError) as error:
            raise ValueError(f"it is not a whole {self.type}") from error

    def sample(self, count: int) -> Iterator[Any]:
        """Yield about so many sound messages, spread from the first to the last."""
        for number in np.unique(np.linspace(0, len(self) - 1, count).astype(int)):
            with suppress(ValueError):
                yield self.message(number)


class Bag:
    """Reads its files once from end to end, to learn where each message is."""

    def __init__(self, path: Path) -> None:
        self.path = path.parent if path.name == METADATA else path
        self.notes: list[str] = []
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        try:
            files = [self._open(each) for each in _paths(self.path)]
            found = self._index(files)
        except OSError as error:
            raise InputError(f"{error.filename or path}: cannot be read: {error.strerror}") from error
        if not found:
            cause = "holds no ROS messages" if all(file.is_whole for file in files) else "ends before its first message"
            raise InputError(f"{path}: {cause}")
        largest_bytes = max(int((rows["start"] + rows["size"]).max()) for rows in found.values())
        cached = lru_cache(min(CACHE_BYTES // (largest_bytes + 1) + 1, CACHE_BLOCKS))
        read_block = cached(lambda file, place: files[file].block(place))
        self.topics = [Topic(*channel, rows, read_block) for channel, rows in sorted(found.items())]
        self._check_metadata(files)

    def of_type(self, *types: str) -> list[Topic]:
        return [topic for topic in self.topics if topic.type in types]

    def _open(self, path: Path) -> BagFile:
        if not path.is_file():
            raise InputError(f"{path}: {'not a plain file' if path.exists() else 'no such file or folder'}")
        with path.open("rb") as file:
            start = file.read(16)
            if start.startswith(ZSTD_MAGIC) and path.suffix == ".zstd":
                file.seek(0)
                self._scratch = self._scratch or tempfile.TemporaryDirectory(prefix="deltarig-bag-")
                with (expanded := Path(self._scratch.name, path.stem)).open("wb") as out:
                    try:
                        zstandard.ZstdDecompressor().copy_stream(file, out)
                    except zstandard.ZstdError:
                        self.notes.append(f"{path.name} is damaged, and is read up to there")
                return self._open(expanded)
        for kind in (Ros1File, McapFile, SqliteFile):
            if start.startswith(kind.magic):
                return kind(path)
        cause = "not a bag: it is neither ROS 1's format 2.0, nor MCAP, nor SQLite" if start else "is empty"
        raise InputError(f"{path}: {cause}")

    def _index(self, files: list[BagFile]) -> dict[Channel, np.ndarray]:
        found: dict[Channel, list[np.ndarray]] = defaultdict(list)
        for number, file in enumerate(files):
            columns: dict[int, array[int]] = defaultdict(lambda: array("q"))
            for channel_id, logged_ns, block, start, data in file.entries():
                header_ns = _header_ns(data, file.channels.get(channel_id))
                columns[channel_id].extend((logged_ns % 2**63, header_ns, number, block, start, len(data)))
            for channel_id, (topic, type_name, encoding) in file.channels.items():
                if channel_id in columns and encoding in ("ros1", "cdr"):
                    channel = Channel("/" + topic.lstrip("/"), SAME_TYPES.get(type_name, type_name), encoding)
                    found[channel].append(np.frombuffer(columns[channel_id], ROW))
            if file.damaged_blocks:
                self.notes.append(f"{file.path.name}: left out {file.damaged_blocks} damaged chunks of messages")
            if not file.is_whole:
                count = sum(len(np.frombuffer(each, ROW)) for each in columns.values())
                self.notes.append(f"{file.path.name} was cut short or is damaged: it has {count} sound messages")
        joined = {channel: np.concatenate(parts) for channel, parts in found.items()}
        return {channel: rows[rows["logged_ns"].argsort(kind="stable")] for channel, rows in joined.items()}

    def _check_metadata(self, files: list[BagFile]) -> None:
        """Note what a ROS 2 bag's metadata says of missing messages. Nothing else is needed of it."""
        metadata = (self.path if self.path.is_dir() else self.path.parent) / METADATA
        if not metadata.is_file():
            if any(isinstance(file, SqliteFile) for file in files):
                self.notes.append(f"{self.path.name} has no {METADATA}, so its recording may have been cut short")
        elif self.path.is_dir():
            text = limits.read_file(metadata, limits.TABLE_BYTES, "a bag's metadata")
            counted = max(map(int, re.findall(rb'message_count"?: (\d{1,18})', text)), default=0)
            if (held := sum(map(len, self.topics))) < counted:
                self.notes.append(f"{self.path.name} holds {held} of the {counted} messages that its {METADATA} counts")


def _paths(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if files := sorted(each for each in path.glob("[!.]*") if each.suffix.lower() in SUFFIXES and each.is_file()):
        return files
    below = " or ".join(str(each.parent) for each in sorted(path.glob(f"*/{METADATA}")))
    raise InputError(f"{path}: holds no .bag, .mcap or .db3 files" + (f"; name {below}" if below else ""))


def _plain(data: memoryview, encoding: str) -> memoryview:
    """Expand a message that ROS 2 compressed by itself. CDR never begins as zstd does."""
    if encoding != "cdr" or data[:4] != ZSTD_MAGIC:
        return data
    try:
        size = min(zstandard.frame_content_size(data) % 2**64, limits.MESSAGE_BYTES)  # -1 if it is not stated
        return memoryview(zstandard.ZstdDecompressor().stream_reader(data).read(size))
    except zstandard.ZstdError:
        return memoryview(b"")


def _header_ns(data: memoryview, channel: Channel | None) -> int:
    """Read a header's stamp. Before it come four bytes: ROS 1's count, or CDR's byte order."""
    encoding = channel.encoding if channel else ""
    if len(data := _plain(data, encoding)) < 12:
        return 0
    seconds, nanoseconds = struct.unpack_from(">II" if encoding == "cdr" and not data[1] else "<II", data, 4)
    return int(seconds * SECOND_NS + nanoseconds)


@cache
def _types(encoding: str) -> Any:
    types = get_typestore(Stores.ROS1_NOETIC if encoding == "ros1" else Stores.ROS2_HUMBLE)
    for name, fields in {PACKET: "uint8[] buf", TRANSFORMS: "geometry_msgs/TransformStamped[] transforms"}.items():
        types.register(get_types_from_msg(fields, name.replace("/", "/msg/")))
    return types
