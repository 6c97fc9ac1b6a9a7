"""The stream table: every kind of stream, driver and perception step, declared once.

Code is named as `module:attribute` strings, so that this file imports none of it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, Literal

EVENTS, CLOCK = "events", "clock"  # book-keeping, which every process may write


Sensitive = Literal["faces", "speech", "health"]


@dataclass(frozen=True)
class Tells:
    """What the records of a kind tell of. `core.telling` reads this for pauses, privacy zones and erasures alike."""

    before_s: float = 0.0  # how far before its stamp
    since: Literal["stamp", "first position"] = "stamp"  # or back to its message's `since_ns`, however long ago
    until: Literal["last stamp", "last sample", "arrival"] = "last stamp"
    after_s: float = 0.0  # and how far after that
    sensitive: Sensitive | None = None  # what an anonymous output must not have of it
    sees_m: float = 0.0  # from how far away it shows what is at a place
    book_keeping: bool = False  # it tells only of the unit, and the rest of the ride needs it


BOOK_KEEPING = Tells(book_keeping=True)
POINTS, PICTURE = Tells(sees_m=500), Tells(sees_m=50)
PLACED_RESULT = Tells(before_s=5, after_s=5)  # it sums up this long, with a position, and may not name all that it used
# Other events are book-keeping. That of a fall is stamped only once the queues have drained.
EVENT_TELLS = {"mark": Tells(), "fall": Tells(before_s=10, sensitive="health", sees_m=50)}


@dataclass(frozen=True)
class Kind:
    """A kind of stream, under the name that the stream has when its sensor has the usual one."""

    sensor: str  # that usual name
    schema: str
    reading: str  # what one reading is, in the plural
    table: str = ""  # (records) -> batches of named columns, a row per reading, for CSV
    raw: str = ""  # (all the sensor's records, folder, name, map to UTC) -> notes: writes what the device sent
    images: str = ""  # for a lidar's scans: (record) -> `drivers.scans.ScanImages`
    synced: bool = True  # matched to each scan
    held_mb: int = 8  # kept for a stalled recorder before messages are dropped
    heavy: bool = False  # not stored while the scooter is parked
    motion: bool = False  # its table has an IMU's columns
    tells: Tells = Tells()
    driver: str = ""  # for a sensor's main stream: a module in drivers/ with `Settings` and `run(settings, session)`
    simulator: str = ""  # and a class like `sim.device.Device`
    recognise: str = ""  # for a serial device that is searched for: (bytes heard) -> whether they are its protocol
    usb_vendors: tuple[int, ...] = ()  # its own ids; never those of a bridge chip, which is in all sorts of devices


@dataclass(frozen=True)
class Driver:
    module: str
    kind: str  # of the stream that takes the sensor's name


@dataclass(frozen=True)
class Step:
    code: str  # a class like `perception.step.Step`
    anchor: str  # runs once for each stream of this kind
    schema: str  # of its results
    reading: str  # what one is, in the plural
    context: tuple[str, ...] = ()  # other kinds that it reads
    stamps_only: bool = False  # needs no message bodies
    one_each: bool = True  # makes one result from each message of the anchor
    every_input: bool = True  # an anchor that went into no result is a loss; else the step counts its own
    sheds: bool = True  # rests while the unit is too hot
    backlog: int = 600  # messages that may wait before some are shed
    instead: str = ""  # a kind that takes the anchor's place where there is a stream of it
    period_s: float = 0.0  # between results, if missed input is to be counted as results by its duration
    optional: bool = False  # runs only where it is asked for by name
    heavy: bool = False
    table: str = ""  # where it is not the function `table` beside its code
    tells: Tells | None = None  # unless this is given, its results are taken to show all that their input does

    @property
    def kind(self) -> Kind:
        table = self.table or f"{self.code.partition(':')[0]}:table"
        anchor = KINDS[self.anchor]
        tells = self.tells or Tells(sees_m=anchor.tells.sees_m)
        return Kind(anchor.sensor, self.schema, self.reading, table, synced=False, heavy=self.heavy, tells=tells)

    @property
    def anchors(self) -> tuple[str, ...]:
        return (self.instead, self.anchor) if self.instead else (self.anchor,)

    @property
    def builds_on(self) -> list[str]:
        """The steps whose results it reads."""
        return [kind for kind in self.context if kind in STEPS]

    def sensors(self, sensors_of: Callable[[str], list[str]]) -> list[str]:
        """List the sensors that it runs for, given a way to find the sensors of a kind of stream."""
        return next(filter(None, map(sensors_of, self.anchors)), [])


def _ours(name: str) -> str:
    return f"deltarig.core.messages_pb2:{name}"


def _foxglove(name: str) -> str:
    return f"foxglove_schemas_protobuf.{name}_pb2:{name}"


class _Kinds(dict[str, Kind]):
    def __missing__(self, name: str) -> Kind:
        """Make up a row for a kind of a later release, so that its records can be counted, checked and repaired."""
        return Kind(name, _ours("Trailer"), "readings", synced=False)


_D, _P, _S = "deltarig.drivers.", "deltarig.perception.", "deltarig.sim."

_SOURCES = {
    "lidar": Kind(
        "lidar",
        _ours("Packets"),
        "packets",
        table=_D + "ouster.packets:scan_table",
        raw=_D + "ouster.files:export_raw",
        images=_D + "ouster.packets:Images",
        held_mb=128,
        tells=POINTS,
        heavy=True,
        driver="ouster.driver",
        simulator=_S + "ouster:SimLidar",
    ),
    "points": Kind(
        "lidar",
        _ours("Points"),
        "scans",
        table=_D + "points.images:table",
        raw=_D + "points.files:export_raw",
        images=_D + "points.images:PointImages",
        tells=POINTS,
        heavy=True,
    ),
    "lidar_imu": Kind("lidar", _ours("Packets"), "packets", table=_D + "ouster.packets:imu_table", motion=True),
    "radar": Kind(
        "radar",
        _foxglove("PointCloud"),
        "scans",
        table=_D + "radar.points:table",
        raw=_D + "radar.bins:export_raw",
        tells=POINTS,
    ),
    "camera": Kind(
        "camera",
        _foxglove("CompressedVideo"),
        "frames",
        table=_D + "video.files:table",
        raw=_D + "video.files:export_raw",
        heavy=True,
        tells=Tells(sensitive="faces", sees_m=PICTURE.sees_m),
        driver="zed.driver",
        simulator=_S + "camera:SimCamera",
    ),
    "depth": Kind(
        "camera",
        _foxglove("CompressedImage"),
        "images",
        table=_D + "zed.depth:depth_table",
        held_mb=16,
        heavy=True,
        tells=PICTURE,
    ),
    "camera_imu": Kind("camera", _ours("ImuSamples"), "samples", table=_D + "imu.samples:table", motion=True),
    "camera_exposure": Kind("camera", _ours("Exposure"), "reports", table=_D + "zed.exposure:table", synced=False),
    "gnss": Kind(
        "gnss",
        _ours("SerialBytes"),
        "fixes",
        table=_D + "ublox.driver:table",
        raw=_D + "ublox.driver:export_raw",
        tells=Tells(until="arrival"),  # the bytes may end with the start of the next fix
        driver="ublox.driver",
        simulator=_S + "ublox:SimGnss",
        recognise=_D + "ublox.ubx:recognise",
        usb_vendors=(0x1546,),
    ),
    "gnss_solutions": Kind("gnss", _ours("Fix"), "fixes", table=_D + "gnss.fixes:table"),
    "gnss_fix": Kind("gnss", _foxglove("LocationFix"), "fixes", synced=False),
    "gnss_time": Kind("gnss", _ours("UtcTime"), "fixes", synced=False),
    "gnss_corrections": Kind(
        "gnss",
        _ours("Corrections"),
        "batches",
        raw=_D + "ublox.corrections:export_raw",
        synced=False,
        tells=Tells(since="first position"),  # a virtual base station stands where the scooter once was
    ),
    "pulse": Kind(
        "pulse", _ours("UtcTime"), "pulses", synced=False, driver="pulse.driver", simulator=_S + "pulse:SimPulse"
    ),
    "imu": Kind(
        "imu",
        _ours("SerialBytes"),
        "samples",
        table=_D + "witmotion.driver:table",
        raw=_D + "witmotion.driver:export_raw",
        motion=True,
        driver="witmotion.driver",
        simulator=_S + "witmotion:SimImu",
        recognise=_D + "witmotion.frames:recognise",
    ),
    "imu_samples": Kind("imu", _ours("ImuSamples"), "samples", table=_D + "imu.samples:table", motion=True),
    "audio": Kind(
        "audio",
        _ours("AudioBlock"),
        "blocks",
        table=_D + "audio.files:table",
        raw=_D + "audio.files:export_raw",
        held_mb=48,
        heavy=True,
        tells=Tells(until="last sample", sensitive="speech"),
        driver="audio.driver",
        simulator=_S + "microphone:SimMicrophone",
    ),
    "lux": Kind(
        "lux",
        _ours("SerialBytes"),
        "readings",
        table=_D + "lux.driver:table",
        raw=_D + "lux.driver:export_raw",
        synced=False,
        driver="lux.driver",
        simulator=_S + "lux:SimLux",
    ),
    "air": Kind(
        "air",
        _ours("SerialBytes"),
        "readings",
        table=_D + "plantower:table",
        raw=_D + "plantower:export_raw",
        synced=False,
        driver="plantower",
        simulator=_S + "plantower:SimAir",
    ),
    "health": Kind(
        "health",
        _ours("Health"),
        "reports",
        table=_D + "jetson.driver:table",
        synced=False,
        driver="jetson.driver",
        simulator=_S + "jetson:SimJetson",
    ),
    CLOCK: Kind("", _ours("ClockAnchors"), "batches", synced=False, tells=BOOK_KEEPING),
    EVENTS: Kind("", _ours("Event"), "events", table="deltarig.offline.events:table", synced=False),
}
KINDS = _Kinds(_SOURCES)
RECEIVER_KINDS = "gnss", "gnss_solutions"  # their tables have a row per epoch, and share the names of columns

# By the word in the settings, which is the name of the driver's file or package.
DRIVERS = {kind.driver.split(".")[0]: Driver(_D + kind.driver, name) for name, kind in KINDS.items() if kind.driver}

# Processes that serve people and write no stream. Each is `run(child, settings)`, and outlasts a change of ride.
SERVICES = {
    "monitor": "deltarig.daemon.monitor:run",
    "page": "deltarig.daemon.page.server:run",
    "panel": "deltarig.daemon.panel:run",
}

_SYNCED = tuple(name for name, kind in KINDS.items() if kind.synced)

# A step writes the kind of stream that has its name.
STEPS = {
    "sync": Step(
        _P + "sync:Sync",
        "lidar",
        _ours("SyncedFrame"),
        "frames",
        _SYNCED,
        stamps_only=True,
        sheds=False,
        heavy=True,
        tells=Tells(),
    ),
    "sidewalk": Step(_P + "sidewalk:Sidewalk", "lidar", _foxglove("CompressedImage"), "masks", backlog=20, heavy=True),
    "objects": Step(_P + "objects:Objects", "lidar", _ours("Objects"), "scans", backlog=20, optional=True, heavy=True),
    "activity": Step(
        _P + "activity:Activity",
        "lidar",
        _ours("Activity"),
        "judgements",
        ("objects",),
        one_each=False,
        every_input=False,
        backlog=20,
        period_s=0.5,
        tells=Tells(before_s=3, sensitive="health", sees_m=50),
        optional=True,
        heavy=True,
    ),
    "street": Step(
        _P + "street:Street",
        "camera",
        _foxglove("CompressedImage"),
        "masks",
        one_each=False,
        every_input=False,
        period_s=1,
        heavy=True,
    ),
    "sound": Step(
        _P + "sound:SoundClassifier",
        "audio",
        _ours("Sound"),
        "clips",
        ("gnss_fix",),
        one_each=False,
        table=_P + "clips:table",
        tells=PLACED_RESULT,
    ),
    "tags": Step(
        _P + "tags:Tagger",
        "audio",
        _ours("Sound"),
        "clips",
        ("gnss_fix",),
        one_each=False,
        optional=True,
        table=_P + "clips:table",
        tells=PLACED_RESULT,
    ),
    "surface": Step(
        _P + "surface:SurfaceMeter",
        "imu",
        _ours("Surface"),
        "seconds",
        ("gnss_fix",),
        one_each=False,
        every_input=False,
        sheds=False,
        instead="imu_samples",
        tells=PLACED_RESULT,
        period_s=1,
    ),
    "light": Step(
        _P + "light:LightMeter",
        "camera",
        _ours("Light"),
        "levels",
        ("camera_exposure",),
        one_each=False,
        every_input=False,
        sheds=False,
        instead="lux",
        tells=Tells(),
        period_s=1,
    ),
}
KINDS.update({name: step.kind for name, step in STEPS.items()})
DEFAULT_STEPS = tuple(name for name, step in STEPS.items() if not step.optional)
NO_OPEN_MODEL = "street", "sound", "objects", "activity"  # the steps for which we ship none that a business may use


def role_of(kind: str) -> str:
    """Name what readers and steps take a kind of stream for: `lidar` for any maker's scans, and else itself."""
    return "lidar" if KINDS[kind].images else kind


def stream_name(kind: str, sensor: str) -> str:
    """Name a stream: `depth` for a sensor named `camera`; `rear` and `rear_depth` for one named `rear`."""
    usual = KINDS[kind].sensor
    if kind == usual:
        return sensor
    if sensor == usual or not usual or (kind in STEPS and sensor == STEPS[kind].instead):
        return kind
    return f"{sensor}_{kind.removeprefix(usual + '_')}"


@cache
def resolve(name: str) -> Any:
    """Import what a `module:attribute` string of this table names."""
    module, attribute = name.split(":")
    return getattr(import_module(module), attribute)
