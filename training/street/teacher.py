"""Train the desk's model, and let it teach the on-board one by mending and completing labels."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from deltarig.core.drafts import whole_file
from deltarig.offline.labels.folder import UNKNOWN
from deltarig.perception.sidewalk_classes import BICYCLE, OBSTACLE, PERSON, TRAFFIC_LIGHT
from deltarig.places.desk_street import SIDE_PX, Head
from deltarig.places.dino import Dino
from deltarig.training.learning import one_cycle
from deltarig.training.street.data import HEIGHT, WIDTH, Frames
from deltarig.training.street.fit import loss_of

BATCH, RATE = 4, 3e-3
PAINTED_OVER = [PERSON, BICYCLE, TRAFFIC_LIGHT, OBSTACLE]
DOUBTFUL, SURE = 0.25, 0.7  # chances


class Described(NamedTuple):
    frames: Frames
    patches: Tensor  # DINOv2's, which does not learn, so it looks at each picture once


def describe(frames: Frames, dino: Dino, cache: Path) -> Described:
    cache.mkdir(parents=True, exist_ok=True)
    patches = []
    for picture in frames.pictures:
        rgb = picture.permute(1, 2, 0).contiguous().numpy()
        file = cache / f"{hashlib.sha256(rgb).hexdigest()}.npy"
        if not file.exists():
            with whole_file(file) as draft, draft.open("wb") as opened:
                np.save(opened, dino.patches(rgb, SIDE_PX).astype(np.float16))
        patches.append(np.load(file))
    return Described(frames, torch.from_numpy(np.stack(patches)))


def train_head(head: Head, mix: Sequence[tuple[Described, float]], steps: int) -> None:
    """`mix` gives each set's share of a batch."""
    learn = one_cycle(torch.optim.AdamW(head.train().parameters(), weight_decay=0.05), RATE, steps)
    shares = torch.tensor([share for _, share in mix])
    for _ in range(steps):
        examples = [_example(mix[index][0]) for index in shares.multinomial(BATCH, replacement=True).tolist()]
        pictures, patches, classes = map(torch.stack, zip(*examples, strict=True))
        learn(loss_of(head(pictures / 255, patches), classes))
    head.eval()


def _example(described: Described) -> tuple[Tensor, Tensor, Tensor]:
    """Draw a picture, its patches and its classes at the size of the scores. Half are mirrored."""
    index = int(torch.randint(len(described.patches), ()))
    picture, patches, classes = (
        described.frames.pictures[index],
        described.patches[index],
        described.frames.classes[index],
    )
    if torch.rand(()) < 0.5:
        picture, patches, classes = picture.flip(2), patches.flip(1), classes.flip(1)
    return picture, patches, classes[2::4, 2::4]


def _chances(head: Head, described: Described) -> Iterator[Tensor]:
    for picture, patches in zip(described.frames.pictures, described.patches, strict=True):
        with torch.no_grad():
            chances = head(picture[None] / 255, patches[None]).softmax(1)
        yield functional.interpolate(chances, (HEIGHT, WIDTH), mode="bilinear")[0]


def with_things_restored(classes: Tensor, chances: Tensor) -> Tensor:
    """Put back the people and poles that coarse labels paint over. Where the teacher is in doubt, nothing is known."""
    chance, thing = chances[PAINTED_OVER].max(0)
    doubted = classes.masked_fill(chances[PAINTED_OVER].sum(0) > DOUBTFUL, UNKNOWN)
    return torch.where(chance > SURE, torch.tensor(PAINTED_OVER).byte()[thing], doubted)


def with_gaps_filled(classes: Tensor, chances: Tensor) -> Tensor:
    """Give unknown pixels the teacher's class, where it is sure."""
    chance, best = chances.max(0)
    return torch.where((classes == UNKNOWN) & (chance > SURE), best.byte(), classes)


def relabelled(described: Described, head: Head, change: Callable[[Tensor, Tensor], Tensor]) -> Described:
    """`change` takes a frame's classes, and the head's chance of each class at each pixel."""
    classes = torch.stack(list(map(change, described.frames.classes, _chances(head, described))))
    return Described(Frames(described.frames.pictures, classes), described.patches)
