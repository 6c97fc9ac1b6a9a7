"""Scores of the models that classify or segment: on a user's own labels, or the test part of a public data set."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL.Image import Image

from deltarig.core.errors import InputError
from deltarig.drivers.audio.files import read_sound
from deltarig.offline.labels.folder import UNCHECKED, UNKNOWN, Sensor, labelled
from deltarig.perception import sidewalk, sound, street
from deltarig.perception.model import Model, load_model
from deltarig.places.street_models import load_street_model
from deltarig.training import SIMULATED
from deltarig.training.held_out import seen, without_near_copies
from deltarig.training.pictures import sound_picture
from deltarig.training.public_scans import TEST_FOLDERS
from deltarig.training.scoring import Classified, Score, Segmented, score_classification, score_segmentation
from deltarig.training.sidewalk.data import Cloud, nuscenes, semantic_kitti
from deltarig.training.sidewalk.score import WITHIN_M

Case = tuple[str, np.ndarray, np.ndarray]  # a name, a photo or points, and their classes
SOUND_SUFFIXES = {".aif", ".aiff", ".flac", ".mp3", ".ogg", ".opus", ".wav"}


def score_surface(data: Path, public: str, model_file: Path | None) -> Score:
    from deltarig.training.surface.score import held_out

    return score_classification(Classified(*case) for case in held_out(data, model_file))


def score_sound(data: Path, public: str, model_file: Path | None) -> Score:
    model = load_model("sound", model_file)
    if not public:
        return score_classification(_sounds(model, data))
    from deltarig.training.evaluate.sound import score_ride_noise, score_streets

    return score_ride_noise(model) if public == SIMULATED else score_streets(model, data)


def score_street(data: Path, public: str, model_file: Path | None) -> Score:
    model = load_street_model(model_file)
    photos = _public_photos(data, public) if public else _own(data, "camera", model)
    return score_segmentation(Segmented(*case, street.segment_picture(model, case[1])) for case in photos)


def score_sidewalk(data: Path, public: str, model_file: Path | None) -> Score:
    model = load_model("sidewalk", model_file)
    scans = _public_scans(data, public) if public else _own(data, "lidar", model)
    return score_segmentation(_scan(model, *case) for case in scans)


def _own(folder: Path, sensor: Sensor, model: Model | street.Scorer) -> Iterator[Case]:
    """A model's own labels, or frames that it has learnt and their near copies, would only flatter it."""
    if not (folder / sensor).is_dir():
        raise InputError(f"{folder}: has no folder {sensor!r}; name the folder that `deltarig label --out` was given")
    if not (items := [item for item in labelled(folder, sensor) if item.about.get("source") not in UNCHECKED]):
        raise InputError(f"{folder / sensor}: no labels, other than model-labelled or carried ones")
    if fingerprints := set(seen(model.card)):
        learnt = {item for item in labelled(folder, sensor) if item.fingerprint in fingerprints}
        items = without_near_copies([item for item in items if item not in learnt], learnt)
    if not items:
        raise InputError(f"{folder}: the model was trained on all of these frames, or near copies; score it on others")
    return ((item.name, *item.read()) for item in items)


def _public_photos(data: Path, name: str) -> Iterator[Case]:
    from deltarig.training.street.data import public

    pairs = public(data, name, "test")
    return ((f"{name} test photo {number}", *pair) for number, pair in enumerate(pairs))


def _public_scans(data: Path, name: str) -> Iterator[Case]:
    parts: dict[str, Callable[[], list[Cloud]]] = {name: partial(nuscenes, data)}
    if name == "semantickitti":
        parts = {each: partial(semantic_kitti, data, each) for each in TEST_FOLDERS}
    for part, read in parts.items():
        for number, cloud in enumerate(read()):
            yield f"{part}, scan {number}", np.column_stack([cloud.xyz_m, cloud.reflectivity]), cloud.label


def _scan(model: Model, name: str, points: np.ndarray, truth: np.ndarray) -> Segmented:
    near = np.hypot(points[:, 0], points[:, 1]) <= WITHIN_M
    return Segmented(name, points, np.where(near, truth, UNKNOWN), sidewalk.segment(model, points[:, :3], points[:, 3]))


def _sounds(model: Model, folder: Path) -> Iterator[Classified]:
    """A clip's class is the name of the folder that holds it."""
    classes = {name.casefold().replace(" ", "_"): name for name in model.card["classes"]}
    files = [path for path in sorted(folder.rglob("[!.]*")) if path.suffix.lower() in SOUND_SUFFIXES]
    truths = [classes.get(path.parent.name.casefold().replace(" ", "_")) for path in files]
    for path, truth in zip(files, truths, strict=True):
        if not truth:
            raise InputError(
                f"{path.parent}: its name is no class of the model; there are {', '.join(classes.values())}"
            )
    for path, truth in zip(files, truths, strict=True):
        heard, name = sound.infer_file(model, path), str(path.relative_to(folder))
        yield Classified(
            name, str(truth), heard["scores"], partial(_spectrum, path, f"{name}: {heard['label'] or 'cannot tell'}")
        )


def _spectrum(path: Path, title: str) -> Image:
    """Of its first five seconds."""
    from deltarig.kernels.log_mel import log_mel

    blocks = [block for block, _ in zip(read_sound(path), range(50), strict=False)]
    return sound_picture(title, log_mel(np.concatenate([samples for samples, _ in blocks]), blocks[0][1].samplerate))
