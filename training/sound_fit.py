"""Fit one sound network to some clips. Augmentation works on mel power, where sounds add, on the training device."""

import math
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from deltarig.kernels.log_mel import BANDS, FRAMES, RATE_HZ, mel_power, to_picture
from deltarig.training.sound_network import SoundNetwork, Weights

BATCH = 64
CHECKPOINT_S = 120


class Recipe(NamedTuple):
    learning_rate: float
    band_stride: int  # of the first layer; 1 doubles the resolution in pitch, and the cost
    epochs: int

    def __str__(self) -> str:
        return f"lr{self.learning_rate:g}-stride{self.band_stride}-epochs{self.epochs}"


def _uniform(like: Tensor, low: float, high: float) -> Tensor:
    """One value per clip."""
    return torch.empty(len(like), 1, 1, device=like.device).uniform_(low, high)


def _chance(like: Tensor, probability: float) -> Tensor:
    return _uniform(like, 0, 1) < probability


def _unit_peak(power: Tensor) -> Tensor:
    return power / power.amax((1, 2), keepdim=True).clamp(min=1e-30)


def _colour(power: Tensor, spread_db: float, tilt_db: float = 0) -> Tensor:
    """Through a random, smooth frequency response."""
    knots_db = torch.randn(len(power), 1, 7, device=power.device) * spread_db
    knots_db += _uniform(power, -tilt_db, tilt_db / 4) * torch.linspace(0, 1, 7, device=power.device)
    gain_db = torch.nn.functional.interpolate(knots_db, BANDS, mode="linear", align_corners=True)
    return power * 10 ** (gain_db.mT / 10)


def _move(power: Tensor) -> Tensor:
    """Another start, pace and pitch. Whole cells move: interpolation would smooth the texture of noise."""
    frames, bands = torch.arange(FRAMES, device=power.device), torch.arange(BANDS, device=power.device)[:, None]
    frames = (frames * _uniform(power, -0.25, 0.25).exp() + _uniform(power, 0, FRAMES)).long() % FRAMES
    bands = (bands * _uniform(power, 0.92, 1.08) + _uniform(power, -1.5, 1.5)).round().long().clamp(0, BANDS - 1)
    return power[torch.arange(len(power), device=power.device)[:, None, None], bands, frames]


def _span(like: Tensor, length: int, longest: int) -> Tensor:
    offset = torch.arange(length, device=like.device) - _uniform(like, 0, length)
    return offset.abs() < _uniform(like, 0, longest / 2)


@cache
def _white_noise(device: torch.device) -> Tensor:
    return torch.from_numpy(mel_power(np.random.default_rng(0).normal(size=(5 * RATE_HZ, 1)), RATE_HZ)).to(device)


def augment(power: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Pictures and soft targets from `power` [n, BANDS, FRAMES] and one-hot `targets`."""
    power = _unit_peak(_colour(_move(power), 4))
    share = _uniform(power, 0, 0.5) * _chance(power, 0.6)  # of a second clip, by amplitude
    power = power * (1 - share) ** 2 + power.roll(1, 0) * share**2
    targets = targets.lerp(targets.roll(1, 0), share[:, 0])

    # A microphone never gives the digital silence that pads many of these clips.
    noise = _colour(_move(_white_noise(power.device).expand_as(power)), 4, tilt_db=40)
    noise *= power.sum((1, 2), keepdim=True) / noise.sum((1, 2), keepdim=True)
    power = power + noise * 10 ** (-_uniform(power, 8, 45) / 10) * _chance(power, 0.5)

    pictures = to_picture(power, torch)
    hidden = _span(power, FRAMES, 60) | _span(power, BANDS, 20).mT
    return torch.where(hidden, pictures.mean((1, 2), keepdim=True), pictures)[:, None], targets


def fit(power: Tensor, targets: Tensor, weights: Weights, recipe: Recipe, checkpoint: Path) -> SoundNetwork:
    """Train on the device that holds `power`, going on from `checkpoint` if there is one. Returns on that device."""
    device = power.device
    torch.manual_seed(0)
    network = SoundNetwork(weights, targets.shape[1], (recipe.band_stride, 2))
    network.to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)

    first, steps, saved_s = 0, math.ceil(recipe.epochs * len(power) / BATCH), time.monotonic()
    if checkpoint.exists():
        first, network_state, optimizer_state = torch.load(checkpoint, device)
        network.load_state_dict(network_state)
        optimizer.load_state_dict(optimizer_state)
    for step in range(first, steps):
        torch.manual_seed(step)  # so that a resumed run draws the same batches
        warm_up, decay = min(1, 20 * (step + 1) / steps), (1 + math.cos(math.pi * step / steps)) / 2
        optimizer.param_groups[0]["lr"] = recipe.learning_rate * warm_up * decay
        batch = torch.randperm(len(power), device=device)[:BATCH]
        pictures, soft_targets = augment(power[batch], targets[batch])
        with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
            loss = torch.nn.functional.cross_entropy(network(pictures), soft_targets, label_smoothing=0.05)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if time.monotonic() - saved_s > CHECKPOINT_S:
            save((step + 1, network.state_dict(), optimizer.state_dict()), checkpoint)
            saved_s = time.monotonic()
    return network.eval()


def save(state: object, path: Path) -> None:
    """Whole or not at all, since a run may be stopped at any time."""
    torch.save(state, path.with_suffix(".part"))
    path.with_suffix(".part").replace(path)
