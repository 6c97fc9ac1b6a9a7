"""Input past a stated limit is refused in one line, by a process that is allowed little memory and CPU time."""

import resource
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import av
import numpy as np
import pytest

from deltarig.core import limits
from deltarig.core.errors import InputError
from deltarig.core.messages_pb2 import SerialBytes
from deltarig.core.records import Stamps
from deltarig.core.source import Sink, Source
from deltarig.offline import open_ride

DATA_BYTES, CPU_S = 700 * 10**6, 20
HUGE = 20 * 10**9


def capped(*arguments, cwd):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (DATA_BYTES, DATA_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_S, CPU_S))

    command = [Path(sys.executable).with_name("deltarig"), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, preexec_fn=cap, timeout=600)


def sparse(path):
    with path.open("wb") as file:
        file.truncate(HUGE)


def png_that_claims(side):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    head = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    return lambda path: path.write_bytes(b"\x89PNG\r\n\x1a\n" + head + chunk(b"IDAT", zlib.compress(bytes(1000))))


def video_of_49_million_pixels(path):
    with av.open(path, "w") as file:
        stream = file.add_stream("mjpeg", 25, width=7000, height=7000, pix_fmt="yuvj420p")
        frame = av.VideoFrame.from_ndarray(np.zeros((10_500, 7000), np.uint8), "yuvj420p")
        file.mux([*stream.encode(frame), *stream.encode()])


@pytest.mark.parametrize(
    ("name", "make", "arguments", "cause"),
    [
        ("rig.toml", sparse, "record --config rig.toml", "over 1 MB"),
        ("rig.toml", lambda path: path.symlink_to("/dev/zero"), "record --config rig.toml", "over 1 MB"),
        ("rig.toml", lambda path: path.write_text("a = " + "[" * 100_000), "record --config rig.toml", "nested"),
        ("a.png", png_that_claims(10_000), "infer sidewalk a.png", "80 million pixels"),
        ("a.png", png_that_claims(100_000), "infer sidewalk a.png", "80 million pixels"),
        ("a.mov", video_of_49_million_pixels, "import --out rides --video a.mov", "36 million pixels"),
        ("a.bin", sparse, "infer objects a.bin", "over 100 MB"),
        ("a.onnx", sparse, "infer sound a.wav --model a.onnx", "over 1000 MB"),
        ("a.mcap", sparse, "info a.mcap", "not a ride"),
    ],
)
def test_a_file_past_its_limit_is_refused_under_a_cap(tmp_path, name, make, arguments, cause):
    make(tmp_path / name)
    done = capped(*arguments.split(), cwd=tmp_path)
    assert done.returncode == 2, done.stderr
    (line,) = done.stderr.splitlines()
    assert name in line and cause in line


def test_a_huge_file_among_a_rides_segments_is_damage_and_the_rest_is_read(stored_ride, tmp_path):
    for file in filter(Path.is_file, stored_ride.iterdir()):
        (tmp_path / file.name).symlink_to(file)
    sparse(tmp_path / "000001.mcap")
    done = capped("verify", tmp_path, cwd=tmp_path)
    assert done.returncode == 1 and "over 1000 MB" in done.stdout, done.stdout + done.stderr
    assert open_ride(tmp_path).streams["imu"].total == open_ride(stored_ride).streams["imu"].total


def test_a_message_past_the_limit_is_refused_and_takes_no_number():
    outlet = (source := Source("imu", Sink())).open("imu")
    with pytest.raises(InputError, match="a message may have 100 MB"):
        outlet.send(SerialBytes(data=bytes(limits.MESSAGE_BYTES + 1)), Stamps.unfitted([1]))
    outlet.send(SerialBytes(data=b"1"), Stamps.unfitted([2]))
    assert [record.sequence for record in source.sink.take()] == [0]
