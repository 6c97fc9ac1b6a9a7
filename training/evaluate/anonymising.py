"""What `--anonymize` misses, and what it takes needlessly: of photos, and of sound."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from deltarig.core.errors import InputError
from deltarig.offline.privacy import blurring, speech
from deltarig.perception.model import Model, load_model
from deltarig.perception.sidewalk_classes import BICYCLE, CAR, OBSTACLE, PERSON, SIDEWALK
from deltarig.training.evaluate.speech_scenes import Scene, public_files, scenes
from deltarig.training.pictures import MISSED_SIDEWALK as MISSED
from deltarig.training.scoring import WORST, Named, Score

LEAST_PERSON_PX = 50
SNRS_DB = 20, 10, 5, 0, -5
SCENES = 320


class Photo(NamedTuple):
    rgb: np.ndarray
    classes: np.ndarray
    chance: np.ndarray


class Heard(NamedTuple):
    name: str
    spoken: np.ndarray  # by frame
    without: np.ndarray  # the chances of speech in the street alone
    mixed: list[np.ndarray]  # and with the voice at each strength


def score_blurring(data: Path, part: str, model_file: Path | None) -> Score:
    from deltarig.training.street.data import public

    model = load_model("blur", model_file)
    return blurring_score(photos(model, public(data, part, "test")), model.card["least_chances"])


def photos(model: Model, pairs: Iterable[tuple[np.ndarray, np.ndarray]]) -> list[Photo]:
    return [Photo(rgb, classes, blurring.chances(model, rgb)) for rgb, classes in pairs]


def blurring_score(cases: Sequence[Photo], least: Sequence[float]) -> Score:
    counts, missed = np.zeros((4, 2)), {}
    for number, (_, classes, chance) in enumerate(cases):
        blur, people = blurring.covered(chance, classes.shape, least), classes == PERSON
        kinds = people, np.isin(classes, [CAR, BICYCLE]), np.isin(classes, [SIDEWALK, OBSTACLE]), np.ones_like(blur)
        counts += [(np.count_nonzero(blur & kind), np.count_nonzero(kind)) for kind in kinds]
        if people.sum() >= LEAST_PERSON_PX:
            missed[number] = 1 - blur[people].mean()
    people, vehicles, street, picture = 100 * counts[:, 0] / counts[:, 1]
    figures = {
        "person_pixels_missed_percent": 100 - people,
        "vehicle_pixels_missed_percent": 100 - vehicles,
        "sidewalk_and_poles_blurred_percent": street,
        "picture_blurred_percent": picture,
        "photos_with_people": len(missed),
        "of_them_under_half_blurred": sum(int(share > 0.5) for share in missed.values()),
    }
    worst = heapq.nlargest(WORST, filter(missed.__getitem__, missed), missed.__getitem__)
    drawn: list[Named] = [(f"photo {n + 1}", partial(_missed_picture, cases[n], least)) for n in worst]
    return Score(len(cases), figures, worst=drawn)


def _missed_picture(photo: Photo, least: Sequence[float]) -> Image.Image:
    blur = blurring.covered(photo.chance, photo.classes.shape, least)
    shown = blurring.smeared(photo.rgb, blur)
    shown[(photo.classes == PERSON) & ~blur] = MISSED
    return Image.fromarray(np.hstack([photo.rgb, shown]))


def score_speech(data: Path, part: str, model_file: Path | None) -> Score:
    """A user's own data is clean recordings in `speech/`, and their street without a voice in `street/`."""
    if model_file:
        raise InputError("--anonymize always uses the shipped model of speech, so leave out --model")
    voices, streets = public_files(data, "test") if part else ([_files(data / "speech")], _files(data / "street"))
    return speech_score(list(heard(scenes(voices, streets, SCENES if part else min(SCENES, 4 * len(voices[0]))))))


def heard(cases: Iterable[Scene], snrs_db: Sequence[int] = SNRS_DB) -> Iterator[Heard]:
    for scene in cases:
        without, *mixed = (
            speech.chances(each[:, None], speech.RATE_HZ) for each in (scene.street, *map(scene.mixed, snrs_db))
        )
        yield Heard(scene.name, scene.spoken[:: speech.FRAME], without, mixed)


def speech_score(
    cases: Sequence[Heard],
    snrs_db: Sequence[int] = SNRS_DB,
    least: float = speech.LEAST_CHANCE,
    margin: int = speech.MARGIN,
) -> Score:
    """A frame in a fade counts against us both ways: as speech that is missed, or as street that is muted."""

    def edges(chance: np.ndarray) -> np.ndarray:
        gain = speech.gains(chance, least, margin)
        return np.array([speech.faded(gain, (np.arange(len(gain)) + edge) * speech.FRAME_S) for edge in (0, 1)])

    missed = np.array(
        [[np.count_nonzero(edges(each).max(axis=0)[case.spoken]) for each in case.mixed] for case in cases]
    )
    spoken, names = sum(case.spoken.sum() for case in cases), [f"{snr_db} dB" for snr_db in snrs_db]
    figures = {
        "speech_s": round(spoken * speech.FRAME_S),
        "street_muted_percent": 100 * float(np.mean([edges(case.without).min(axis=0) < 1 for case in cases])),
        "missed_percent": dict(zip(names, (100 * missed.sum(axis=0) / spoken).tolist(), strict=True)),
        "scenes_with_a_miss": dict(zip(names, np.count_nonzero(missed, axis=0).tolist(), strict=True)),
    }
    clear = missed[:, np.array(snrs_db) >= 0].sum(axis=1)
    return Score(len(cases), figures, worst=[(cases[n].name, None) for n in np.argsort(-clear)[:WORST] if clear[n]])


def _files(folder: Path) -> list[Path]:
    if not (files := sorted(filter(Path.is_file, folder.glob("[!.]*")))):
        raise InputError(f"{folder}: no recordings; give speech/ and street/, or the data folder with --public esc50")
    return files
