"""Measures and findings in words."""

from __future__ import annotations

import math

from deltarig.survey.findings import NO_SIDEWALK, OBSTACLE, RAMP, Finding
from deltarig.survey.measures import MEASURES, Measure

SMALL_M = 0.25  # what is less is told in centimetres


def amount(value: float, unit: str, exactly: bool = False) -> str:
    """Tell a value with its unit: rounded as far as a measure is good, or exactly, as a limit has to be."""
    if unit == "m" and abs(value) < SMALL_M:
        value, unit = 100 * value, "cm"
    number = f"{value:g}" if exactly else f"{value:.2f}" if unit == "m" else f"{value:.1f}"
    return number + unit if unit == "%" else f"{number} {unit}"


def best_guess(measure: Measure, unit: str) -> str:
    """Tell a measure by its best guess, or else by a bound."""
    for words, value in (("", measure.value), ("at most ", measure.high), ("at least ", measure.low)):
        if not math.isnan(value):
            return words + amount(value, unit)
    return "unknown"


def with_range(measure: Measure, unit: str) -> str:
    value, low, high = measure
    if math.isnan(low) or math.isnan(high):
        bound = best_guess(Measure(low=low, high=high), unit)
        return bound if math.isnan(value) else f"{amount(value, unit)} ({bound})"
    between = f"{amount(low, unit)} to {amount(high, unit)}"
    return between if math.isnan(value) else f"{amount(value, unit)} ({between})"


def dimension(finding: Finding) -> str:
    """Tell the one figure that a finding's drawing marks."""
    if finding.kind == NO_SIDEWALK:
        return f"none for {finding.length_m:.0f} m"
    if finding.kind == OBSTACLE:
        return amount(finding.size_m[1], "m")
    if finding.kind == RAMP:
        return best_guess(finding.ramp.get("width_m", Measure()), "m")
    return best_guess(finding.measure, MEASURES[finding.kind].unit)
