"""A PointNet on each scan of a person, convolutions over three seconds of those, and how they learn."""

from collections.abc import Iterable

import torch
from torch import nn
from torch.nn.functional import cross_entropy

from deltarig.kernels.activity import POINTS
from deltarig.perception.activity_place import CLASSES, NORMAL, WINDOW
from deltarig.training.activity.data import SCANS, Case
from deltarig.training.learning import one_cycle

BATCH = 48
BANDS, FEATURES, WIDTH = 4, 32, 96


class Network(nn.Module):
    """Points come lowest first, and are pooled in bands, so that legs and trunk each have their say."""

    def __init__(self) -> None:
        super().__init__()
        self.points = nn.Sequential(nn.Linear(3, FEATURES), nn.ReLU(inplace=True), nn.Linear(FEATURES, FEATURES))
        self.scan = nn.Sequential(
            nn.BatchNorm1d(2 * BANDS * FEATURES + 9), nn.Conv1d(2 * BANDS * FEATURES + 9, WIDTH, 1), nn.ReLU()
        )
        self.time = nn.ModuleList(
            nn.Sequential(nn.Conv1d(WIDTH, WIDTH, 3, padding=gap, dilation=gap), nn.BatchNorm1d(WIDTH), nn.ReLU())
            for gap in (1, 2, 4, 2)
        )
        self.head = nn.Sequential(nn.Dropout(0.2), nn.Linear(2 * WIDTH, len(CLASSES)))
        self.register_buffer("middle_m", torch.tensor([0.0, 0.0, 0.95]))
        self.register_buffer("gain", torch.tensor([5.0, 5.0, 2.5]))

    def forward(self, window: torch.Tensor) -> torch.Tensor:
        points, facts = window.split([POINTS, 3], dim=2)
        bands = self.points(((points - self.middle_m) * self.gain).reshape(-1, POINTS // BANDS, 3))
        pooled = [each.reshape(-1, WINDOW, BANDS * FEATURES) for each in (bands.max(dim=1).values, bands.mean(dim=1))]
        state = self.scan(torch.cat([*pooled, facts.flatten(2).to(bands.dtype)], dim=2).transpose(1, 2))
        for layer in self.time:
            state = state + layer(state)
        return self.head(torch.cat([state.mean(dim=2), state.max(dim=2).values], dim=1))


def _varied(frames: torch.Tensor) -> torch.Tensor:
    """Any window of each case, mirrored and scaled."""
    first = torch.randint(SCANS - WINDOW + 1, (len(frames), 1))
    windows = frames[torch.arange(len(frames))[:, None], first + torch.arange(WINDOW)].float()
    windows[..., 1] *= torch.randint(2, (len(frames), 1, 1)) * 2 - 1
    windows[:, :, :POINTS] *= 1 + 0.04 * torch.randn(len(frames), 1, 1, 3)
    return windows


def fit(examples: Iterable[Case], steps: int) -> Network:
    torch.manual_seed(0)
    judged = [(torch.from_numpy(case.frames), case.label) for case in examples if case.frames is not None]
    network = Network()
    learn = one_cycle(torch.optim.AdamW(network.parameters(), weight_decay=0.1, fused=True), 5e-3, steps)
    for _ in range(steps):
        frames, labels = zip(*(judged[index] for index in torch.randint(len(judged), (BATCH,))), strict=True)
        windows, label = _varied(torch.stack(frames)), torch.tensor(labels)
        with torch.autocast("cpu", torch.bfloat16):
            logits = network(windows).float()
        halves = torch.stack([half.logsumexp(dim=1) for half in logits.tensor_split([NORMAL], dim=1)], dim=1)
        learn(cross_entropy(logits, label) + cross_entropy(halves, (label >= NORMAL).long()))
    return network
