"""Image and CompressedImage messages as arrays, and a CameraInfo as a lens. Bad ones raise ValueError."""

import io
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

import cv2
import numpy as np

from deltarig.core import limits
from deltarig.core.settings import Lens

# By encoding: the type and number of a pixel's values, and OpenCV's conversion to RGB where one is needed.
PICTURES: dict[str, tuple[str, int, str]] = {
    **dict.fromkeys(("mono8", "8uc1"), ("u1", 1, "")),
    "mono16": ("u2", 1, ""),
    **{f"rgb{bits}": (f"u{bits // 8}", 3, "") for bits in (8, 16)},
    **{
        f"{order}{bits}": (f"u{bits // 8}", len(order), order.upper() + "2RGB")
        for order in ("bgr", "rgba", "bgra")
        for bits in (8, 16)
    },
    "8uc3": ("u1", 3, "BGR2RGB"),
    "8uc4": ("u1", 4, "BGRA2RGB"),
    **{
        f"bayer_{order}{bits}": (f"u{bits // 8}", 1, f"Bayer{order.upper()}2RGB")
        for order in ("rggb", "bggr", "gbrg", "grbg")
        for bits in (8, 16)
    },
    **dict.fromkeys(("yuv422", "uyvy"), ("u1", 2, "YUV2RGB_UYVY")),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), ("u1", 2, "YUV2RGB_YUY2")),
}
DEPTHS = {"16uc1": "u2", "32fc1": "f4"}  # in millimetres, and in metres
DEPTH_HEADER = struct.Struct("<4xff")  # of compressedDepth: metres are the first, over a value less the second


class Optics(NamedTuple):
    lens: Lens
    right_m: float  # of a stereo pair's left eye
    straighten: Callable[[np.ndarray], np.ndarray] | None  # makes a picture fit the lens


def encoding_of(image: Any) -> str:
    return str(image.encoding if hasattr(image, "encoding") else image.format.partition(";")[0]).strip().lower()


def picture_of(image: Any) -> np.ndarray:
    """Return H x W x 3 uint8 of red, green and blue, or H x W of grey."""
    encoding = encoding_of(image)
    if hasattr(image, "format"):
        pixels = _decompressed(image.data)
        conversion = PICTURES[encoding][2] if encoding in PICTURES and "bayer" in encoding and pixels.ndim == 2 else ""
        if "compressed rgb" in image.format and pixels.ndim == 3:  # red was given to the encoder as blue
            conversion = "BGR2RGB"
    elif encoding in PICTURES:
        kind, channels, conversion = PICTURES[encoding]
        pixels = _pixels(image, kind, channels)
    else:
        raise ValueError(f"its encoding, {encoding!r:.40}, is not one of pictures")
    if pixels.dtype != np.uint8:
        pixels = (pixels >> 8).astype(np.uint8)
    try:
        return cv2.cvtColor(pixels, getattr(cv2, f"COLOR_{conversion}")) if conversion else pixels
    except cv2.error:
        raise ValueError(f"its size does not suit {encoding}") from None


def depth_mm_of(image: Any) -> np.ndarray:
    """Return H x W millimetres, with zero or NaN where the depth is unknown."""
    kind = DEPTHS.get(encoding_of(image))
    if kind and not hasattr(image, "format"):
        return _pixels(image, kind, 1) * (1000 if kind == "f4" else 1)
    if not kind or "compressedDepth" not in image.format:
        raise ValueError("it holds no depths")
    values = _decompressed(image.data[DEPTH_HEADER.size :])
    if kind == "u2":
        return values
    scale_m, offset = DEPTH_HEADER.unpack_from(image.data)
    return np.where(values > 0, 1000 * scale_m / (values - np.float64(offset)), 0)


def _pixels(image: Any, kind: str, channels: int) -> np.ndarray:
    form = np.dtype(kind).newbyteorder(">" if image.is_bigendian else "<")
    row_bytes = image.width * channels * form.itemsize
    if not 0 < row_bytes <= image.step or not 0 < image.height * image.step <= len(image.data):
        raise ValueError(f"{len(image.data)} bytes do not hold {image.height} rows of {image.width} pixels")
    steps = image.step, channels * form.itemsize, form.itemsize
    pixels = np.ndarray((image.height, image.width, channels), form, image.data, 0, steps).astype(kind)
    return pixels[..., 0] if channels == 1 else pixels


def _decompressed(data: np.ndarray) -> np.ndarray:
    try:
        with limits.open_picture(io.BytesIO(data.data), ("JPEG", "PNG", "TIFF", "WEBP")) as picture:
            return np.asarray(picture if picture.mode in ("L", "I", "I;16", "RGB") else picture.convert("RGB"))
    except (OSError, SyntaxError):
        raise ValueError("it is no whole JPEG or PNG") from None


def optics_of(info: Any, shape: tuple[int, ...], is_rectified: bool) -> Optics:
    """Describe the camera whose pictures have this shape. They may be a scaled copy of those that it describes."""
    distortion, intrinsics, turn, projection = (
        np.array(getattr(info, name if hasattr(info, name) else name.upper()), float) for name in "dkrp"
    )
    intrinsics, projection = intrinsics.reshape(3, 3), projection.reshape(3, 4)
    if not projection[0, 0]:
        projection[:, :3] = intrinsics
    if not (projection[0, 0] > 0 and projection[1, 1] > 0 and np.isfinite(projection).all()):
        raise ValueError("it is of a camera that is not calibrated")
    height, width = shape[:2]
    scale = width / (info.width or width)
    if abs((info.height or height) * scale - height) >= 1 or info.roi.width not in (0, info.width):
        raise ValueError(f"it is for {info.width} x {info.height} pixels or a part of them, not {width} x {height}")
    scaling = np.array([[scale, 0, (scale - 1) / 2], [0, scale, (scale - 1) / 2], [0, 0, 1]])
    intrinsics, projection = scaling @ intrinsics, scaling @ projection
    (fx_px, _, cx_px, shift_px), (_, fy_px, cy_px, _) = projection[:2].tolist()
    optics = Optics(Lens(fx_px=fx_px, fy_px=fy_px, cx_px=cx_px, cy_px=cy_px), -shift_px / fx_px, None)
    is_fisheye = info.distortion_model in ("equidistant", "fisheye")
    if is_rectified or not (distortion.any() or is_fisheye):
        if not is_rectified and intrinsics[0, 0] > 0 and intrinsics[1, 1] > 0:
            (fx_px, _, cx_px), (_, fy_px, cy_px) = intrinsics[:2].tolist()
            return optics._replace(lens=Lens(fx_px=fx_px, fy_px=fy_px, cx_px=cx_px, cy_px=cy_px))
        return optics
    unknown = ValueError(f"its distortion is of an unknown kind: {info.distortion_model!r:.40}")
    if not is_fisheye and info.distortion_model not in ("plumb_bob", "rational_polynomial", "radtan"):
        raise unknown
    mapper: Any = cv2.fisheye if is_fisheye else cv2
    turn = turn.reshape(3, 3) if turn.any() else np.eye(3)
    try:
        sources = mapper.initUndistortRectifyMap(
            intrinsics, distortion[:4] if is_fisheye else distortion, turn, projection, (width, height), cv2.CV_16SC2
        )
    except cv2.error:
        raise unknown from None
    return optics._replace(straighten=lambda picture: cv2.remap(picture, sources[0], sources[1], cv2.INTER_LINEAR))
