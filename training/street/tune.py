"""Fine-tune a street model on a user's own labels."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from deltarig.core.errors import InputError
from deltarig.offline.labels.folder import MODEL_LABELLED, LabelledFrame
from deltarig.perception.sidewalk_classes import CLASSES
from deltarig.training.export import SIMULATED_STREETS
from deltarig.training.held_out import NO_BETTER, merit, own_data, require_both, seen, split
from deltarig.training.street import data
from deltarig.training.street.data import Frames
from deltarig.training.street.fit import Stage, Trainer
from deltarig.training.street.start import from_backbone, from_model
from deltarig.training.street.write import classes_missing, write_model

PATIENCE = 4
MOST_FRAMES = 10_000  # each takes 0.8 MB of memory


def _frames(labels: Sequence[LabelledFrame]) -> Frames:
    return Frames.of(each.read() for each in labels)


def fine_tune(
    labels: Sequence[LabelledFrame],
    out: Path,
    *,
    work: Path,
    steps: int,
    start: Path | None = None,
    backbone: str | None = None,
    public: Sequence[tuple[str, Path]] = (),
    simulated: int = 0,
    say: Callable[[str], None] = print,
) -> dict[str, Any]:
    """Write the model and its card, and return the card. `public` holds class tables' names, each with a folder."""
    if len(labels) + simulated > MOST_FRAMES:
        raise InputError(f"training takes {MOST_FRAMES:,} frames at most, not {len(labels) + simulated:,}")
    checked, unchecked, held_out = split(labels)
    own, judge = _frames(checked), _frames(held_out)
    require_both("training", own.classes)
    require_both("held-out (the last fifth)", judge.classes)
    others = [Frames.of(data.in_folder(folder, table, MOST_FRAMES)) for table, folder in public]
    broad = [*others, Frames.of(data.simulated(simulated))] if simulated else others
    torch.manual_seed(0)
    network, rate, inherited = from_backbone(backbone) if backbone else from_model(start)

    # From the least to the most trusted data. The most trusted frames take part in every stage.
    mixes = {
        "public and simulated": [(frames, 0.7 / len(broad)) for frames in broad],
        MODEL_LABELLED: [(_frames(unchecked), 0.7)] if unchecked else [],
    }
    mixes = {name: mix for name, mix in mixes.items() if mix} | {"most trusted": []}
    stages = [Stage(name, [*mix, (own, 0.3)], steps, rate, 0.5, patience=PATIENCE) for name, mix in mixes.items()]
    trainer = Trainer(network, judge, work / "checkpoint.pt", say)
    trainer.run(stages)

    before, after = trainer.progress.history[0], trainer.progress.best
    if merit(after) <= merit(before):
        say(NO_BETTER)
    terms = {"credit": "their owner", "licence": "as their owner states"}
    added = own_data(checked + unchecked)
    added += [{"name": f"{folder.name}, with {table} classes", **terms} for table, folder in public]
    if simulated:
        added.append(SIMULATED_STREETS)
    missing = inherited.get("classes_without_real_data", CLASSES)
    return write_model(
        trainer.kept,
        judge,
        out,
        training_data=inherited.get("training_data", []) + added,
        licence=inherited.get("licence", "as its backbone and its training data require"),
        figures={"held_out": after, "held_out_before": {name: before[name] for name in before if name in after}},
        classes_without_real_data=[name for name in classes_missing([own, *others]) if name in missing],
        seen_frames=seen(inherited, labels),
        training={
            "start": inherited.get("sha256"),
            "held_out_frames": len(held_out),
            "checks": trainer.progress.history,
        },
    )
