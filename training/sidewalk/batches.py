"""Vary a batch of examples where it lies. Nothing here waits for the GPU, so a CUDA graph can record it all."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from deltarig.kernels.lidar_features import FEATURES, SIZE
from deltarig.offline.labels.folder import UNKNOWN

_SHINE = slice(FEATURES.index("floor_reflectivity"), FEATURES.index("reflectivity") + 1)


class Batch(NamedTuple):
    grids: Tensor  # batch x FEATURES x SIZE x SIZE; int8 in a pool of examples, else -1 to 1
    places: Tensor  # batch x points x 3
    labels: Tensor  # batch x points

    def uniform(self, low: float = 0, high: float = 1) -> Tensor:
        """A number for each example, batch x 1."""
        return torch.rand(len(self.grids), 1, device=self.grids.device) * (high - low) + low

    def drawn(self, rows: Tensor, count: int) -> Batch:
        """Some of these rows of a pool."""
        chosen = rows[torch.randint(len(rows), (count,), device=rows.device)]
        return Batch(self.grids[chosen] / 127, self.places[chosen], self.labels[chosen])


def mirrored(batch: Batch) -> Batch:
    grids, places = batch.grids, batch.places.clone()
    for axis in (0, 1):
        flip = batch.uniform() < 0.5
        grids = torch.where(flip[..., None, None], grids.flip(2 + axis), grids)
        places[..., axis] = torch.where(flip, SIZE - places[..., axis], places[..., axis])
    return Batch(grids, places, batch.labels)


def spliced(batch: Batch, axis: int, share: float) -> Batch:
    """Give a share of the examples a band of another's street: across it for axis 0, along it for axis 1."""
    start = (batch.uniform(0.3, 0.7) * SIZE).floor()
    end = start + (batch.uniform(0.1, 0.9) * SIZE).floor() * (batch.uniform() < share)
    cells = torch.arange(SIZE, device=start.device)
    band = (cells >= start) & (cells < end)
    other = Batch(*(column.roll(1 + axis, 0) for column in batch))
    grids = torch.where(band[:, None, None, :] if axis else band[:, None, :, None], other.grids, batch.grids)
    # Both sets of points are in random order, so pairing them loses none but at random.
    own, new = ((places[..., axis] >= start) & (places[..., axis] < end) for places in (batch.places, other.places))
    taken = new & (own | (torch.arange(own.shape[1], device=own.device) % 2 == 0))
    places = torch.where(taken[..., None], other.places, batch.places)
    return Batch(grids, places, torch.where(taken, other.labels, batch.labels.masked_fill(own, UNKNOWN)))


def _rescaled(batch: Batch) -> Batch:
    """Other contrasts in each feature, and another mix of dark and bright ground."""
    occupied = batch.grids[:, :1]
    gains = (torch.randn_like(batch.grids[:, :, :1, :1]) * 0.12).exp()
    gains[:, :1].fill_(1)
    gains[:, FEATURES.index("distance")].fill_(1)
    gains[:, FEATURES.index("tall_height")].fill_(1)
    grids = batch.grids * gains
    grids[:, _SHINE].add_(occupied * batch.uniform(-0.25, 0.25)[..., None, None])
    return batch._replace(grids=grids)


def shuffled(batch: Batch) -> Batch:
    return mirrored(_rescaled(spliced(spliced(mirrored(batch), 1, 0.45), 0, 0.35)))
