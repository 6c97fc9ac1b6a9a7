"""The table of features.py: each feature, how to see that it did its job, and what it is set beside."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import feature_calls as calls
import feature_peers as peers
from feature_inputs import FPS, LEAD_S, SOUND_HZ, Size

INSTANT_S, FLOWING_S = (
    0.1,
    1.0,
)  # the usual bounds for an answer that feels instant, and one that keeps a train of thought


class Run(NamedTuple):
    """What a finished job left."""

    out: Path
    ride: Path  # the copy that it was given
    said: str

    @property
    def json(self) -> Any:
        return json.loads(self.said)

    def files(self, pattern: str) -> int:
        return sum(path.stat().st_size > 0 for path in self.out.rglob(pattern))

    def lines(self, name: str) -> int:
        return len(next(self.out.rglob(name)).read_bytes().splitlines())

    def text(self, name: str) -> str:
        return next(self.out.rglob(name)).read_text("utf-8")


class Peer(NamedTuple):
    name: str
    job: Callable[[Size, Path], int] | str  # a function that returns its count, or a command


class Baseline(NamedTuple):
    name: str
    seconds: Callable[[Size], float]


class Case(NamedTuple):
    name: str
    interface: str
    job: Callable[[Size, Path], Any] | str  # a function, or what follows `deltarig`
    least: Callable[[Size], float]  # the count that shows a whole job, ours and the peer's alike
    beside: Peer | Baseline
    count: Callable[[Run], float] | None = None  # by default, what the function returned
    ride: str = "processed"  # of the input; a command gets a copy


def imported(stream: str) -> Callable[[Run], int]:
    def readings(run: Run) -> int:
        from deltarig.offline import open_ride

        ride = open_ride(run.said.strip())
        if stream == "audio":
            return sum(record.message.samples for record in ride.records(stream))
        total = ride.streams[stream].total
        return total.messages if stream == "lidar" else total.readings

    return readings


def erased(run: Run) -> int:
    from deltarig.offline import open_ride

    pictures = open_ride(run.ride).pictures()
    return 0 if len(open_ride(run.ride).between(1.1, 1.9).scans()) or not len(pictures) else FPS


def bagged(run: Run) -> int:
    topics = json.loads(run.text("metadata.yaml"))["rosbag2_bagfile_information"]["topics_with_message_count"]
    return sum(
        each["message_count"] for each in topics if each["topic_metadata"]["name"].endswith(("points", "compressed"))
    )


def mapped(run: Run) -> int:
    import laspy

    with laspy.open(next(run.out.rglob("map.laz"))) as file:
        return file.header.point_count


def stretches(run: Run) -> int:
    import pyogrio

    return pyogrio.read_info(next(run.out.rglob("survey.gpkg")), "sidewalks")["features"]


def pulled(run: Run) -> int:
    return sum(path.stat().st_size for path in run.out.rglob("*.mcap"))


def stored(size: Size, ride: str = "rig") -> int:
    return sum(path.stat().st_size for path in size.ride(ride).glob("*.mcap"))


def captured(size: Size) -> int:
    return size.captured


def scans(size: Size) -> int:
    return size.scans


def pictures(size: Size) -> int:
    return size.seconds * FPS


def fixes(size: Size) -> int:
    return 2 * size.sound_s


def samples(size: Size) -> int:
    return size.sound_s * SOUND_HZ - 1


def seconds(size: Size) -> int:
    return size.seconds


def once(size: Size) -> int:
    return 1


RIDE = Baseline("the ride's length", seconds)
INSTANT = Baseline(f"{INSTANT_S} s", lambda _: INSTANT_S)
PYUBX2 = Peer("pyubx2", peers.parse_ubx)
EXPORTS: dict[str, tuple[Callable[[Size], float], Peer | Baseline, Callable[[Run], float]]] = {
    "raw": (lambda s: 6, RIDE, lambda run: run.files("*.*")),
    "csv": (lambda s: 100 * s.seconds, RIDE, lambda run: run.lines("imu.csv")),
    "geojson": (seconds, RIDE, lambda run: len(json.loads(run.text("points.geojson"))["features"])),
    "dataset": (lambda s: s.seconds / 2, RIDE, lambda run: run.lines("index.csv") - 1),
    "ros2": (lambda s: scans(s) + 2 * pictures(s), Peer("ouster-sdk, OpenCV, rosbags", peers.write_bag), bagged),
    "kitti": (
        lambda s: 3 * scans(s),
        Peer("ouster-sdk, OpenCV", peers.write_kitti),
        lambda run: run.files("*.bin") + run.files("*.png"),
    ),
    "laz": (lambda s: 10_000 * s.seconds, Peer("KISS-ICP, laspy", peers.write_map), mapped),
}
MODELS = {"sound": "opus", "street": "jpg", "sidewalk": "bin", "objects": "bin"}
CASES = [
    Case(
        "import lidar",
        "command",
        "import --out {out} --pcap {folder}/capture.pcap --metadata {folder}/capture.json",
        captured,
        Peer("ouster-sdk to OSF", peers.pcap_to_osf),
        imported("lidar"),
    ),
    Case(
        "import gnss", "command", "import --out {out} --ubx {folder}/receiver/gnss.ubx", fixes, PYUBX2, imported("gnss")
    ),
    Case(
        "import sound",
        "command",
        "import --out {out} --audio {folder}/street.wav",
        samples,
        Peer("ffmpeg to FLAC", peers.wav_to_flac),
        imported("audio"),
    ),
    Case(
        "import video",
        "command",
        "import --out {out} --video {folder}/raw/camera.mp4",
        pictures,
        Peer("ffmpeg, copying", peers.copy_video),
        imported("camera"),
    ),
    Case(
        "verify lidar",
        "command",
        "verify {ride} --json",
        captured,
        Peer("ouster-sdk, OSF", peers.decode_osf),
        lambda run: run.json["messages"],
        "capture",
    ),
    Case("verify", "command", "verify {ride} --json", pictures, RIDE, lambda run: run.json["messages"], "rig"),
    Case("read scans", "Python", calls.scans, captured, Peer("ouster-sdk, OSF", peers.read_osf)),
    Case("read pictures", "Python", calls.pictures, pictures, Peer("OpenCV, MP4", peers.read_video)),
    Case("read table", "Python", calls.table, fixes, PYUBX2),
    Case("read sound", "Python", calls.sound, samples, Peer("soundfile, FLAC", peers.read_flac)),
    Case("read frames", "Python", calls.frames, scans, RIDE),
    *(
        Case(f"export {form}", "command", f"export {{ride}} --format {form} --out {{out}}/made", *rest)
        for form, rest in EXPORTS.items()
    ),
    *(
        Case(f"export {form}", "Python", partial(calls.export, form=form), least, RIDE, count)
        for form, (least, _, count) in EXPORTS.items()
    ),
    Case(
        "process",
        "command",
        "process {ride} --json",
        scans,
        RIDE,
        lambda run: json.loads(next(run.ride.glob("derived/sidewalk.*/recipe.json")).read_text())["results"],
        "rig",
    ),
    *(
        Case(
            f"infer {task}",
            "command",
            f"infer {task} {{folder}}/files/*.{suffix} --json",
            lambda size: size.files,
            Peer("bare ONNX Runtime", partial(peers.bare_model, task=task)),
            lambda run: len(run.json),
        )
        for task, suffix in MODELS.items()
    ),
    Case(
        "align",
        "command",
        "align {ride} {folder}/elsewhere.m4a --json",
        once,
        Peer("ffmpeg, SciPy", peers.correlate),
        lambda run: abs(run.json[0]["offset_s"] + LEAD_S) < 0.002,
        "street",
    ),
    Case(
        "calibrate",
        "command",
        "calibrate {ride} --json",
        once,
        RIDE,
        lambda run: sum("axes" in sensor for sensor in run.json["sensors"].values()),
    ),
    Case("trajectory", "command", "trajectory {ride} --json", seconds, RIDE, lambda run: run.json["distance_m"], "rig"),
    Case(
        "report",
        "command",
        "report {ride} --out {out}/report.html",
        lambda size: 2 * size.seconds - 2,
        RIDE,
        lambda run: run.text("report.html").count("data:image/webp"),
    ),
    Case(
        "view",
        "command",
        "view {ride} --save {out}/ride.rrd",
        lambda size: 100_000 * size.scans,
        Peer("ouster-sdk, OpenCV, Rerun", peers.write_recording),
        lambda run: (run.out / "ride.rrd").stat().st_size,
    ),
    Case("survey", "command", "survey {ride} --out {out}", lambda size: size.seconds / 4, RIDE, stretches),
    Case(
        "erase",
        "command",
        "erase {ride} --start 1 --end 2 --yes",
        lambda _: FPS,
        Peer("mcap", peers.filter_mcap),
        erased,
        "rig",
    ),
    Case(
        "pull",
        "command",
        "pull unit {out} --ssh {ssh}",
        stored,
        Peer("rsync", "rsync -a --fsync -e {ssh} unit:{ride} {out}"),
        pulled,
        "rig",
    ),
    Case(
        "locate",
        "command",
        "locate {folder}/photos/*.jpg --rides {ride} --json",
        lambda size: size.photos / 2,
        Baseline("10 s and the ride", lambda size: 10 + size.seconds),
        lambda run: sum(not each["unknown"] for each in run.json),
        "visit",
    ),
    Case("status page", "web", calls.status_page, lambda size: size.rides, INSTANT),
    Case("label page, move", "web", calls.label_page, once, Baseline(f"{FLOWING_S} s", lambda _: FLOWING_S)),
    Case(
        "label page, click",
        "web",
        partial(calls.label_page, clicking=True),
        once,
        Baseline(f"{FLOWING_S} s", lambda _: FLOWING_S),
    ),
]
