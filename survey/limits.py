"""The limits that measures are judged against."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import create_model, field_validator

from deltarig.core.settings import Table, load_toml
from deltarig.survey.measures import MEASURES, Measure

PASS, FAIL, UNCERTAIN, UNKNOWN = "pass", "fail", "uncertain", "unknown"

_FIELDS: dict[str, Any] = {name: (float | None, each.limit) for name, each in MEASURES.items()}
_LimitsFile: Any = create_model("LimitsFile", __base__=Table, **_FIELDS)


class Limits(_LimitsFile):
    """Has an attribute for each measure: its limit, or None."""

    @field_validator("*", mode="before")
    @classmethod
    def _no_switch(cls, value: object) -> object:
        if isinstance(value, bool):
            raise ValueError("give the limit as a number")
        return value

    def verdict(self, name: str, measure: Measure) -> str | None:
        """Judge a measure by its whole range. None for one that was made, but has no limit."""
        if all(map(math.isnan, measure)):
            return UNKNOWN
        if getattr(self, name) is None:
            return None
        values = np.array(measure)
        if self.passes(name, values):
            return PASS
        if self.fails(name, values):
            return FAIL
        return UNKNOWN if math.isnan(measure.value) else UNCERTAIN

    def passes(self, name: str, values: np.ndarray) -> np.ndarray:
        """Tell which rows of best guess, low and high keep to a measure's limit with their whole range."""
        limit = getattr(self, name)
        return values[..., 1] >= limit if MEASURES[name].at_least else values[..., 2] <= limit

    def fails(self, name: str, values: np.ndarray) -> np.ndarray:
        """Tell which rows are past the limit with their whole range."""
        limit = getattr(self, name)
        return values[..., 2] < limit if MEASURES[name].at_least else values[..., 1] > limit

    def excess(self, name: str, values: np.ndarray) -> np.ndarray:
        """Measure how far each row is past the limit: by its best guess, or else by the bound that can fail alone."""
        at_least = MEASURES[name].at_least
        guess = np.where(np.isnan(values[..., 0]), values[..., 2 if at_least else 1], values[..., 0])
        return getattr(self, name) - guess if at_least else guess - getattr(self, name)


def load_limits(path: Path | None) -> Limits:
    return load_toml(path, Limits.model_validate) if path else Limits()
