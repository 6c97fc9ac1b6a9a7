"""Make new views of frames: a part of each, with things pasted on, in other light."""

import math
import random

import torch
from torch import Tensor
from torch.nn import functional

from deltarig.training.blur.cutouts import Cutouts, grained, paste
from deltarig.training.street.augment import Draw, expose

CROP = 288, 384
ZOOMS = 0.85, 1.9


def views(pictures: Tensor, classes: Tensor, cutouts: Cutouts, pastes: int) -> tuple[Tensor, Tensor]:
    """From bytes to pictures with values of 0 to 1, and their classes at half that size."""
    draw = Draw(len(pictures), pictures.device)
    pictures, classes = (torch.cat(each) for each in zip(*map(_cropped, pictures, classes), strict=True))
    for _ in range(pastes):
        pictures, classes = paste(pictures, classes, cutouts)
    pictures = grained(pictures, pictures.roll(2, 0).flip(2), draw.between(0, 0.8) * draw.chance(0.15))
    lamps = functional.interpolate(draw.between(-2.2, 0, 12).view(-1, 1, 3, 4), CROP, mode="bilinear")
    night = (lamps + draw.between(-0.3, 0.3, 3)) * draw.chance(0.12)
    return expose(pictures * night.exp(), draw, 0.5), classes[:, ::2, ::2]


def _cropped(picture: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
    """Zoom in on a part, more often a low one, and perhaps mirror it. Gives batches of one."""
    zoom, stretch = math.exp(random.uniform(*map(math.log, ZOOMS))), math.exp(random.uniform(-0.1, 0.15))
    height, width = min(round(CROP[0] / zoom * stretch), len(classes)), round(CROP[1] / zoom / stretch)
    top = round(random.triangular(mode=0.7) * (len(classes) - height))
    left = random.randint(0, classes.shape[1] - width)
    part = torch.cat([picture, classes[None]])[None, :, top : top + height, left : left + width]
    if random.random() < 0.5:
        part = part.flip(3)
    rgb = functional.interpolate(part[:, :3] / 255, CROP, mode="bilinear")
    return rgb, functional.interpolate(part[:, 3:], CROP, mode="nearest-exact")[:, 0]
