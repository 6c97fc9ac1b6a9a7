"""Hold a simulated ride's pieces, corners and ramps against the truth."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import partial

import numpy as np
from PIL import Image, ImageDraw

from deltarig.sim.town.hazards import GAPS_M, STEPS_M
from deltarig.sim.town.room import SKY_M
from deltarig.survey.measures import Measure
from deltarig.survey.pieces import Piece, pieces, summed_up
from deltarig.survey.stations import SIDES, Measures, Presence
from deltarig.training.evaluate.survey_tally import Case, Span, Tally
from deltarig.training.evaluate.survey_town import NO_ROW, Passage

VIEWS = RIDDEN, ACROSS, ROAD = "ridden", "across the road", "from the road"
JUNCTIONS, RAMPS = "junctions", "ramps"
SCORED = "clear_width_m", "width_m", "kerb_m", "cross_slope_percent", "slope_percent", "step_m", "headroom_m"
CHART_PX = 600, 300


def tally_pieces(tallies: Mapping[str, Tally], passage: Passage, measures: Measures) -> None:
    """Count each piece in the tally of its view, or in that of `JUNCTIONS`, where only its presence is known."""
    for piece in pieces(measures):
        rows = passage.rows_of(measures, piece.side, piece.stations)
        place = f"{passage.name}, {piece.side} at {piece.distance_m:g} m"
        if not passage.is_plain(rows):
            may_be = {Presence.SIDEWALK, Presence.CROSSING}
            if not passage.truth.is_paved[rows[rows != NO_ROW]].all():
                may_be.add(Presence.NO_SIDEWALK)
            _tally_presence(tallies[JUNCTIONS], piece, place, "pieces", may_be)
            continue
        tally = tallies[_view(passage, piece, rows)]
        if not passage.truth.is_paved[rows[0]]:
            _tally_presence(tally, piece, place, "no sidewalk", {Presence.NO_SIDEWALK})
            continue
        _tally_presence(tally, piece, place, "sidewalk", {Presence.SIDEWALK})
        for name in SCORED:
            low, high = passage.true_range(rows, name)
            if name == "headroom_m" and high >= SKY_M:
                high = math.inf
            found = measures.sides[piece.side].profiles[name].values[piece.stations]
            draw = partial(chart, found, passage.truth.ranges[name][rows])
            case = Case(name, place, piece.measures[name], (low, high), draw)
            tally.add(case, *_headings(case))
            tally.judge(case)


def _view(passage: Passage, piece: Piece, rows: np.ndarray) -> str:
    if passage.from_road:
        return ROAD
    return RIDDEN if passage.is_on(piece.distance_m, rows[len(rows) // 2]) else ACROSS


def _tally_presence(tally: Tally, piece: Piece, place: str, name: str, may_be: set[Presence]) -> None:
    is_seen = piece.presence != Presence.NOT_SEEN
    tally.counts.update({name: 1, f"{name}, right": int(piece.presence in may_be), f"{name}, wrong": 0})
    if is_seen and piece.presence not in may_be:
        tally.mistake(f"{name}, wrong", f"{place}: {piece.presence.words}")


def _headings(case: Case) -> list[str]:
    """Name the errors that a case counts in. Most pieces are wide and flat, so those that are not count apart too."""
    low, high = case.true
    if case.name == "headroom_m":
        return [case.name] if high < SKY_M or case.got.value < SKY_M else []
    if case.name == "clear_width_m" and high <= GAPS_M[1]:
        return [case.name, "clear_width_m at gaps"]
    if case.name == "step_m" and low >= STEPS_M[0]:
        return [case.name, "step_m at steps"]
    return [case.name]


def tally_corners(tally: Tally, passage: Passage, measures: Measures) -> None:
    """Count the kerb of each corner that the route passes, against the worst of the stations that lie at it."""
    truth, name = passage.truth, "crossing_kerb_m"
    for side in SIDES:
        own, abreast = measures.sides[side], passage.rows[side][passage.rows[side] != NO_ROW]
        measured = np.flatnonzero(np.isfinite(own.profiles[name].values).any(axis=1))
        near = [truth.sidewalk[passage.rows_near(measures.distance_m[at], own.place_m[at])] for at in measured]
        for corner in np.unique(truth.sidewalk[abreast[truth.is_corner[abreast]]]):
            stations = measured[np.array([corner in each for each in near], bool)]
            ranges = truth.ranges[name][truth.sidewalk == corner]
            got = summed_up(name, own.profiles[name].at(stations)) if len(stations) else Measure()
            place = f"{passage.name}, {side} at {passage.distance_to_m(truth.sidewalk == corner):.0f} m"
            case = Case(name, place, got, (float(ranges[:, 0].min()), float(ranges[:, 1].max())))
            tally.add(case, name)
            tally.judge(case)


def tally_ramps(tally: Tally, passage: Passage, measures: Measures) -> None:
    """Count the true ramps that the route passes, the reported ones that are not there, and their measures' errors."""
    truth, abreast = passage.truth, np.concatenate(list(passage.rows.values()))
    abreast = abreast[abreast != NO_ROW]
    near = [passage.rows_near(ramp.distance_m, ramp.place_m) for ramp in measures.ramps]
    places = [f"{passage.name}, {ramp.side} at {ramp.distance_m:.1f} m" for ramp in measures.ramps]
    real: set[int] = set()
    for true in truth.ramps:
        reported = [index for index, rows in enumerate(near) if np.isin(rows, true.rows).any()]
        real.update(reported)
        own = truth.sidewalk == truth.sidewalk[true.rows[0]] if true.kind == "corner" else np.array(true.rows)
        if not np.isin(np.arange(len(truth.sidewalk))[own], abreast).any():
            continue
        tally.counts.update({"ramps": 1, "ramps found": int(bool(reported))})
        if not reported:
            tally.mistake("ramps missed", f"{passage.name}, {true.kind} at {passage.distance_to_m(own):.0f} m")
        for index in reported[:1]:
            for name, value in true.measures.items():
                got = Measure(*measures.ramps[index].measures.get(name, ()))
                tally.add(Case(name, places[index], got, (value, value)), name)
    tally.counts.update({"ramps reported": len(near), "ramps imagined": 0})
    for index in sorted(set(range(len(near))) - real):
        tally.mistake("ramps imagined", places[index])


def chart(found: np.ndarray, true: np.ndarray) -> Image.Image:
    """Draw a piece's stations in a row, up from zero: their truth [N, 2] in green, and what was found [N, 3]."""
    pen = ImageDraw.Draw(image := Image.new("RGB", CHART_PX, "white"))
    top, step_px = 1.1 * np.nanmax([*found.ravel(), *true.ravel(), 1e-3]), image.width / len(found)

    def bar(station: int, span: Span, half_px: float, colour: str) -> None:
        if np.isfinite(span).all():
            middle_px, (low_px, high_px) = (station + 0.5) * step_px, image.height * (1 - np.array(span) / top)
            pen.rectangle((middle_px - half_px, high_px - 1, middle_px + half_px, low_px + 1), colour)

    for station, ((value, low, high), span) in enumerate(zip(found, true, strict=True)):
        bar(station, span, step_px / 2, "green")
        bar(station, (low, high), 1, "grey")
        bar(station, (value, value), step_px / 5, "black")
    pen.text((4, 2), f"{top:.3g}", "black")
    return image
