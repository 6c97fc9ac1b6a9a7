"""What the installer asks of a release before trying it. Runs on the unit, in that release, as the service's user."""

import json
import os
import shutil
import sys
from pathlib import Path

import tomli
import tomli_w

from deltarig.core.errors import DeltarigError
from deltarig.core.log import folder
from deltarig.core.log.disk import missing_disk, mount_point
from deltarig.core.log.ring import Ring
from deltarig.core.settings import Settings, load_settings
from deltarig.core.streams import KINDS, STEPS, stream_name
from deltarig.deploy.machine import TOKEN, run
from deltarig.perception.choice import file_for_step

DATA_DISK = Path("/data")
LEAST_SYSTEM_DISK_BYTES = 100 * 10**9  # to hold rides as well: the built-in one has 64 GB
HOTSPOT_ADDRESS, PORT = "10.42.0.1", 8080  # NetworkManager's, unless the profile has its own
ENGINE_S = 1800
FROM_OUTSIDE = ("gnss_corrections",)  # streams that fail with the internet, so no trial asks for them


def complete(path: Path) -> None:
    """Print the settings, with what they leave open filled in for this unit."""
    load_settings(path)
    text = path.read_text("utf-8")
    tables = tomli.loads(text)
    web, log = tables.setdefault("web", {}), tables.setdefault("log", {})
    web.setdefault("token_file", str(TOKEN))
    if address := hotspot_address():
        web.setdefault("listen", f"{address}:{PORT}")
    if "dir" not in log and ("disk" in log or DATA_DISK.is_mount()) and log.get("disk") != "/":
        log["dir"] = str(Path(log.get("disk", DATA_DISK), "rides"))
    if "dir" in log:
        disk = mount_point(path.parent / log["dir"])
        if disk != Path("/"):
            log.setdefault("disk", str(disk))
    # Only adding whole tables keeps the file's comments.
    written = tomli.loads(text)
    changed = {name: table for name, table in tables.items() if table != written.get(name, {})}
    added = f"\n{tomli_w.dumps(changed)}" if changed else ""
    print(tomli_w.dumps(tables) if changed.keys() & written.keys() else text + added, end="")


def hotspot_address() -> str | None:
    try:
        for line in run("nmcli", "--get-values", "UUID,TYPE", "connection", "show").splitlines():
            uuid, _, kind = line.partition(":")
            if kind == "802-11-wireless":
                fields = "802-11-wireless.mode,ipv4.addresses"
                mode, _, addresses = run("nmcli", "--get-values", fields, "connection", "show", uuid).partition("\n")
                if mode == "ap":
                    return addresses.strip().partition("/")[0] or HOTSPOT_ADDRESS
    except (DeltarigError, FileNotFoundError):  # no NetworkManager, so no hotspot
        pass
    return None


def describe(path: Path) -> None:
    """Check the settings, and print what the installer needs to know of them."""
    settings = load_settings(path)
    log, steps = settings.log, settings.running_steps
    if point := missing_disk(log):
        raise DeltarigError(f"the data disk is missing: nothing is mounted at {point}")
    disk = mount_point(log.dir)
    if disk == Path("/") and not log.disk and shutil.disk_usage(disk).total < LEAST_SYSTEM_DISK_BYTES:
        raise DeltarigError(
            f"{log.dir} is on the built-in disk, which a few hours of riding would fill; "
            f'mount a data disk at {DATA_DISK}, or set log.disk = "/" to record there all the same'
        )
    facts = {
        "log_dir": str(log.dir),
        "disk": str(disk),
        "streams": _streams(settings, [kind for kind in KINDS if kind not in (*STEPS, *FROM_OUTSIDE)] + steps),
        "main_streams": [*settings.sensors, *_streams(settings, steps)],
        "services": settings.services,
        "harm": harm_to_rides(settings),
    }
    print(json.dumps(facts))


def harm_to_rides(settings: Settings) -> str:
    """What these settings would do to the stored rides at once, which no rollback could undo."""
    rides = folder.ride_folders(settings.log.dir) if settings.log.dir.exists() else []
    stored = (folder.read_json(ride / folder.RIDE_FILE) for ride in rides)
    recorded = [about for about in stored if about.get("origin") == "record"]
    if recorded and recorded[-1].get("unit") != settings.unit.name:
        return f"the ring would no longer manage the rides of {recorded[-1].get('unit')!r}, as unit.name differs"
    unpulled = Ring(settings.log, settings.unit.name, settings.log.dir / "none").outlook()[1] if rides else 0
    excess = unpulled - settings.log.max_size
    if excess > 0 and settings.log.when_full == "overwrite":
        return f"log.max_size is so small that {excess / 1e9:.1f} GB that were never pulled would be overwritten"
    return ""


def _streams(settings: Settings, kinds: list[str]) -> list[str]:
    of = {kind: STEPS[kind].sensors(settings.sensors_of) for kind in STEPS}
    return [stream_name(kind, sensor) for kind in kinds for sensor in of.get(kind, settings.sensors_of(kind))]


def list_lacks(path: Path) -> None:
    """Print what the keeper has yet to do to this unit."""
    from deltarig.deploy.doctor.stock import lacks

    print(json.dumps([lack._asdict() for lack in lacks(load_settings(path))]))


def compile_ahead(path: Path) -> None:
    """Fill the cache, by running each kernel and model that these settings need."""
    from deltarig.core.source import Sink, Source
    from deltarig.kernels.inference import NoRuntimeError
    from deltarig.perception.runner import Runner

    settings = load_settings(path)
    if settings.sensors_of("lidar"):
        from deltarig.kernels.lidar_codec import encode
        from deltarig.kernels.lidar_layout import Layout, fields_of

        layout, size = Layout(32, 32, 12, 0, 12, 16, 64), 12_544  # the code is the same for every profile
        encode(bytearray(b"\xff" * size), [size], layout, [0] * 64, fields_of("RNG19_RFL8_SIG16_NIR16", 12))
    for step in settings.running_steps:  # to start one also fetches its model, if that is not shipped
        sensors, file = STEPS[step].sensors(settings.sensors_of)[:1], file_for_step(step, settings.perception)
        try:
            models = Runner(step, Source(step, Sink()), sensors, file, settings.running_steps).models
        except DeltarigError as error:
            if not isinstance(error.__cause__, NoRuntimeError):
                raise
            print(f"warning: {step}: {error}")  # the sensors are recorded all the same
            continue
        for model in models:
            model.wait_for_engine(ENGINE_S)
            print(f"the {step} model runs in {model.backend}", *filter(None, [model.fallback_reason]), sep=": ")


def invite(path: Path) -> None:
    """Print the way to the rider's page."""
    import segno

    web = load_settings(path).web
    host, _, port = web.listen.rpartition(":")
    if web.listen == "off":
        print("the rider's page is off")
    elif not web.token_file:
        print(f'the page gets a new token at each start; set web.token_file = "{TOKEN}" for one that lasts')
    else:
        if host in ("0.0.0.0", "[::]"):
            host = hotspot_address() or f"{os.uname().nodename}.local"
        address = f"http://{host}:{port}/?token={web.token_file.read_text().strip()}"
        if host.startswith("127.") or host in ("localhost", "[::1]"):
            print("no phone can reach the page: make the hotspot, and set web.listen to its address")
        else:
            segno.make(address).terminal(compact=True)
        print(address)


TASKS = {"complete": complete, "describe": describe, "lacks": list_lacks, "compile": compile_ahead, "invite": invite}

if __name__ == "__main__":
    try:
        TASKS[sys.argv[1]](Path(sys.argv[2]))
    except DeltarigError as error:
        sys.exit(str(error))
