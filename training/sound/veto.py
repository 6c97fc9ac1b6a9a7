"""Train the veto, which withholds the class of a clip that is too much like a plain background.

It is a linear head on frozen statistics, so it can be cross-validated although the shipped network has learnt every
clip. A class's doubt is the log odds of a background against that class, less a threshold. The threshold is chosen on
backgrounds alone, each judged by a head that did not learn it. Wind has a head of its own, for which a
background that is mostly wind counts as wind, and traffic does not.
"""

import hashlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from deltarig.kernels.inference import OnnxRuntime
from deltarig.kernels.log_mel import RATE_HZ, mel_power
from deltarig.perception.model import load_model
from deltarig.perception.sound import OTHER
from deltarig.training.export import write_model
from deltarig.training.sound import veto_graph
from deltarig.training.sound.background import is_mostly_wind
from deltarig.training.sound.data import HARMLESS, WIND, Clips
from deltarig.training.sound.probe import fit_head
from deltarig.training.sound.veto_examples import background_power, examples

BACKGROUNDS_PER_FOLD = 250
FALSE_SHARE = 0.03  # of unseen backgrounds, that may keep a class


class Fold(NamedTuple):
    statistics: Tensor
    labels: Tensor
    clips: int  # the first rows; the plain backgrounds follow them
    answers: Tensor  # of the network, for the plain backgrounds
    is_windy: Tensor  # for each row, whether it is a background that is mostly wind


def _run(network: OnnxRuntime, pictures: Tensor) -> Tensor:
    return torch.from_numpy(np.concatenate([network.run(picture[None, None]) for picture in pictures.numpy()]))


def _folds(clips: Clips, serialised: bytes) -> list[Fold]:
    statistics, logits = (
        OnnxRuntime(veto_graph.part(serialised, name).SerializeToString())
        for name in (veto_graph.STATISTICS, veto_graph.LOGITS)
    )
    torch.manual_seed(0)
    folds = []
    for number, fold in enumerate(np.unique(clips.folds)):
        rows = np.flatnonzero(clips.folds == fold).tolist()
        power = torch.from_numpy(np.stack([mel_power(clips.samples(row), RATE_HZ) for row in rows]))
        seeds = range(number * BACKGROUNDS_PER_FOLD, (number + 1) * BACKGROUNDS_PER_FOLD)
        backgrounds = background_power(seeds)
        sets = list(examples(power, torch.from_numpy(clips.labels[rows]), backgrounds, len(clips.classes) - 1))
        features = torch.cat([_run(statistics, pictures) for pictures, _ in sets])
        answers = _run(logits, sets[1][0]).argmax(1)
        labels = torch.cat([labels for _, labels in sets])
        is_windy = labels == len(clips.classes)
        mostly_wind = torch.tensor([is_mostly_wind(seed) for seed in seeds])
        is_windy[is_windy.clone()] = mostly_wind.repeat(2)  # each background comes plain, and then mixed
        folds.append(Fold(features, labels, len(rows), answers, is_windy))
        print(f"the veto has its examples from fold {fold}", flush=True)
    return folds


def _odds_head(folds: list[Fold]) -> tuple[Tensor, Tensor]:
    """The weight and bias that give the log odds of a background against each class."""
    labels = torch.cat([fold.labels for fold in folds])
    head = fit_head(torch.cat([fold.statistics for fold in folds]), nn.functional.one_hot(labels).float())
    return (head.weight[-1] - head.weight[:-1]).detach(), (head.bias[-1] - head.bias[:-1]).detach()


def threshold(odds: np.ndarray, is_false: np.ndarray) -> float:
    """The highest log odds at which `FALSE_SHARE` of backgrounds keep a false class. Each has its answer's odds."""
    return float(np.quantile(np.where(is_false, odds, odds.max()), FALSE_SHARE, method="lower"))


class Veto(NamedTuple):
    """For some of the classes. The others' rows are zero."""

    weight: np.ndarray
    bias: np.ndarray
    lost: np.ndarray  # for each clip, whether its true class would be withheld
    figures: dict[str, float]


def _veto(folds: list[Fold], vetoed: np.ndarray) -> Veto:
    background = len(vetoed)
    of_clips, of_backgrounds, answers = [], [], []
    for fold in folds:
        odds = nn.functional.linear(fold.statistics, *_odds_head([each for each in folds if each is not fold]))
        of_clips.append(odds[torch.arange(fold.clips), fold.labels[: fold.clips]])
        rows = fold.clips + torch.arange(len(fold.answers))
        is_background = fold.labels[rows] == background
        of_backgrounds.append(odds[rows, fold.answers][is_background])
        answers.append(fold.answers[is_background])
    odds_of_answers, is_false = torch.cat(of_backgrounds).numpy(), vetoed[torch.cat(answers)]
    highest = threshold(odds_of_answers, is_false)
    figures = {
        "threshold": round(highest, 3),
        "backgrounds_with_a_class_without_it": round(float(is_false.mean()), 3),
        "backgrounds_with_a_class": round(float(np.mean(is_false & (odds_of_answers <= highest))), 3),
    }
    lost = (torch.cat(of_clips).numpy() > highest) & vetoed[_clip_labels(folds)]
    weight, bias = (each.numpy() for each in _odds_head(folds))
    return Veto(weight * vetoed[:, None], (bias - highest) * vetoed, lost, figures)


def _clip_labels(folds: list[Fold]) -> np.ndarray:
    return np.asarray(torch.cat([fold.labels[: fold.clips] for fold in folds]))


def add_veto(clips: Clips, file: Path) -> dict[str, Any]:
    """Give the model in `file` a veto, in place of any that it has, and return its card's figures."""
    card, serialised = load_model("sound", file).card, file.read_bytes()
    folds, names = _folds(clips, serialised), np.array(clips.classes)
    wind = clips.classes.index(WIND)
    as_wind = [fold._replace(labels=torch.where(fold.is_windy, wind, fold.labels)) for fold in folds]
    of_events, of_wind = _veto(folds, ~np.isin(names, HARMLESS)), _veto(as_wind, names == WIND)

    # A right answer is lost only where the true class is vetoed, so this bounds the cost without the folds' networks.
    lost, labels, named = of_events.lost | of_wind.lost, _clip_labels(folds), clips.classes[:-1]
    card["figures"]["veto"] = {
        "of_events": of_events.figures,
        "of_wind": of_wind.figures,
        "true_class_vetoed": round(float(lost[labels < len(named)].mean()), 3),
        "true_class_vetoed_by_class": {name: round(float(lost[labels == n].mean()), 3) for n, name in enumerate(named)},
    }
    bias = np.where(names == OTHER, -1, of_events.bias + of_wind.bias)
    model = veto_graph.with_veto(serialised, of_events.weight + of_wind.weight, bias)
    card |= {"output": {"shape": [1, 2 * len(names)]}, "sha256": hashlib.sha256(model).hexdigest()}
    write_model(file, model, card)
    return dict(card["figures"])
