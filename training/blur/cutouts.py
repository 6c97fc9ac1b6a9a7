"""People, vehicles and things that look like them, cut out of pictures and pasted onto others."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from deltarig.training.street.augment import Draw
from deltarig.training.street.data import Pair

SIDE_PX = 192  # each is stored stretched to this square
LEAST_PX = 44  # of its longer side
MOST_FILLED = 0.9  # of its box: one that fills more was labelled as a box
PASTED_PX = 18, 800  # the range of its longer side


class Cutout(NamedTuple):
    rgba: np.ndarray
    kind: int  # its class


class Cutouts(NamedTuple):
    rgba: Tensor  # n x 4 x SIDE_PX x SIDE_PX, bytes
    kinds: Tensor
    sizes_px: Tensor  # n x 2: height and width, as each was seen
    shares: Tensor  # of the draws

    @classmethod
    def of(cls, groups: Sequence[tuple[Sequence[Cutout], float]]) -> Cutouts:
        """Each group is drawn by its share, and within it the large ones more often, as they have more detail."""
        cutouts: list[Cutout] = []
        shares = []
        for group, share in groups:
            longer_px = np.array([min(max(each.rgba.shape[:2]), SIDE_PX) for each in group])
            cutouts += group
            shares += (share * longer_px / longer_px.sum()).tolist()
        squares = np.stack([cv2.resize(each.rgba, (SIDE_PX,) * 2, interpolation=cv2.INTER_AREA) for each in cutouts])
        return cls(
            torch.from_numpy(squares).permute(0, 3, 1, 2),
            torch.tensor([each.kind for each in cutouts], dtype=torch.uint8),
            torch.tensor([each.rgba.shape[:2] for each in cutouts], dtype=torch.float),
            torch.tensor(shares),
        )


def cut_out(pairs: Iterable[Pair], *kinds: int) -> list[Cutout]:
    """Cut out each connected patch of these classes that is large enough."""
    return [cutout for pair in pairs for kind in kinds for cutout in _patches(pair, kind)]


def _patches(pair: Pair, kind: int) -> Iterator[Cutout]:
    rgb, classes = pair
    _, numbers, patches, _ = cv2.connectedComponentsWithStats((classes == kind).view(np.uint8))
    for number, (left, top, width, height, area) in enumerate(patches[1:], 1):
        is_sliver = min(width, height) < LEAST_PX / 4
        if max(width, height) >= LEAST_PX and not is_sliver and area <= MOST_FILLED * width * height:
            box = np.s_[top : top + height, left : left + width]
            yield Cutout(np.dstack([rgb[box], np.uint8(255) * (numbers[box] == number)]), kind)


def paste(pictures: Tensor, classes: Tensor, cutouts: Cutouts) -> tuple[Tensor, Tensor]:
    """Paste one cutout onto each of a batch of pictures, whose values are 0 to 1. Large ones are partly seen."""
    count, _, height, width = pictures.shape
    draw, picks = Draw(count, pictures.device), cutouts.shares.multinomial(count, replacement=True)
    rgba, sizes_px = cutouts.rgba[picks] / 255, cutouts.sizes_px[picks][..., None, None]
    longer_px = draw.between(math.log(PASTED_PX[0]), math.log(PASTED_PX[1])).exp()
    colours = _dressed(rgba[:, :3].where(longer_px > SIDE_PX / 3, _soft(rgba[:, :3], 4)), pictures, draw)
    half_px = sizes_px * longer_px / sizes_px.amax(1, keepdim=True) * draw.between(-0.12, 0.12, 2).exp() / 2

    centre_y = height * draw.between(0.25, 0.75) + half_px[:, :1] * draw.between(-0.8, 1)
    down = torch.arange(height)[:, None] - centre_y
    right = torch.arange(width) - width * draw.between(0, 1)
    right = right.where(draw.chance(0.5), -right)
    roll = draw.between(-0.1, 0.1).where(draw.chance(0.95), draw.between(-math.pi / 2, math.pi / 2))  # some lie
    x, y = right * roll.cos() - down * roll.sin(), right * roll.sin() + down * roll.cos()
    grid = torch.stack([(x / half_px[:, 1:])[:, 0], (y / half_px[:, :1])[:, 0]], -1)
    rgb = functional.grid_sample(colours, grid, padding_mode="border", align_corners=False)
    cover = functional.grid_sample(_soft(rgba[:, 3:], 2), grid, align_corners=False)
    # An enlarged cutout is soft, and a real person so near is not.
    rgb = grained(rgb, pictures.roll(1, 0).flip(2), draw.between(0, 1) * (longer_px > SIDE_PX) * draw.chance(0.6))
    return pictures.lerp(rgb, cover), classes.where(cover[:, 0] < 0.5, cutouts.kinds[picks, None, None])


def grained(pictures: Tensor, others: Tensor, strength: Tensor) -> Tensor:
    """Lay the fine detail of other pictures over these."""
    logs = (others.mean(1, keepdim=True) + 0.1).log()
    return (pictures * (strength * (logs - _soft(logs, 8))).exp()).clamp(0, 1)


def _soft(pictures: Tensor, cell_px: int) -> Tensor:
    return functional.interpolate(functional.avg_pool2d(pictures, cell_px), pictures.shape[2:], mode="bilinear")


def _dressed(rgb: Tensor, pictures: Tensor, draw: Draw) -> Tensor:
    """Change the cutouts' colours, in bands from top to bottom, and light them somewhat as their pictures are lit."""
    bands = (draw.between(-0.6, 0.6, 12) * draw.chance(0.5)).view(-1, 3, 4, 1)
    light = (pictures.mean((1, 2, 3), keepdim=True) / 0.4) ** draw.between(0, 1) * draw.between(-0.6, 0.5).exp()
    return (rgb * light * functional.interpolate(bands, (SIDE_PX, 1), mode="bilinear").exp()).clamp(0, 1)
