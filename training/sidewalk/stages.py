"""The two stages of training: on the simulator alone, which gives the open model, and then on real places too."""

import copy
import math
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from deltarig.offline.labels.folder import LabelledFrame
from deltarig.perception.model import load_model
from deltarig.places.pretrained import DEVICE
from deltarig.training.learning import averaged_tensors
from deltarig.training.public_scans import PLACES, SINGLES
from deltarig.training.sidewalk.batches import Batch, shuffled
from deltarig.training.sidewalk.examples import (
    DISTRICTS,
    EXAMPLE,
    SCANS_PER_JOB,
    STREETS,
    TAUGHT,
    UNLABELLED,
    make_examples,
)
from deltarig.training.sidewalk.network import Network, WithoutReflectivity, network_of
from deltarig.training.sidewalk.trainer import Trainer, self_taught, train

# How often each source is drawn from. A folder of SemanticKITTI counts 1.
SIMULATED_SHARES = {DISTRICTS: 4.0, STREETS: 0.8}
SINGLES_SHARE, TAUGHT_SHARE = 2.0, 1.5
REAL_PEAK_RATE, CONTINUED_PEAK_RATE = 2e-3, 5e-4
DRAWN_ROWS = 2**18  # a recorded step needs a list of one length to draw from
ARRIVALS = 40  # the first stage takes in the examples in so many parts, as they are made


class Effort(NamedTuple):
    examples: int = 32_000
    simulated_steps: int = 20_000
    steps: int = 2_500
    batch: int = 32


class Stages:
    """Holds all examples on the device, so that any choice of folders can be trained on."""

    def __init__(self, data: Path, taught: Sequence[LabelledFrame], work: Path, effort: Effort) -> None:
        self.effort = effort
        self._work = work / "-".join(map(str, effort))
        turn = [*[DISTRICTS] * 13, *[STREETS] * 2, *PLACES, *[SINGLES] * 2, *[UNLABELLED] * 2, TAUGHT]
        jobs = turn * math.ceil(effort.examples / SCANS_PER_JOB / len(turn))
        self._sources, self._turn_rows = np.repeat(jobs, SCANS_PER_JOB), len(turn) * SCANS_PER_JOB
        self._coming, self._arrived = make_examples(data, taught, jobs, work / "examples"), 0
        empty = np.empty(0, EXAMPLE)
        columns = (torch.tensor(empty[name], device=DEVICE) for name in ("grid", "places", "labels"))
        self._pool = Batch(*(column.new_empty(len(self._sources), *column.shape[1:]) for column in columns))

    def _await(self, share: float) -> None:
        """Wait until this share of the examples is on the device, and some of each source."""
        while self._arrived < max(share * len(self._sources), self._turn_rows):
            examples = next(self._coming)
            for column, name in zip(self._pool, ("grid", "places", "labels"), strict=True):
                column[self._arrived :][: len(examples)].copy_(torch.from_numpy(examples[name]))
            self._arrived += len(examples)

    def _rows(self, shares: dict[str, float]) -> Tensor:
        """List rows of the pool, each source's as often as its share says."""
        counts = np.array(list(shares.values())) / sum(shares.values()) * DRAWN_ROWS
        sources = self._sources[: self._arrived]
        parts = [
            np.resize(np.flatnonzero(sources == name), math.ceil(n)) for name, n in zip(shares, counts, strict=True)
        ]
        return torch.tensor(np.concatenate(parts)[:DRAWN_ROWS], device=DEVICE)

    @cached_property
    def simulated(self) -> Network:
        """The first stage's network, which has seen nothing real."""
        torch.manual_seed(0)
        self._await(1 / ARRIVALS)
        rows = self._rows(SIMULATED_SHARES)

        def take_in(progress: float) -> None:
            share = math.ceil(progress * ARRIVALS) / ARRIVALS
            if self._arrived < share * len(self._sources):
                self._await(share)
                rows.copy_(self._rows(SIMULATED_SHARES))

        trainer = Trainer(Network(), lambda _: shuffled(self._pool.drawn(rows, self.effort.batch)))
        return train(trainer, self.effort.simulated_steps, self._work / "simulated.pt", take_in)

    def real(self, folders: Sequence[str]) -> Network:
        """Train the first stage's network further, with the labels of these folders."""
        network = copy.deepcopy(self.simulated).train().requires_grad_(True)
        return self._further(network, folders, self.effort.steps, REAL_PEAK_RATE, "real")

    def continued(self, start: Path, folders: Sequence[str]) -> Network:
        """Put an exported model through the second stage, more gently, and go halfway back to its weights.

        A short run forgets what it seldom sees, people above all. The mean of the two keeps more of that.
        """
        name = load_model("sidewalk", start).sha256[:8]
        network = self._further(network_of(start), folders, self.effort.steps, CONTINUED_PEAK_RATE, name)
        torch._foreach_lerp_(averaged_tensors(network), averaged_tensors(network_of(start).to(DEVICE)), 0.5)
        return network

    def without_reflectivity(self, network: Network, folders: Sequence[str]) -> Network:
        """Let a network of the second stage learn to do without reflectivity, for a third as many steps again."""
        blind = WithoutReflectivity()
        blind.load_state_dict(network.state_dict())
        return self._further(blind, folders, math.ceil(self.effort.steps / 3), REAL_PEAK_RATE, "without-reflectivity")

    def _further(self, network: Network, folders: Sequence[str], steps: int, rate: float, name: str) -> Network:
        self._await(1)
        torch.manual_seed(0)
        shares = SIMULATED_SHARES | {folder: SINGLES_SHARE if folder == SINGLES else 1.0 for folder in folders}
        shares[TAUGHT] = TAUGHT_SHARE
        draw = partial(self_taught, self._pool, self._rows(shares), self._rows({UNLABELLED: 1}), self.effort.batch)
        trainer = Trainer(network, draw, rate)
        return train(trainer, steps, self._work / f"{name}-{'-'.join(folders)}.pt")
