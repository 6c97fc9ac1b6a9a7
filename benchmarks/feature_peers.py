"""The features' jobs, done with other people's tools on the devices' own files. Each returns how much it made.

Each imports only what it needs, since a command is compared with a whole process.
"""

import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from feature_inputs import FPS, LEAD_S, ROOT, SCAN_HZ, SOUND_HZ, Size

IMAGES = ["RANGE", "REFLECTIVITY"]


def _ffmpeg(*arguments: object) -> bytes:
    return subprocess.check_output(["ffmpeg", "-v", "error", "-nostdin", *map(str, arguments)])


def _pcap(stem: Path, **options: Any) -> tuple[Any, Iterator[Any]]:
    from ouster.sdk import core, pcap

    info = core.SensorInfo(stem.with_suffix(".json").read_text("utf-8"))
    return info, (frame for (frame,) in pcap.PcapFrameSetSource(f"{stem}.pcap", sensor_info=[info], **options))


def _clouds(size: Size) -> Iterator[tuple[Any, Any]]:
    """The returns of each scan of the rig: N x 3 places, and N reflectivities."""
    from ouster.sdk import core

    info, frames = _pcap(size.folder / "raw/lidar", field_names=IMAGES)
    places = core.XYZLutFloat(info)
    for frame in frames:
        returned = frame.field("RANGE").ravel() > 0
        yield places(frame).reshape(-1, 3).compress(returned, 0), frame.field("REFLECTIVITY").ravel()[returned]


def _pictures(size: Size) -> Iterator[Any]:
    import cv2

    video = cv2.VideoCapture(str(size.folder / "raw/camera.mp4"))
    while (bgr := video.read()[1]) is not None:
        yield bgr


def pcap_to_osf(size: Size, out: Path) -> int:
    """ZPNG at the level of `ouster-cli save`."""
    from ouster.sdk import osf

    info, frames = _pcap(size.folder / "capture")
    with osf.Writer(str(out / "capture.osf"), info, [], 0, osf.Encoder(osf.ZPngLidarFrameEncoder(1))) as writer:
        return len([writer.save(0, frame) for frame in frames])


def decode_osf(size: Size, out: Path) -> int:
    """Every field; the reader checks each chunk's CRC."""
    from ouster.sdk import osf

    return sum(1 for _ in osf.OsfFrameSetSource(str(size.folder / "capture.osf")))


def read_osf(size: Size, out: Path) -> int:
    from ouster.sdk import core, osf

    source = osf.OsfFrameSetSource(str(size.folder / "capture.osf"), field_names=IMAGES)
    info = source.sensor_info[0]
    return sum(all(core.destagger(info, frame.field(name)).any() for name in IMAGES) for (frame,) in source)


def parse_ubx(size: Size, out: Path) -> int:
    """Only the positions are parsed, which is quicker than a full parse."""
    import csv

    from pyubx2 import UBXReader

    with (size.folder / "receiver/gnss.ubx").open("rb") as log, (out / "gnss.csv").open("w", newline="") as table:
        fixes = [vars(UBXReader.parse(raw)) for raw, _ in UBXReader(log, parsing=False) if raw[2:4] == b"\x01\x07"]
        csv.writer(table).writerows(fix.values() for fix in fixes)
    return len(fixes)


def wav_to_flac(size: Size, out: Path) -> int:
    _ffmpeg("-i", size.folder / "street.wav", out / "street.flac")
    head = (out / "street.flac").read_bytes()[:26]
    return int.from_bytes(head[22:], "big")  # STREAMINFO's count of samples


def read_flac(size: Size, out: Path) -> int:
    import soundfile

    return len(soundfile.read(size.folder / "street.flac", dtype="float32")[0])


def copy_video(size: Size, out: Path) -> int:
    said = _ffmpeg("-i", size.folder / "raw/camera.mp4", "-c", "copy", "-progress", "-", out / "camera.mkv")
    return int(said.rsplit(b"frame=", 1)[1].split()[0])


def read_video(size: Size, out: Path) -> int:
    return sum(1 for _ in _pictures(size))


def write_bag(size: Size, out: Path) -> int:
    """Scans without times or rings, and both eyes as JPEG. It has no poses, IMUs or fixes."""
    import cv2
    import numpy as np
    from mcap.writer import CompressionType, Writer
    from rosbags.typesys import Stores, get_typestore

    store, count = get_typestore(Stores.ROS2_HUMBLE), 0
    types = {name.rsplit("/", 1)[1]: kind for name, kind in store.types.items()}
    head = types["Header"](types["Time"](0, 0), "sensor")
    fields = [types["PointField"](name, 4 * at, 7, 1) for at, name in enumerate(["x", "y", "z", "intensity"])]

    def messages() -> Iterator[Any]:
        for xyz_m, reflectivity in _clouds(size):
            data = np.column_stack([xyz_m, reflectivity]).view(np.uint8).ravel()
            yield types["PointCloud2"](head, 1, len(xyz_m), fields, False, 16, len(data), data, True)
        for eye in (eye for bgr in _pictures(size) for eye in np.hsplit(bgr, 2)):
            yield types["CompressedImage"](head, "jpeg", cv2.imencode(".jpg", eye, [cv2.IMWRITE_JPEG_QUALITY, 92])[1])

    with (out / "ride.mcap").open("wb") as file:
        writer = Writer(file, compression=CompressionType.LZ4)
        writer.start("ros2")
        channel = writer.register_channel("/all", "cdr", 0)
        for count, message in enumerate(messages(), 1):
            writer.add_message(channel, count, bytes(store.serialize_cdr(message, message.__msgtype__)), count)
        writer.finish()
    return count


def write_kitti(size: Size, out: Path) -> int:
    """Scans that are not corrected for motion, and both eyes as PNG. It has no poses or labels."""
    import cv2
    import numpy as np

    video = cv2.VideoCapture(str(size.folder / "raw/camera.mp4"))
    for number, (xyz_m, reflectivity) in enumerate(_clouds(size)):
        np.column_stack([xyz_m, reflectivity / np.float32(255)]).tofile(out / f"{number}.bin")
        while video.get(cv2.CAP_PROP_POS_FRAMES) < round(number * FPS / SCAN_HZ):
            video.grab()
        for side, eye in enumerate(np.hsplit(video.read()[1], 2)):
            cv2.imwrite(str(out / f"{number}-{side}.png"), eye)
    return len(list(out.iterdir()))


def write_map(size: Size, out: Path) -> int:
    """Every other scan, as ours takes, at ranges and voxels like ours. It has no colours, classes or place on Earth."""
    from itertools import islice

    import laspy
    import numpy as np
    from kiss_icp.config import KISSConfig
    from kiss_icp.kiss_icp import KissICP
    from kiss_icp.voxelization import voxel_down_sample

    config = KISSConfig()
    config.data.min_range, config.data.max_range, config.data.deskew, config.mapping.voxel_size = 1, 60, False, 0.5
    icp, parts = KissICP(config), []
    for xyz_m, _ in islice(_clouds(size), 0, None, 2):
        points, _ = icp.register_frame(xyz_m.astype(float), np.empty(0))
        near = voxel_down_sample(points[np.linalg.norm(points, axis=1) < 30], 0.1)
        parts.append(near @ icp.last_pose[:3, :3].T + icp.last_pose[:3, 3])
    cloud = laspy.create(point_format=7, file_version="1.4")
    cloud.x, cloud.y, cloud.z = voxel_down_sample(np.concatenate(parts), 0.1).T
    cloud.write(out / "map.laz")
    return len(cloud)


def write_recording(size: Size, out: Path) -> int:
    """Every scan, and as many left eyes as ours takes. It has no route or plots."""
    import numpy as np
    import rerun as rr

    recording = rr.RecordingStream("peer")
    recording.save(out / "ride.rrd")
    for number, (xyz_m, reflectivity) in enumerate(_clouds(size)):
        recording.set_time("ride", duration=number / SCAN_HZ)
        recording.log("lidar", rr.Points3D(xyz_m, colors=np.repeat(reflectivity[:, None], 3, 1)))
    chosen = set(np.linspace(0, size.seconds * FPS - 1, 300).round().tolist())
    for number, bgr in enumerate(_pictures(size)):
        if number in chosen:
            recording.set_time("ride", duration=number / FPS)
            recording.log("camera", rr.Image(np.hsplit(bgr, 2)[0], "BGR").compress(jpeg_quality=85))
    recording.flush()
    return (out / "ride.rrd").stat().st_size


def correlate(size: Size, out: Path) -> bool:
    """One plain cross-correlation at 8 kHz. It finds no drift, and cannot tell that a file is of another ride."""
    import numpy as np
    from scipy import signal

    ride, file = (
        np.frombuffer(_ffmpeg("-i", size.folder / name, "-ac", 1, "-ar", SOUND_HZ // 6, "-f", "f32le", "-"), "f4")
        for name in ("street.flac", "elsewhere.m4a")
    )
    lag = signal.correlation_lags(len(file), len(ride))[abs(signal.correlate(file, ride, method="fft")).argmax()]
    return bool(abs(lag / (SOUND_HZ // 6) - LEAD_S) < 0.1)


def filter_mcap(size: Size, out: Path) -> int:
    """Copies the ride's messages but those of its second second, and returns how many it left out."""
    from mcap.reader import make_reader
    from mcap.writer import CompressionType, Writer

    gone, start_ns = 0, None
    for path in sorted(size.ride("rig").glob("*.mcap")):
        with path.open("rb") as source, (out / path.name).open("wb") as file:
            writer = Writer(file, compression=CompressionType.NONE)
            writer.start()
            channel = writer.register_channel("all", "protobuf", 0)
            for _, _, message in make_reader(source).iter_messages(log_time_order=False):
                start_ns = start_ns or message.log_time
                if (message.log_time - start_ns) // 10**9 == 1:
                    gone += 1
                else:
                    writer.add_message(channel, message.log_time, message.data, message.publish_time)
            writer.finish()
    return gone


def bare_model(size: Size, out: Path, task: str) -> int:
    """The network alone, once for each file, on noise: no file is read, and no features are made."""
    import numpy as np
    import onnxruntime

    session = onnxruntime.InferenceSession(ROOT / "perception/models" / f"{task}.onnx")
    (given,) = session.get_inputs()
    noise = np.random.default_rng(0).random(given.shape, np.float32)
    return sum(session.run(None, {given.name: noise})[0].size > 0 for _ in range(size.files))
