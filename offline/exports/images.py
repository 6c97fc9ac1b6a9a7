"""Pictures as the bytes of image files."""

import cv2
import numpy as np


def encoded(suffix: str, image: np.ndarray, *options: int) -> bytes:
    """Of one channel, or of red, green and blue."""
    return cv2.imencode(suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if image.ndim == 3 else image, options)[
        1
    ].tobytes()


def jpeg(rgb: np.ndarray, quality: int) -> bytes:
    return encoded(".jpg", rgb, cv2.IMWRITE_JPEG_QUALITY, quality)
