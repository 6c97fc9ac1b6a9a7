"""Photos whose terms allow commercial use, from three of Debian's packages."""

import io
import re
from pathlib import Path

import numpy as np
from PIL import Image

from deltarig.core.errors import InputError
from deltarig.perception.sidewalk_classes import BACKGROUND, CAR, PERSON
from deltarig.training.blur.cutouts import Cutout

PACKAGES = "gcompris-qt-data python3-skimage tuxpaint-stamps-default"
LONGER_SIDE_PX = 640
SOURCES = [
    {
        "name": "Photos of monuments and musicians, from Debian's gcompris-qt-data",
        "credit": "the GCompris project and the photographers that it names",
        "licence": "GPL-3.0 or later, as Debian states for the package",
    },
    {
        "name": "Cut-out photos, from Debian's tuxpaint-stamps-default",
        "credit": "B. Kendrick and Tux Paint's contributors",
        "licence": "GPL-2.0",
    },
    {
        "name": "Six sample photos, from Debian's python3-skimage",
        "credit": "the scikit-image team, NASA, SpaceX, L. Varshney and CC0Textures",
        "licence": "CC0 or public domain",
    },
]
SAMPLES = "astronaut.png", "camera.png", "rocket.jpg", "brick.png", "grass.png", "gravel.png"
# There are two people among the stamps. Mammals stand in for more: they have limbs, faces and real shading.
STAMPS = {
    PERSON: ["people/*", "people/toys/*", "animals/mammals/**/*"],
    CAR: [
        "vehicles/auto/*",
        "vehicles/masstransit/*",
        "vehicles/construction/*",
        "vehicles/**/*truck",
        "vehicles/*wheel*",
    ],
    BACKGROUND: ["town/*", "town/roadsigns/*", "town/monuments/*", "plants/*", "plants/trees/*"],
}


def photos(root: Path) -> list[np.ndarray]:
    """Read the whole photos from under `root`, where the packages are installed or unpacked."""
    pictures = [Image.open(_files(root, f"usr/lib/python3/dist-packages/skimage/data/{name}")[0]) for name in SAMPLES]
    for name in "explore_monuments", "explore_world_music":
        archive = _files(root, f"usr/share/gcompris-qt/rcc/{name}.rcc")[0].read_bytes()
        # Qt's resource files hold WebP pictures as they are, and each states its own length.
        for start in re.finditer(b"RIFF(....)WEBP", archive, re.DOTALL):
            end = start.end(1) + int.from_bytes(start[1], "little")
            pictures.append(Image.open(io.BytesIO(archive[start.start() : end])))
    return [_small(picture, "RGB") for picture in pictures]


def stamps(root: Path, kind: int) -> list[Cutout]:
    files = [file for pattern in STAMPS[kind] for file in _files(root, f"usr/share/tuxpaint/stamps/{pattern}.png")]
    return [Cutout(_small(Image.open(file), "RGBA"), kind) for file in files if "cartoon" not in file.parts]


def _files(root: Path, pattern: str) -> list[Path]:
    if not (files := sorted(root.glob(pattern))):
        raise InputError(f"{root / pattern}: not found; run `apt-get install {PACKAGES}`")
    return files


def _small(picture: Image.Image, mode: str) -> np.ndarray:
    picture = picture.convert(mode)
    picture.thumbnail((LONGER_SIDE_PX, LONGER_SIDE_PX))
    return np.array(picture)
