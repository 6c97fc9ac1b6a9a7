"""What a stock JetPack lacks for these settings, and the command that the keeper can run to mend each.

A cure changes the power mode or the kernel, removes a package or accepts a licence, so deploy leaves it to the keeper.
"""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from deltarig.core.settings import Settings
from deltarig.deploy.doctor.finding import Finding
from deltarig.deploy.machine import VENDOR, ZED_SDK
from deltarig.drivers.zed.settings import Settings as CameraSettings
from deltarig.kernels import inference
from deltarig.perception.choice import file_for_step

POWER_MODES = Path("/etc/nvpmodel.conf")
USB_DEVICES, MODULES = Path("/sys/bus/usb/devices"), Path("/lib/modules", os.uname().release)
BRLTTY_RULES, OWN_RULES = Path("/usr/lib/udev/rules.d/85-brltty.rules"), Path("/etc/udev/rules.d")
CUDA_COMPILER = Path("/usr/local/cuda/bin/nvcc")
BRIDGES = {  # the kernel module of each USB serial bridge
    "1a86:7523": "ch341",
    "1a86:7522": "ch341",
    "10c4:ea60": "cp210x",
    "0403:6001": "ftdi_sio",
    "0403:6015": "ftdi_sio",
    "067b:2303": "pl2303",
}
CH341_SOURCE = "https://github.com/WCHSoftGroup/ch341ser_linux"
ZED_INSTALLER = "https://download.stereolabs.com/zedsdk/5.4/l4t{}.{}/jetsons"
IMPORT_S = 120
INSTALL = "sudo apt-get update && sudo apt-get install -y --no-remove"
IN_SCRATCH = 'cd "$(mktemp -d)"'
# With a target, pip leaves JetPack's own packages alone, and JetPack 7 lets it run.
INTO_VENDOR = f"sudo env PIP_TARGET={VENDOR} PIP_UPGRADE=1"


class Lack(NamedTuple):
    check: str
    found: str
    command: str
    stops: bool  # a deploy: a sensor, or every model, would be missing

    def finding(self) -> Finding:
        return Finding(self.check, "fail" if self.stops else "warn", self.found, f"run `{self.command}`")


def lacks(settings: Settings) -> Iterator[Lack]:
    """Yield what is lacking, in an order in which the commands can be run. The last may reboot the unit."""
    yield from serial_bridges()
    if uses_zed_sdk(settings):
        yield from zed_sdk()
    if onnx_steps(settings):
        if inference.JETPACK.exists():
            yield from gpu_libraries()
        yield from offline_cores()


def uses_zed_sdk(settings: Settings) -> bool:
    return any(isinstance(sensor, CameraSettings) and not sensor.device for sensor in settings.sensors.values())


def onnx_steps(settings: Settings) -> list[str]:
    """List the running steps that load a model in ONNX Runtime."""
    steps = [step for step in settings.running_steps if step != "tags"]
    return [step for step in steps if file_for_step(step, settings.perception)]


def offline_cores() -> Iterator[Lack]:
    if not inference.offline_cores_abort():
        return
    found = "some CPU cores are off, with which this ONNX Runtime aborts, so no model can run"
    if mode := mode_with_all_cores(_text(POWER_MODES)):
        number, name = mode
        found += f". The command sets the power mode {name}, and may reboot the unit"
        yield Lack("power mode", found, f"echo yes | sudo nvpmodel -m {number}", stops=True)
    else:
        yield Lack("power mode", found, f"echo 1 | sudo tee {inference.CORES}/cpu*/online", stops=True)


def mode_with_all_cores(conf: str) -> tuple[str, str] | None:
    """Find the number and name of the most frugal mode in nvpmodel's file that switches no core off."""
    conf = re.sub(r"#.*", "", conf)
    modes = re.findall(r"<\s*POWER_MODEL\s+ID=(\d+)\s+NAME=(\w+)\s*>([^<]*)", conf)
    whole = [(number, name) for number, name, body in modes if not re.search(r"CPU_ONLINE\s+CORE_\d+\s+0", body)]

    def watts(mode: tuple[str, str]) -> float:
        limit = re.search(r"(\d+)W", mode[1])
        return float(limit[1]) if limit else float("inf")

    return min(whole, key=watts, default=None)


def serial_bridges() -> Iterator[Lack]:
    """Find the USB serial bridges that are plugged in and have no port."""
    portless = {}
    for device in sorted(USB_DEVICES.glob("*")):
        usb_id = f"{_text(device / 'idVendor').strip()}:{_text(device / 'idProduct').strip()}"
        if usb_id in BRIDGES and not any(device.glob("*:*/tty*")):
            portless[BRIDGES[usb_id]] = usb_id
    known = _text(MODULES / "modules.dep") + _text(MODULES / "modules.builtin")
    has_brltty = BRLTTY_RULES.exists() and not os.path.lexists(OWN_RULES / BRLTTY_RULES.name)
    for module, usb_id in portless.items():
        causes, commands = [], []
        if has_brltty:
            causes.append("brltty takes such cables for braille displays")
            commands.append("sudo apt-get purge -y brltty")
        if f"/{module}.ko" not in known:
            causes.append(f"the kernel has no {module} driver")
            if module == "ch341":
                commands += [f"{INSTALL} git make gcc nvidia-l4t-kernel-headers", IN_SCRATCH]
                commands += [f"git clone --depth 1 {CH341_SOURCE} .", "sudo make -C driver install"]
            else:
                commands.append(f"{INSTALL} --reinstall nvidia-l4t-kernel")
        # Only a new probe binds a cable that brltty has held.
        commands += [f"sudo modprobe -r {module}", f"sudo modprobe {module}"]
        found = f"a serial cable (USB {usb_id}) has no port: {', and '.join(causes) or 'no driver has taken it'}"
        yield Lack("serial cable", found, " && ".join(commands), stops=True)


def zed_sdk() -> Iterator[Lack]:
    if not (error := import_error("pyzed.sl")):
        return
    loss = "so the camera gives unrectified video, and no depth or IMU"
    commands = [f"{INSTALL} python3-pip python3-requests", IN_SCRATCH]
    has_sdk = ZED_SDK.exists()
    if has_sdk:
        found = f"the ZED SDK's Python module does not load ({error}), {loss}"
    else:
        found = f"there is no ZED SDK, {loss}. Its installer asks you to accept its licence"
        version = re.search(r"R(\d+) \(release\), REVISION: (\d+)", _text(inference.JETPACK))
        if not version:
            yield Lack("ZED SDK", found, f"{INTO_VENDOR} python3 {ZED_SDK}/get_python_api.py", stops=False)
            return
        commands[0] += " wget zstd"
        commands += [f"wget -O sdk.run {ZED_INSTALLER.format(*version.groups())}", "bash sdk.run -- skip_python"]
    commands.append(f"{INTO_VENDOR} python3 {ZED_SDK}/get_python_api.py")
    yield Lack("ZED SDK", found, " && ".join(commands), stops=has_sdk)


def gpu_libraries() -> Iterator[Lack]:
    loss = "so the models run on the CPU"
    if error := import_error("tensorrt"):
        package = "nvidia-l4t-dla-compiler" if "libnvdla" in error else "python3-libnvinfer"
        yield Lack("TensorRT", f"it does not load ({error}), {loss}", f"{INSTALL} {package}", stops=False)
    if error := import_error("pycuda.driver"):
        packages = "python3-pip python3-dev g++"
        if not CUDA_COMPILER.exists():
            packages += " nvidia-jetpack"
        build = f'{INTO_VENDOR} PATH="{CUDA_COMPILER.parent}:$PATH" python3 -m pip install pycuda'
        yield Lack("PyCUDA", f"it does not load ({error}), {loss}", f"{INSTALL} {packages} && {build}", stops=False)


def import_error(module: str) -> str:
    """Say why a module does not import, or nothing. Another process tries, since a maker's library may crash."""
    command = [sys.executable, "-c", f"import {module}"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", cwd="/", timeout=IMPORT_S)
    except subprocess.TimeoutExpired:
        return "it hangs"
    if not done.returncode:
        return ""
    return done.stderr.strip().rpartition("\n")[2] or f"it crashes with status {done.returncode}"


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
