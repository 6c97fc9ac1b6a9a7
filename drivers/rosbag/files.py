"""The three kinds of file that hold a bag's messages: ROS 1's own, MCAP and SQLite.

Each is read from its start and needs no index, since a recorder that was killed wrote none, and the readers of
`rosbags` and `mcap` refuse such a file. A file is a series of blocks, and a block can be read again by its place.
"""

import bz2
import io
import sqlite3
import struct
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import lz4.frame
import zstandard
from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from rosbags.rosbag1.reader import Header, ReaderError, RecordType
from zlib_ng.zlib_ng import crc32

from deltarig.core import limits
from deltarig.core.errors import InputError

FEWEST_ZEROS = 512  # fewer may be the end of a message
DAMAGE = (ReaderError, McapError, struct.error, ValueError, OSError, RuntimeError, zstandard.ZstdError)


class Channel(NamedTuple):
    topic: str
    type: str  # as ROS 1 spells it: sensor_msgs/Imu
    encoding: str  # ros1 or cdr, if ROS wrote it


class Entry(NamedTuple):
    channel: int
    logged_ns: int
    block: int
    start: int  # within the block
    data: memoryview


class BagFile(ABC):
    magic: bytes

    def __init__(self, path: Path) -> None:
        self.path, self.size = path, _written_bytes(path)
        self.channels: dict[int, Channel] = {}  # these three are known once the entries have been read
        self.is_whole = False
        self.damaged_blocks = 0

    @abstractmethod
    def entries(self) -> Iterator[Entry]:
        """Yield each sound message, in the file's order."""

    @abstractmethod
    def block(self, place: int) -> bytes:
        """Read what an entry's `start` counts in."""

    def _read(self, place: int, size: int) -> bytes:
        if min(size, self.size - place) > limits.SEGMENT_BYTES:
            raise self._too_large()
        with self.path.open("rb") as file:
            file.seek(place)
            return file.read(max(min(size, self.size - place), 0))

    def _expand(self, data: bytes, compression: str, size: int) -> bytes:
        """Decompress a chunk of a stated size, or as much as there is of one that was cut."""
        if compression in ("", "none"):
            return data
        if size > limits.SEGMENT_BYTES:
            raise self._too_large()
        if compression == "zstd":
            return zstandard.ZstdDecompressor().stream_reader(data).read(size)
        if compression not in ("lz4", "bz2"):
            raise InputError(f"{self.path}: is compressed as {compression!r}; lz4, bz2 and zstd can be read")
        decompressor = lz4.frame.LZ4FrameDecompressor() if compression == "lz4" else bz2.BZ2Decompressor()
        return bytes(decompressor.decompress(data, size))

    def _too_large(self) -> InputError:
        return InputError(f"{self.path}: a chunk of a bag may have {limits.SEGMENT_BYTES // limits.MB} MB at most")


class Ros1File(BagFile):
    magic = b"#ROSBAG V2.0\n"
    HEADER_BYTES = 4096  # at most, outside a chunk
    UNFINISHED_BYTES = 100 * limits.MB  # of the chunk that a killed recorder left without a size

    def entries(self) -> Iterator[Entry]:
        place, unlisted_chunks = len(self.magic), -1
        with suppress(*DAMAGE):
            while place < self.size:
                header, start, end = self._record(place)
                kind = header.get_uint8("op")
                if kind == RecordType.BAGHEADER:
                    if header.get("encryptor"):
                        raise InputError(f"{self.path}: is encrypted; decrypt it with `rosbag decrypt`")
                    unlisted_chunks = header.get_uint32("chunk_count") if header.get_uint64("index_pos") else -1
                elif kind == RecordType.CHUNK:
                    try:
                        yield from self._chunk_entries(place)
                    except DAMAGE:
                        self.damaged_blocks += end < self.size
                elif kind == RecordType.CONNECTION:
                    self._connect(header, self._read(start, end - start))
                elif kind == RecordType.CHUNK_INFO:
                    unlisted_chunks -= 1
                place = end
        self.is_whole = place == self.size and not unlisted_chunks

    def block(self, place: int) -> bytes:
        header, start, end = self._record(place)
        size = header.get_uint32("size") or self.UNFINISHED_BYTES
        return self._expand(self._read(start, end - start), header.get_string("compression"), size)

    def _record(self, place: int) -> tuple[Header, int, int]:
        header, start, size = _ros1_record(io.BytesIO(self._read(place, self.HEADER_BYTES)))
        if not size and header.get_uint8("op") == RecordType.CHUNK:
            size = self.UNFINISHED_BYTES
        return header, place + start, place + start + size

    def _chunk_entries(self, place: int) -> Iterator[Entry]:
        chunk = self.block(place)
        stream = io.BytesIO(chunk)
        while stream.tell() < len(chunk):
            header, start, size = _ros1_record(stream)
            data = _whole(chunk, start, size)
            if header.get_uint8("op") == RecordType.CONNECTION:
                self._connect(header, bytes(data))
            else:
                yield Entry(header.get_uint32("conn"), header.get_time("time"), place, start, data)
            stream.seek(start + size)

    def _connect(self, header: Header, data: bytes) -> None:
        about = Header.read(io.BytesIO(struct.pack("<I", len(data)) + data))
        self.channels[header.get_uint32("conn")] = Channel(header.get_string("topic"), about.get_string("type"), "ros1")


class McapFile(BagFile):
    magic = b"\x89MCAP0\r\n"
    RECORD = struct.Struct("<BQ")  # opcode and size
    MESSAGE = struct.Struct("<H4xQ8x")  # channel and log time
    CHUNK = struct.Struct("<16xQII")  # size when expanded, checksum, and size of the compression's name
    CONTENT = (Opcode.CHUNK, Opcode.SCHEMA, Opcode.CHANNEL, Opcode.MESSAGE)

    def entries(self) -> Iterator[Entry]:
        place, schemas = len(self.magic), {0: ""}
        with suppress(*DAMAGE):
            while not self.is_whole:
                opcode, size = self.RECORD.unpack(self._read(place, self.RECORD.size))
                if not opcode:
                    break
                end = place + self.RECORD.size + size
                if opcode in self.CONTENT:
                    try:
                        yield from self._block_entries(place, schemas)
                    except DAMAGE:
                        self.damaged_blocks += end < self.size
                place, self.is_whole = min(end, self.size), opcode == Opcode.FOOTER

    def block(self, place: int) -> bytes:
        """Read the records in a chunk, or a record that stands alone."""
        opcode, size = self.RECORD.unpack(self._read(place, self.RECORD.size))
        if opcode != Opcode.CHUNK:
            return self._read(place, self.RECORD.size + size)
        name_at, end = place + self.RECORD.size + self.CHUNK.size, place + self.RECORD.size + size
        expanded_size, checksum, name_size = self.CHUNK.unpack(self._read(place + self.RECORD.size, self.CHUNK.size))
        data_at = name_at + name_size + 8  # after the data's own size
        if data_at > min(end, self.size):
            raise ValueError("a chunk has no data")
        chunk = self._expand(self._read(data_at, end - data_at), self._read(name_at, name_size).decode(), expanded_size)
        if checksum and end <= self.size and crc32(chunk) != checksum:
            raise ValueError("a chunk does not match its checksum")
        return chunk

    def _block_entries(self, place: int, schemas: dict[int, str]) -> Iterator[Entry]:
        block, end = self.block(place), 0
        while end < len(block):
            opcode, size = self.RECORD.unpack_from(block, end)
            start = end + self.RECORD.size
            body, end = _whole(block, start, size), start + size
            if opcode == Opcode.MESSAGE:
                channel_id, logged_ns = self.MESSAGE.unpack_from(body)
                yield Entry(channel_id, logged_ns, place, start + self.MESSAGE.size, body[self.MESSAGE.size :])
            elif opcode == Opcode.SCHEMA:
                schema = records.Schema.read(ReadDataStream(io.BytesIO(body)))
                schemas[schema.id] = schema.name
            elif opcode == Opcode.CHANNEL:
                channel = records.Channel.read(ReadDataStream(io.BytesIO(body)))
                type_name = schemas.get(channel.schema_id, "").replace("/msg/", "/")
                self.channels[channel.id] = Channel(channel.topic, type_name, channel.message_encoding)


class SqliteFile(BagFile):
    magic = b"SQLite format 3\0"
    PAGES = struct.Struct(">16xH10xI")  # their size and number

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        has_journal = Path(f"{path}-wal").exists()  # which holds the last messages of a recorder that was killed
        self._database = sqlite3.connect(
            f"{path.resolve().as_uri()}?{'mode=ro' if has_journal else 'immutable=1'}", uri=True
        )
        self._database.execute("PRAGMA writable_schema = ON")  # or a file that was cut does not open at all

    def entries(self) -> Iterator[Entry]:
        try:
            topics = self._database.execute("SELECT id, name, type, serialization_format FROM topics").fetchall()
        except sqlite3.Error as error:
            raise InputError(f"{self.path}: a database, but not a ROS 2 bag that can be read: {error}") from None
        self.channels = {row[0]: Channel(str(row[1]), str(row[2]).replace("/msg/", "/"), row[3]) for row in topics}
        page_bytes, pages = self.PAGES.unpack(self._read(0, self.PAGES.size).ljust(self.PAGES.size))
        # SQLite fills a page that was cut with zeros, so a message counts only once a page of others has followed it.
        held: list[Entry] = []
        with suppress(sqlite3.DatabaseError, TypeError):
            for row, channel, logged_ns, data in self._database.execute(
                "SELECT id, topic_id, timestamp, data FROM messages ORDER BY id"
            ):
                held.append(Entry(channel, int(logged_ns), row, 0, memoryview(data)))
                while sum(len(each.data) for each in held[1:]) >= page_bytes and len(held) > 1:
                    yield held.pop(0)
            self.is_whole = self.path.stat().st_size >= page_bytes * pages
        if self.is_whole:
            yield from held

    def block(self, place: int) -> bytes:
        try:
            return bytes(self._database.execute("SELECT data FROM messages WHERE id = ?", [place]).fetchone()[0])
        except (sqlite3.DatabaseError, TypeError):
            raise ValueError("the database is damaged there") from None


def _written_bytes(path: Path) -> int:
    """Measure a file without the run of zeros that a power cut or an unfinished download leaves at its end."""
    end = size = path.stat().st_size
    with path.open("rb") as file:
        while end:
            start = file.seek(max(end - limits.MB, 0))
            end = start + len(file.read(end - start).rstrip(b"\0"))
            if end > start:
                break
    return end if size - end >= FEWEST_ZEROS else size


def _ros1_record(stream: io.BytesIO) -> tuple[Header, int, int]:
    """Read a record's header, and tell where its data starts and how much there is."""
    header = Header.read(stream)
    (size,) = struct.unpack("<I", stream.read(4))
    return header, stream.tell(), size


def _whole(block: bytes, start: int, size: int) -> memoryview:
    if start + size > len(block):
        raise ValueError("a record ends beyond its chunk")
    return memoryview(block)[start : start + size]
