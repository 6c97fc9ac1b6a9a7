"""The video encoder, and each model in TensorRT against ONNX Runtime."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from deltarig.core.errors import DeltarigError, DeviceError, InputError
from deltarig.core.settings import Settings
from deltarig.daemon.processes import LOAD_S
from deltarig.deploy.doctor.finding import Finding
from deltarig.deploy.doctor.stock import import_error
from deltarig.drivers.video import encoders
from deltarig.drivers.zed.driver import Settings as CameraSettings
from deltarig.perception.choice import file_for_step
from deltarig.perception.model import load_model
from deltarig.perception.tags import Yamnet

GPU_LIBRARIES = ("tensorrt", "pycuda.driver")


def check_encoders(settings: Settings) -> Iterator[Finding]:
    for name, sensor in settings.sensors.items():
        if isinstance(sensor, CameraSettings):
            yield _check_encoder(f"{name} encoder", sensor)


def _check_encoder(check: str, camera: CameraSettings) -> Finding:
    """Encode a second of a moving pattern, at the size that is stored."""
    width, height = 2 * camera.eye_width, camera.eye_height + camera.eye_height % 2
    pattern = np.add.outer(np.arange(height * 3 // 2), np.arange(width)).astype(np.uint8)
    make, frames = encoders.choose_encoder(camera.hardware_encoder), []
    try:
        encoder = make(width, height, camera.fps, round(camera.bitrate_mbit_s * 1e6))
        try:
            for number in range(camera.fps):
                frames += encoder.encode(np.roll(pattern, 4 * number, axis=1), key=not number)
        finally:
            frames += encoder.close()
    except DeviceError as error:
        return Finding(check, "fail", str(error), "set `hardware_encoder = false`")
    software = make is encoders.X264
    found = f"{encoder.format} in {'software' if software else 'hardware'}: {len(frames)} of {camera.fps} frames"
    if len(frames) != camera.fps:
        return Finding(check, "fail", found, "set `hardware_encoder = false`")
    if software and camera.hardware_encoder and encoders.JETSON_RELEASE.exists():
        remedy = "install nvidia-l4t-gstreamer and gstreamer1.0-plugins-bad, or set `hardware_encoder = false`"
        return Finding(check, "warn", f"{found}; the Jetson's encoder does not work", remedy)
    return Finding(check, "ok", found)


def check_models(settings: Settings) -> Iterator[Finding]:
    for step in settings.running_steps:
        path = file_for_step(step, settings.perception)
        if step == "tags":
            yield check_tags(path)
        elif path:
            yield check_model(step, path)


def check_tags(path: Path | None) -> Finding:
    try:
        return Finding("tags model", "ok", f"gives {len(Yamnet(path).classes)} tags in LiteRT, on the CPU")
    except DeltarigError as error:
        return Finding("tags model", "fail", str(error), "mend that, or take `tags` out of `perception.steps`")


def check_model(step: str, path: Path | None) -> Finding:
    """Load a model and judge it by its backend: an engine is put to use only once it agrees with ONNX Runtime."""
    check = f"{step} model"
    try:
        model = load_model(step, path)
    except InputError as error:
        return Finding(check, "fail", str(error), "mend `perception.models`, or run `make deploy` again")
    except DeltarigError as error:
        return Finding.of_problem(check, str(error))
    model.wait_for_engine(LOAD_S)
    if model.backend == "tensorrt":
        return Finding(check, "ok", "runs in TensorRT, which agrees with ONNX Runtime")
    found = f"runs in ONNX Runtime, on the CPU: {model.fallback_reason}"
    if not any(map(import_error, GPU_LIBRARIES)):
        return Finding(check, "fail", found, "use the TensorRT and CUDA of this JetPack, as a user in video and render")
    if encoders.JETSON_RELEASE.exists():
        return Finding(check, "warn", found, "run the command given above for TensorRT or PyCUDA")
    return Finding(check, "ok", "runs in ONNX Runtime; this is no Jetson, and has no TensorRT to compare")
