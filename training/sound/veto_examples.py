"""What the veto learns from: clips with and without a background, and backgrounds with no named sound."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from deltarig.kernels.log_mel import RATE_HZ, mel_power, to_picture
from deltarig.training.sound.augment import varied
from deltarig.training.sound.background import background

CLIP_COPIES = 4


def background_power(seeds: range) -> Tensor:
    """[seed, band, frame]"""
    return torch.from_numpy(np.stack([mel_power(background(seed), RATE_HZ) for seed in seeds]))


def _mixed(main: Tensor, others: Tensor, probability: float) -> Tensor:
    """Each of `main`, varied. Some get one of `others` too, 3 to 25 dB below."""
    first, second = varied(main), varied(others[torch.randint(len(others), (len(main),))])
    first, second = (each / each.sum((1, 2), keepdim=True).clamp(min=1e-30) for each in (first, second))
    gain = 10 ** torch.empty(len(main), 1, 1).uniform_(-2.5, -0.3)
    return first + second * gain * (torch.rand(len(main), 1, 1) < probability)


def examples(clips: Tensor, labels: Tensor, backgrounds: Tensor, other: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Pictures and their labels, from power. The clips come first, as they are, and then the backgrounds.

    The label of a background follows `other`. Real clips of "other" give some backgrounds the small events of a street.
    """
    alone = torch.full((len(backgrounds),), other + 1)
    yield to_picture(clips, torch), labels
    yield to_picture(backgrounds, torch), alone
    yield to_picture(_mixed(backgrounds, clips[labels == other], 0.8), torch), alone
    for _ in range(CLIP_COPIES):
        yield to_picture(_mixed(clips, backgrounds, 0.4), torch), labels
