"""Uncompressed pictures: their planes, their brightness, turning them upright, and scaling on the CPU."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from av import VideoFrame

PIXEL_BYTES = {"bgra": 4, "yuyv422": 2, "yuv420p": 1}  # in a plane, of the formats that cameras give


def planes(frame: VideoFrame) -> list[np.ndarray]:
    """View each plane as rows of bytes, with no copy."""
    pixel_bytes = PIXEL_BYTES[frame.format.name]
    buffers: Any = frame.planes
    return [
        np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)[: plane.height, : plane.width * pixel_bytes]
        for plane in buffers
    ]


def brightness(frame: VideoFrame) -> np.ndarray:
    """View a frame's luma, or its green, which is most of that."""
    first = 1 if frame.format.name == "bgra" else 0
    return planes(frame)[0][:, first :: PIXEL_BYTES[frame.format.name]]


class Turn(NamedTuple):
    """How a player turns or mirrors a file's pictures: a camera may hang upside down."""

    transposed: bool = False
    mirrored: bool = False  # left to right, after transposing
    flipped: bool = False  # top to bottom

    @classmethod
    def of(cls, frame: VideoFrame) -> Turn:
        """Read a frame's display matrix, to the nearest quarter turn."""
        matrix: Any = frame.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return cls()
        x_by_x, y_by_x, _, x_by_y, y_by_y = np.frombuffer(matrix, np.int32)[:5].tolist()
        if abs(y_by_x) > abs(x_by_x):
            return cls(True, x_by_y < 0, y_by_x < 0)
        return cls(False, x_by_x < 0, y_by_y < 0)

    def __call__(self, picture: np.ndarray) -> np.ndarray:
        """View a picture or a plane upright."""
        if self.transposed:
            picture = picture.swapaxes(0, 1)
        return picture[:: -1 if self.flipped else 1, :: -1 if self.mirrored else 1]


AS_STORED = Turn()


class Scaler:
    """Frames of any size and format to I420 pictures. 4:2:0 needs even sizes: an odd last row or column is doubled."""

    def __init__(self, width: int, height: int, turn: Turn = AS_STORED) -> None:
        """The size is that after the turn."""
        from av.video.reformatter import VideoReformatter

        self._size, self._turn = (height, width) if turn.transposed else (width, height), turn
        self.width, self.height = width + width % 2, height + height % 2
        self._reformatter: Any = VideoReformatter()

    def __call__(self, frame: VideoFrame) -> np.ndarray:
        scaled = self._reformatter.reformat(
            frame, *self._size, "yuv420p", dst_colorspace="ITU601", dst_color_range="MPEG", threads=1
        )
        luma, blue, red = (self._turn(plane) for plane in planes(scaled))
        picture = np.empty((self.height * 3 // 2, self.width), np.uint8)
        rows, columns = luma.shape
        picture[:rows, :columns] = luma
        picture[:rows, columns:] = luma[:, -1:]
        picture[rows : self.height] = picture[rows - 1]
        np.stack([blue, red], out=picture[self.height :].reshape(2, *blue.shape))
        return picture
