"""Augmentation on mel power, where sounds add. It never waits for the device, so a CUDA graph can hold it."""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor

from deltarig.kernels.log_mel import BANDS, FRAMES, RATE_HZ, mel_power, to_picture
from deltarig.training.sound.ride import PARTS, SAMPLES, training_noise

RIDES = 64


def _uniform(like: Tensor, low: float, high: float) -> Tensor:
    """One value per clip."""
    return torch.empty(len(like), 1, 1, device=like.device).uniform_(low, high)


def _chance(like: Tensor, probability: float) -> Tensor:
    return _uniform(like, 0, 1) < probability


def _gain(db: Tensor) -> Tensor:
    return (db * (math.log(10) / 10)).exp()


def _total(power: Tensor) -> Tensor:
    return power.sum((1, 2), keepdim=True).clamp(min=1e-30)


def _colour(power: Tensor, spread_db: float, tilt_db: float = 0) -> Tensor:
    """Through a random, smooth frequency response."""
    knots_db = torch.randn(len(power), 1, 7, device=power.device) * spread_db
    knots_db += _uniform(power, -tilt_db, tilt_db / 4) * torch.linspace(0, 1, 7, device=power.device)
    return power * _gain(torch.nn.functional.interpolate(knots_db, BANDS, mode="linear", align_corners=True).mT)


def _move(power: Tensor, length: int) -> Tensor:
    """`length` frames around a loud one, at another pace and pitch.

    Whole cells move: interpolation would smooth the texture of noise.
    """
    loudness = power.sum(1, keepdim=True).sqrt()
    anchor = (loudness / torch.empty_like(loudness).exponential_()).argmax(2, keepdim=True)  # drawn by loudness
    frames, bands = torch.arange(length, device=power.device), torch.arange(BANDS, device=power.device)[:, None]
    frames = (anchor + (frames - _uniform(power, 0, length)) * _uniform(power, -0.25, 0.25).exp()).long() % FRAMES
    bands = (bands * _uniform(power, 0.92, 1.08) + _uniform(power, -1.5, 1.5)).round().long().clamp(0, BANDS - 1)
    return power[torch.arange(len(power), device=power.device)[:, None, None], bands, frames]


def varied(power: Tensor, length: int = FRAMES) -> Tensor:
    """At another pace and pitch, and through another microphone."""
    return _colour(_move(power, length), 4)


def _span(like: Tensor, length: int, longest: int) -> Tensor:
    offset = torch.arange(length, device=like.device) - _uniform(like, 0, length)
    return offset.abs() < _uniform(like, 0, longest / 2)


@cache
def _noises(device: torch.device) -> tuple[Tensor, Tensor]:
    """The power of white noise, and of rides as [ride, part, band, frame]."""
    white = mel_power(np.random.default_rng(0).normal(size=(SAMPLES, 1)), RATE_HZ)
    rides = np.array([[mel_power(part[:, None], RATE_HZ) for part in training_noise(seed)] for seed in range(RIDES)])
    return torch.from_numpy(white).to(device), torch.from_numpy(rides / rides.sum((2, 3), keepdims=True)).to(device)


def augment(power: Tensor, targets: Tensor, length: int = FRAMES) -> tuple[Tensor, Tensor]:
    """Pictures [n, 1, BANDS, length] and soft targets, from `power` [n, BANDS, FRAMES] and one-hot `targets`.

    The last column of `targets` is the class of a ride in which nothing else is heard.
    """
    white, rides = _noises(power.device)
    hiss = _colour(_move(white.expand_as(power), length), 4, tilt_db=40)
    parts = rides[torch.randint(RIDES, (len(power),), device=power.device)]
    mix = _gain(-25 * torch.rand(len(power), len(PARTS), 1, 1, device=power.device))
    ride = _colour(_move((parts * mix).sum(1), length), 3)

    power = varied(power, length)
    power = power / power.sum(1, keepdim=True).amax(2, keepdim=True).clamp(min=1e-30)
    share = _uniform(power, 0, 0.5) * _chance(power, 0.6)  # of a second clip, by amplitude
    power = power * (1 - share) ** 2 + power.roll(1, 0) * share**2
    targets = targets.lerp(targets.roll(1, 0), share[:, 0])

    # A microphone never gives the digital silence that pads many of these clips.
    noise = hiss / _total(hiss) * _gain(-_uniform(power, 8, 45)) * _chance(power, 0.35)
    noise += ride / _total(ride) * _gain(-_uniform(power, -3, 25)) * _chance(power, 0.35)
    alone = _chance(power, 0.03)
    power = torch.where(alone, ride, power + noise * _total(power))
    targets = torch.cat([targets[:, :-1] * ~alone[:, 0], alone[:, 0].float()], 1)

    pictures = to_picture(power, torch)
    hidden = _span(power, length, 60) | _span(power, BANDS, 20).mT
    return torch.where(hidden, pictures.mean((1, 2), keepdim=True), pictures)[:, None], targets
