"""Train the sound model and measure it: `python -m deltarig.training.sound --data DIR`.

Nested cross-validation. For each test fold, the recipe and the threshold of "other" are chosen by cross-validation
within the other three folds; a model is trained on those three, exported, and scored once through the unit's own code.
The shipped model is chosen in the same way and trained on all four. A stopped run goes on from `--work`.
"""

import argparse
import json
import multiprocessing
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

from deltarig.core.errors import DeltarigError
from deltarig.kernels.log_mel import NAME, RATE_HZ, log_mel, mel_power, to_picture
from deltarig.perception.model import MODELS, load_model
from deltarig.perception.sound import classify
from deltarig.training.export import export_model
from deltarig.training.sound_data import CONDITIONS, CREDIT, Clips, figures, read_clips
from deltarig.training.sound_fit import Recipe, fit, save
from deltarig.training.sound_network import BACKBONE, Merged
from deltarig.training.sound_probe import Probe, examples, fit_head

FOLDS = (1, 2, 3, 4)
RECIPES = (Recipe(1.5e-3, 2, 100),)
QUICK_RECIPES = (Probe(0.003), Probe(0.03))
OTHER_OFFSETS = np.arange(-4, 1.1, 0.25)
OTHER_WEIGHT = 0.2  # of its recall, against top-1, in choosing

Folds = tuple[int, ...]
Method = Recipe | Probe


class Choice(NamedTuple):
    recipe: Method
    other_offset: float
    validation: dict[str, float]


@cache
def _powers(data: Path) -> torch.Tensor:
    clips = read_clips(data)
    powers = np.stack([mel_power(clips.samples(clip), RATE_HZ) for clip in range(len(clips.paths))])
    return torch.from_numpy(powers).to("cuda" if torch.cuda.is_available() else "cpu")


def _training_part(data: Path, folds: Folds) -> tuple[torch.Tensor, torch.Tensor]:
    clips, powers = read_clips(data), _powers(data)
    targets = torch.nn.functional.one_hot(torch.from_numpy(clips.categories)).float().to(powers.device)
    chosen = np.isin(clips.folds, folds)
    return powers[chosen], targets[chosen]


@cache
def _probe_examples(data: Path, backbone: Path, fold: int) -> tuple[torch.Tensor, torch.Tensor]:
    return examples(*_training_part(data, (fold,)), load_file(backbone))


@dataclass(frozen=True)
class Study:
    data: Path
    clips: Clips
    backbone: Path
    work: Path

    def _file(self, recipe: Method, folds: Folds, suffix: str) -> Path:
        return self.work / f"{recipe}-folds{''.join(map(str, folds))}.{suffix}"

    def _network(self, recipe: Method, folds: Folds) -> torch.nn.Module:
        weights = load_file(self.backbone)
        if isinstance(recipe, Recipe):
            return fit(*_training_part(self.data, folds), weights, recipe, self._file(recipe, folds, "pt"))
        parts = [_probe_examples(self.data, self.backbone, fold) for fold in folds]
        features, targets = map(torch.cat, zip(*parts, strict=True))
        return fit_head(features, targets, weights, recipe)

    def logits(self, recipe: Method, folds: Folds) -> np.ndarray:
        """A row per clip, from a network that was trained on these folds; their own clips' rows are zero."""
        file = self._file(recipe, folds, "logits")
        if not file.exists():
            network = Merged(self._network(recipe, folds), len(self.clips.classes) - 1, 0)
            logits, unseen = (
                torch.zeros(len(self.clips.paths), len(self.clips.classes)),
                ~np.isin(self.clips.folds, folds),
            )
            with torch.no_grad():
                pictures = to_picture(_powers(self.data)[unseen], torch)[:, None]
                logits[unseen] = torch.cat([network(batch) for batch in pictures.split(8)]).cpu()
            save(logits, file)
            print(f"trained {file.stem}", flush=True)
        return torch.load(file).numpy()

    def choose(self, recipes: Sequence[Method], folds: Folds) -> Choice:
        """The best settings when each of `folds` is scored by networks trained on two of the others."""
        choices, other = [], len(self.clips.classes) - 1
        held_out = {pair: np.isin(self.clips.folds, list(set(folds) - set(pair))) for pair in combinations(folds, 2)}
        labels = np.concatenate([self.clips.labels[rows] for rows in held_out.values()])
        for recipe in recipes:
            logits = np.concatenate([self.logits(recipe, pair)[rows] for pair, rows in held_out.items()])
            for offset in OTHER_OFFSETS:
                answers = (logits + offset * np.eye(other + 1)[other]).argmax(1)
                choices.append(Choice(recipe, float(offset), figures(answers, labels, other)))
        return max(choices, key=lambda choice: np.dot([*choice.validation.values()], [1 - OTHER_WEIGHT, OTHER_WEIGHT]))

    def export(self, choice: Choice, folds: Folds) -> Path:
        file = self._file(choice.recipe, folds, f"other{choice.other_offset:+g}.onnx")
        if not file.with_suffix(".json").exists():
            export_model(
                Merged(self._network(choice.recipe, folds), len(self.clips.classes) - 1, choice.other_offset),
                log_mel(self.clips.samples(0), RATE_HZ)[None, None],
                file,
                half=True,
                task="sound",
                classes=self.clips.classes,
                input={"features": NAME},
                training_data=[CREDIT],
                pretrained={"name": BACKBONE, "credit": "R. Wightman", "data": "ImageNet-1k", "licence": "Apache-2.0"},
                licence="Not for commercial use: its training data is CC BY-NC 3.0",
                trained_on_folds=folds,
                settings={"recipe": str(choice.recipe), "other_offset": choice.other_offset},
                figures={},
            )
            print(f"trained {file.stem}", flush=True)
        return file

    def answers(self, model_file: Path, fold: int, condition: str) -> list[int]:
        model, rows = load_model("sound", model_file), np.flatnonzero(self.clips.folds == fold).tolist()
        sounds = (classify(model, *CONDITIONS[condition](self.clips.samples(clip))) for clip in rows)
        return [self.clips.classes.index(sound.label) for sound in sounds]


def measure(study: Study, models: Sequence[Path], pool: Any) -> dict[str, Any]:
    """Score each fold with the model that has not seen it."""
    clips, other = study.clips, len(study.clips.classes) - 1
    jobs = [(model, fold, condition) for condition in CONDITIONS for fold, model in zip(FOLDS, models, strict=True)]
    answers = {condition: np.full(len(clips.paths), -1) for condition in CONDITIONS}
    for (_, fold, condition), answered in zip(jobs, pool.starmap(study.answers, jobs, 1), strict=True):
        answers[condition][clips.folds == fold] = answered

    def rounded(answers: np.ndarray, rows: Any = ...) -> dict[str, float]:
        return {name: round(value, 3) for name, value in figures(answers[rows], clips.labels[rows], other).items()}

    plain = answers["as stored"]
    return {
        "method": "each fold is scored by a model trained and tuned on the other three; this file was trained on all",
        "clips": {"urban": int(np.sum(clips.labels != other)), "other": int(np.sum(clips.labels == other))},
        **rounded(plain),
        "by_fold": {fold: rounded(plain, clips.folds == fold) for fold in FOLDS},
        "by_condition": {condition: rounded(answered) for condition, answered in answers.items()},
        "recall": {name: round(np.mean(plain[clips.labels == n] == n), 3) for n, name in enumerate(clips.classes)},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the data folder")
    parser.add_argument("--out", type=Path, default=MODELS / "sound.onnx", help="the model; its card goes beside it")
    parser.add_argument("--work", type=Path, default=Path("build/sound"), help="checkpoints; empty it to start anew")
    parser.add_argument("--backbone", type=Path, help=f"model.safetensors of {BACKBONE}, in place of downloading it")
    parser.add_argument("--jobs", type=int, default=1, help="networks trained at once; a large GPU is filled by 6")
    parser.add_argument("--quick", action="store_true", help="fit only a linear head: minutes on a CPU, not hours")
    parser.add_argument("--epochs", type=int, help="in place of the recipes' own, for a trial")
    parser.add_argument("--validate-only", action="store_true", help="choose the settings, and score no test fold")
    args = parser.parse_args()
    try:
        clips = read_clips(args.data)
    except DeltarigError as error:
        parser.exit(2, f"{error}\n")
    args.work.mkdir(parents=True, exist_ok=True)
    study = Study(args.data, clips, args.backbone or Path(hf_hub_download(BACKBONE, "model.safetensors")), args.work)
    tuned = [recipe._replace(epochs=args.epochs or recipe.epochs) for recipe in RECIPES]
    recipes = QUICK_RECIPES if args.quick else tuned
    trainings = [*(tuple(fold for fold in FOLDS if fold != test) for test in FOLDS), FOLDS]

    threads = max(1, torch.get_num_threads() // args.jobs)
    with multiprocessing.get_context("spawn").Pool(args.jobs, torch.set_num_threads, [threads]) as pool:
        pool.starmap(study.logits, [(recipe, pair) for recipe in recipes for pair in combinations(FOLDS, 2)], 1)
        choices = [study.choose(recipes, folds) for folds in trainings]
        for folds, choice in zip(trainings, choices, strict=True):
            print(f"within folds {folds}: {choice}", flush=True)
        if args.validate_only:
            return
        *tested, shipped = pool.starmap(study.export, zip(choices, trainings, strict=True), 1)
        card = {**load_model("sound", shipped).card, "figures": measure(study, tested, pool)}
    args.out.parent.mkdir(parents=True, exist_ok=True)
    args.out.write_bytes(shipped.read_bytes())
    args.out.with_suffix(".json").write_text(json.dumps(card, indent=2) + "\n", encoding="utf-8")
    print(json.dumps(card["figures"], indent=2))


if __name__ == "__main__":
    main()
