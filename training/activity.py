"""Train the activity model: a PointNet on each scan of a person, and convolutions over three seconds of those."""

import argparse
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from deltarig.core.errors import DeltarigError
from deltarig.kernels.activity import POINTS
from deltarig.perception.activity_place import CLASSES, NORMAL, WINDOW
from deltarig.perception.model import MODELS, load_model
from deltarig.training.activity_data import SCANS, Case, cases
from deltarig.training.evaluate.activity import score_cases
from deltarig.training.export import export_model
from deltarig.training.mocap import clips

STEPS, BATCH, CASES = 6000, 48, 24_000
SHARES = {"cmu": 0.42, "gaits": 0.5, "upfall": 0.08}
BANDS, FEATURES, WIDTH = 4, 32, 96
LICENCE = "research only"
DATA = [
    {"name": "CMU motion capture", "credit": "CMU Graphics Lab", "licence": "free to use, not to resell"},
    {"name": "Pathological gaits", "credit": "K. Jun and others, 2020", "licence": "none stated; for research"},
    {
        "name": "UP-Fall skeletons",
        "credit": "T. Koffi and others, from L. Martínez-Villaseñor and others, 2019",
        "licence": "none seen; for research",
    },
]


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
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=steps, pct_start=0.1)
    for _ in range(steps):
        frames, labels = zip(*(judged[index] for index in torch.randint(len(judged), (BATCH,))), strict=True)
        windows, label = _varied(torch.stack(frames)), torch.tensor(labels)
        with torch.autocast("cpu", torch.bfloat16):
            logits = network(windows).float()
        halves = torch.stack([half.logsumexp(dim=1) for half in logits.tensor_split([NORMAL], dim=1)], dim=1)
        loss = nn.functional.cross_entropy(logits, label) + nn.functional.cross_entropy(
            halves, (label >= NORMAL).long()
        )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return network


def train(examples: Sequence[Case], data: Path, out: Path, steps: int, part: str) -> dict[str, Any]:
    """Write the model to `out`, with its figures on the subjects of this part."""
    network, example = fit(examples, steps), next(case.frames for case in examples if case.frames is not None)
    card: dict[str, Any] = {"task": "activity", "classes": CLASSES, "training_data": DATA, "licence": LICENCE}
    card["input"] = {"features": "perception.activity_place.Place"}
    export_model(network, example[None, :WINDOW], out, figures={}, **card)
    found = {part: score_cases(load_model("activity", out), clips(data, part)).figures}
    export_model(network, example[None, :WINDOW], out, figures=found, steps=steps, **card)
    return found


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m deltarig.training.activity", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds mocap/cmu, mocap/gaits and mocap/upfall")
    parser.add_argument("--out", type=Path, default=MODELS / "activity.onnx", help="default: the shipped model")
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--no-test", action="store_true", help="hold the validation subjects out, and score those")
    options = parser.parse_args(arguments)
    data, part = options.data, "validation" if options.no_test else "test"
    try:
        recordings = clips(data, "training") + ([] if options.no_test else clips(data, "validation"))
        counts = {source: round(share * CASES) for source, share in SHARES.items()}
        print(json.dumps(train(list(cases(recordings, counts, 0, vary=True)), data, options.out, options.steps, part)))
    except DeltarigError as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
