"""The datasheet: what a stranger needs in order to use a data set, and what its publisher must know first."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from deltarig.offline.export import Options
from deltarig.offline.exports.dataset.contents import Written
from deltarig.offline.ride import Ride
from deltarig.perception.choice import model_file
from deltarig.perception.model import read_card
from deltarig.perception.sidewalk_classes import CLASSES

USAGE = Path(__file__).with_name("static") / "datasheet.md"
AS_RECORDED = "**Nothing is anonymised.** Pictures may show faces and number plates, and clips may hold speech."
ANONYMISED = (
    "**People and vehicles are blurred, and speech is muted, by models that miss some:** look, and listen. "
    "A clip's class and level are from before the muting. "
    "Depth, masks and lidar images are as they were, and show people's shapes."
)
UNLICENSED = "This data set has no licence until its publisher gives it one."
LICENSED = "The licence above is its publisher's. The models that made its labels have their own, which are listed too."


def datasheet(parts: Sequence[tuple[Ride, Written]], cards: Sequence[dict[str, Any]], options: Options) -> str:
    samples = [sample for _, written in parts for sample in written.samples]
    splits = Counter(sample["split"] or "in none" for sample in samples)
    facts = {
        "Author": options.author or "not given",
        "Licence": options.licence or "none",
        "Rides": len(parts),
        "Samples": f"{len(samples)}, one every {options.spacing_m:g} m",
        "Splits, by place": ", ".join(f"{n} {split}" for split, n in splits.most_common()),
        "Made by": f"deltarig {version('deltarig')}",
    }
    classes = ", ".join(f"{n} {name}" for n, name in enumerate(CLASSES))
    people, terms = ANONYMISED if options.anonymize else AS_RECORDED, LICENSED if options.licence else UNLICENSED
    lines = ["# A data set of sidewalks", "", *_table(facts), ""]
    lines += ["## Labels", "", "Masks and sound classes are model-labelled; nobody has checked them.", ""]
    lines += (f"- {_describe(card)}" for card in cards)
    lines += ["", USAGE.read_text("utf-8").format(classes=classes, people=people, terms=terms)]
    for ride, written in parts:
        lines += [*_ride(ride, written), ""]
    return "\n".join(lines)


def _table(facts: Mapping[str, object]) -> list[str]:
    return ["| | |", "| --- | --- |", *(f"| {name} | {_plain(value)} |" for name, value in facts.items())]


def _ride(ride: Ride, written: Written) -> Iterator[str]:
    samples, clips = written.samples, written.clips
    origin = ride.trajectory.origin
    accuracy_m = np.percentile([row["accuracy_m"] for row in samples], [50, 95])
    facts = {
        "Unit": ride.unit or "unknown",
        "Start (UTC)": ride.utc.text(ride.span_ns[0]) if ride.utc else "unknown",
        "Duration": f"{ride.duration_s:.0f} s",
        "Samples": len(samples),
        "Positions": ride.trajectory.source,
        "Their accuracy, by its own estimate": f"{accuracy_m[0]:.2f} m at the median, {accuracy_m[1]:.2f} m at p95",
        "Origin of the local frame": f"{origin.lat_deg:.7f}, {origin.lon_deg:.7f}" if origin else "the first scan",
        "Sounds": ", ".join(
            f"{n} {label}" for label, n in Counter(row["label"] or "with no class" for row in clips).most_common()
        )
        or "none",
    }
    yield from [f"## Ride {_plain(ride.id)}", "", *_table(facts), ""]
    yield from ["| reading | samples | median time error | largest |", "| --- | --- | --- | --- |"]
    for name in dict.fromkeys(name for row in samples for name in row if name.endswith("_error_ns")):
        errors_ms = np.abs([row[name] for row in samples if name in row]) / 1e6
        figures = f"{len(errors_ms)} | {np.median(errors_ms):.1f} ms | {errors_ms.max():.1f} ms"
        yield f"| {name.removesuffix('_error_ns')} | {figures} |"
    if written.gaps:
        yield from ["", "Known gaps:", "", *(f"- {_plain(gap)}" for gap in written.gaps)]


def cards_used(parts: Sequence[tuple[Ride, Written]], options: Options) -> list[dict[str, Any]]:
    """List the cards of the models that made a data set's labels, or blurred its pictures."""
    return list({card["sha256"]: card for part in parts for card in _cards_of_ride(*part, options)}.values())


def _cards_of_ride(ride: Ride, written: Written, options: Options) -> list[dict[str, Any]]:
    names = {name for row in written.samples for name in row}
    used = {
        "sidewalk": any(name.endswith("_labels") for name in names),
        "sound": bool(written.clips),
    }
    pictures = {name.rpartition("_")[0] for name in names if name.endswith(("_left", "_frame"))}
    has_masks = any(f"{stream}_mask" in names for stream in pictures)
    cards = [card for step in used if used[step] for card in _cards(ride, step)]
    cards += [_chosen_card("street")] if has_masks else []
    cards += [_chosen_card("blur")] if pictures and options.anonymize else []
    return cards


def _describe(card: dict[str, Any]) -> str:
    data = "; ".join(f"{each['name']} ({each['credit']})" for each in card.get("training_data", []))
    return _plain(f"{card['task']} model {card['sha256'][:12]}. Trained on: {data}. Licence: {card.get('licence')}")


def _cards(ride: Ride, step: str) -> Iterable[dict[str, Any]]:
    """List the cards of the models whose results the ride holds, or else of ours."""
    runs = [run for stream in ride.whole.streams.values() if stream.kind == step for run in stream.runs]
    cards = [json.loads(run.info) for run in runs] or [_chosen_card(step)]
    return {card["sha256"]: card for card in cards}.values()


def _chosen_card(name: str) -> dict[str, Any]:
    return read_card(model_file(name).with_suffix(".json"))


def _plain(text: object) -> str:
    """Escape text, so that Markdown shows it as it is."""
    return re.sub(r"([\\`*\[\]<>|&!#~])", r"\\\1", " ".join(str(text).split()))
