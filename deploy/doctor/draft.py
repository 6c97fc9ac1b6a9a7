"""A settings file from the devices that are plugged in. Looking for them configures none."""

import shutil
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from importlib.util import find_spec
from ipaddress import IPv4Address
from pathlib import Path

import tomli_w

from deltarig.core.errors import DeviceError, InputError
from deltarig.core.streams import DRIVERS
from deltarig.deploy.doctor.service import is_running
from deltarig.drivers.audio.driver import Settings as AudioSettings
from deltarig.drivers.audio.inputs import find_input
from deltarig.drivers.serial.port import COMMON_BAUDS, Port
from deltarig.drivers.serial.search import LISTEN_S, SILENCE_S
from deltarig.drivers.zed.inputs import find_node

DEVICES = Path("/dev")
SERIAL_PORTS = ("serial/by-id/*", "ttyACM*", "ttyUSB*")  # the names that outlast a replug first
OUSTER_SERVICES = ["_roger._tcp.local.", "_ouster-lidar._tcp.local."]
BROWSE_S = 3.0

Table = dict[str, str]
EXAMPLES: list[Table] = [
    {"driver": "ouster", "host": "os-SERIALNUMBER.local"},
    {"driver": "zed"},
    {"driver": "ublox"},
    {"driver": "witmotion"},
    {"driver": "audio"},
    {"driver": "jetson"},
]


def link_local_addresses() -> list[str]:
    """Ours, on cables with no DHCP server, such as the lidar's. One on the office's network is not this unit's."""
    import ifaddr

    addresses = (each.ip for adapter in ifaddr.get_adapters() for each in adapter.ips)
    return [address for address in addresses if isinstance(address, str) and IPv4Address(address).is_link_local]


def find_lidars() -> Iterator[Table]:
    import zeroconf

    if not (addresses := link_local_addresses()):
        raise DeviceError("no network link has a link-local address, as the lidar's must")
    heard: set[tuple[str, str]] = set()
    with zeroconf.Zeroconf(interfaces=addresses) as mdns:
        zeroconf.ServiceBrowser(
            mdns, OUSTER_SERVICES, handlers=[lambda service_type, name, **_: heard.add((service_type, name))]
        )
        time.sleep(BROWSE_S)
        services = [mdns.get_service_info(*each) for each in list(heard)]
    for host in sorted({each.server.rstrip(".") for each in services if each and each.server}):
        yield {"driver": "ouster", "host": host}


def find_camera() -> Iterator[Table]:
    find_node()
    yield {"driver": "zed"}  # naming its node would turn the SDK off


def find_serial() -> Iterator[Table]:
    paths: dict[Path, Path] = {}
    for path in (path for pattern in SERIAL_PORTS for path in sorted(DEVICES.glob(pattern))):
        paths.setdefault(path.resolve(), path)
    ports, refusals = [], []
    with ExitStack() as stack:
        for path in paths.values():
            try:
                ports.append(stack.enter_context(closing(Port(path, COMMON_BAUDS[0]))))
            except DeviceError as error:
                refusals.append(str(error))
        began_s = time.monotonic()
        while unknown := [
            port
            for port in ports
            if not (port.driver or port.usb_driver)
            and time.monotonic() - began_s < (SILENCE_S if port.silent else LISTEN_S)
        ]:
            for port in unknown:
                with suppress(DeviceError):
                    port.read()
            time.sleep(0.02)
    for port in ports:
        if driver := port.driver or port.usb_driver:
            yield {"driver": driver, "port": str(port.path)}
    if refusals:
        raise DeviceError(". ".join(refusals))


def find_microphone() -> Iterator[Table]:
    import sounddevice

    name = AudioSettings(driver="audio").device
    find_input(sounddevice.query_devices(), name)
    yield {"driver": "audio", "device": name}


def find_health() -> Iterator[Table]:
    if shutil.which("tegrastats") or find_spec("jtop"):
        yield {"driver": "jetson"}


FINDERS: list[Callable[[], Iterator[Table]]] = [find_lidars, find_camera, find_serial, find_microphone, find_health]


def draft_settings(bus: Path) -> str:
    if is_running(bus):
        raise InputError("deltarig is running and holds the devices; run `sudo systemctl stop deltarig` first")
    found: list[Table] = []
    notes = ["Drafted by `deltarig doctor --draft`. Check it with `deltarig doctor`."]
    for finder in FINDERS:
        try:
            found.extend(finder())
        except (DeviceError, OSError) as error:
            notes.append(f"Note: {error}")
    parts = [_comment("\n".join(notes)), tomli_w.dumps({"unit": {"name": socket.gethostname()}})]
    for example in EXAMPLES:
        name = DRIVERS[example["driver"]].kind
        tables = [table for table in found if table["driver"] == example["driver"]]
        parts += [_sensor(f"{name}{n}" if n > 1 else name, table) for n, table in enumerate(tables, 1)]
        if not tables:
            parts.append(_comment(f"Not found:\n{_sensor(name, example)}"))
    parts.append(_comment("If fitted, by their pins on the header:\n[panel]\nbutton = 29\nled = 31\nbuzzer = 33"))
    return "\n".join(parts)


def _sensor(name: str, table: Table) -> str:
    return tomli_w.dumps({"sensors": {name: table}})


def _comment(text: str) -> str:
    """TOML allows no control characters in one, and a device may have any name."""
    return "".join(f"# {''.join(filter(str.isprintable, line))}\n" for line in text.splitlines())
