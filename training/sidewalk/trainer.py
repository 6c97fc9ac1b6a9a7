"""Train the sidewalk network, on the GPU if there is one."""

import copy
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from deltarig.offline.labels.folder import UNKNOWN
from deltarig.perception.sidewalk_classes import CLASSES, SIDEWALK
from deltarig.places.pretrained import DEVICE
from deltarig.training.learning import averaged_tensors, load_checkpoint, save_checkpoint
from deltarig.training.sidewalk.batches import Batch, shuffled
from deltarig.training.sidewalk.network import Network, scores_at

PEAK_RATE = 4e-3
CHECKPOINT_STEPS = 1000
SURE = 0.8  # the belief at which the average network's answer becomes a label


def point_scores(network: Network, batch: Batch) -> Tensor:
    has_bfloat16 = DEVICE.type == "cuda" or torch.ops.mkldnn._is_mkldnn_bf16_supported()  # emulated, it is slower
    with torch.autocast(DEVICE.type, torch.bfloat16, enabled=has_bfloat16, cache_enabled=False):
        scores = network(batch.grids.contiguous(memory_format=torch.channels_last))
    return scores_at(scores.float(), batch.places)


def loss_of(scores: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy, and a soft IoU that makes the rare classes count, and the sidewalk most."""
    known = (labels != UNKNOWN)[:, None]
    truth = labels[:, None] == torch.arange(len(CLASSES), device=labels.device)[:, None]
    logs = scores.log_softmax(1)
    belief = logs.exp() * known
    both = (belief * truth).sum((0, 2))
    missed = 1 - (both + 20) / (belief.sum((0, 2)) + truth.sum((0, 2)) - both + 20)
    return -(logs * truth).sum() / known.sum().clamp(min=1) + missed.mean() + missed[SIDEWALK] / 2


def pool_of(examples: np.ndarray) -> Batch:
    return Batch(*(torch.tensor(examples[name], device=DEVICE) for name in ("grid", "places", "labels")))


def _recorded(work: Callable[[], None]) -> Callable[[], None]:
    """On a GPU, as a CUDA graph: launching a small network's kernels one by one takes longer than running them."""
    if DEVICE.type != "cuda":
        return work
    torch.backends.cudnn.benchmark = True
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            work()
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph):
        work()
    return graph.replay


class Trainer:
    """A network, its optimiser, and the running average of its weights, which is the result."""

    def __init__(self, network: Network, draw: Callable[[Network], Batch], peak_rate: float = PEAK_RATE) -> None:
        """`draw` gives a batch, and may ask the average network for labels."""
        self.network = network.to(DEVICE, memory_format=torch.channels_last)
        self.average = copy.deepcopy(self.network).eval().requires_grad_(False)
        self.steps, self.loss = 0, torch.zeros((), device=DEVICE)
        self._draw, self._peak_rate = draw, peak_rate
        self._optimiser = torch.optim.AdamW(self.network.parameters(), weight_decay=0.1, fused=True)
        self._averaged = averaged_tensors(self.average), averaged_tensors(self.network)
        self._parts = {"network": self.network, "average": self.average, "optimiser": self._optimiser}
        self._find_gradients = _recorded(self._gradients)

    def _gradients(self) -> None:
        self._optimiser.zero_grad()
        batch = self._draw(self.average)
        loss = loss_of(point_scores(self.network, batch), batch.labels)
        loss.backward()
        self.loss.copy_(loss.detach())

    def step(self, progress: float) -> None:
        """Learn from one batch, at the rate for this share of the whole training."""
        self._optimiser.param_groups[0]["lr"] = self._peak_rate * min(20 * progress, math.cos(progress * 1.5) ** 2)
        self._find_gradients()
        self._optimiser.step()
        self.steps += 1
        torch._foreach_lerp_(*self._averaged, 8 / (self.steps + 8))

    def save(self, checkpoint: Path, **more: Any) -> None:
        save_checkpoint(checkpoint, self._parts, steps=self.steps, **more)

    def resume(self, checkpoint: Path) -> dict[str, Any]:
        """Go on from a checkpoint if it exists, and return what it holds."""
        if saved := load_checkpoint(checkpoint, self._parts):
            self.steps = saved["steps"]
            torch.manual_seed(self.steps)
        return saved


def self_taught(pool: Batch, labelled: Tensor, unlabelled: Tensor, count: int, teacher: Network) -> Batch:
    """A batch in which every fourth example is of an unlabelled place, with the labels that `teacher` is sure of."""
    batch = pool.drawn(labelled, count)
    others = pool.drawn(unlabelled, len(batch.grids[::4]))
    with torch.no_grad():
        belief, classes = point_scores(teacher, others).softmax(1).max(1)
    for column, new in zip(batch, others._replace(labels=classes.masked_fill(belief < SURE, UNKNOWN)), strict=True):
        column[::4].copy_(new)
    return shuffled(batch)


def train(trainer: Trainer, steps: int, checkpoint: Path, prepare: Callable[[float], None] | None = None) -> Network:
    """Train for so many steps, or go on from `checkpoint`. `prepare` is told the progress before each step."""
    trainer.resume(checkpoint)
    while trainer.steps < steps:
        progress = (trainer.steps + 1) / steps
        if prepare:
            prepare(progress)
        trainer.step(progress)
        if trainer.steps % CHECKPOINT_STEPS == 0 or trainer.steps == steps:
            print(f"{checkpoint.stem}: step {trainer.steps}, loss {trainer.loss.item():.3f}", file=sys.stderr)
            trainer.save(checkpoint)
    return trainer.average
