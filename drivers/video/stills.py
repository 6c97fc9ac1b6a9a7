"""Store still pictures, such as a drive's photos or a bag's images, as a camera's stream."""

import numpy as np

from deltarig.core import limits
from deltarig.core.errors import InputError
from deltarig.core.records import Stamps
from deltarig.core.source import Outlet, Source
from deltarig.drivers.video.encoders import X264
from deltarig.drivers.video.frames import VideoWriter

BITS_PER_PIXEL = 4  # a ceiling; the encoder aims at a constant quality, and such pictures have little in common


class StillLog:
    """Encodes pictures as H.264, each with its own stamp. `close` must follow the last."""

    def __init__(self, source: Source, file: str, fps: float, sensor: str = "camera") -> None:
        """`file` names where the pictures come from, and `fps` is their usual rate."""
        self._source, self._file, self._fps, self._sensor = source, file, fps, sensor
        self._run: tuple[tuple[int, ...], Outlet, VideoWriter] | None = None

    def send(self, picture: np.ndarray, stamp_ns: int) -> None:
        """Log H x W x 3 uint8 of red, green and blue, or H x W of grey. Another size begins another run."""
        from av import VideoFrame

        height, width = size = picture.shape[:2]
        if width * height > limits.VIDEO_PIXELS:
            most = limits.VIDEO_PIXELS // limits.MB
            raise InputError(f"{self._file}: a frame may have {most} million pixels at most")
        if self._run is None or self._run[0] != size:
            self.close()
            info = {"format": X264.format, "width": width, "height": height, "fps": self._fps, "file": self._file}
            outlet = self._source.open("camera", info, sensor=self._sensor)
            encoder = X264(
                width, height, self._fps, min(max(10**5, round(BITS_PER_PIXEL * width * height * self._fps)), 10**9)
            )
            self._run = size, outlet, VideoWriter(outlet, encoder, self._fps)
        frame = VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24" if picture.ndim == 3 else "gray")
        self._run[2].write(frame, Stamps.unfitted([stamp_ns]))

    def close(self) -> None:
        if self._run:
            _, outlet, writer = self._run
            writer.close()
            self._source.close(outlet)
            self._run = None
