"""What each of the two blur models learns from."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from deltarig.offline.privacy.blurring import parts_of
from deltarig.perception.sidewalk_classes import BACKGROUND, BICYCLE, CAR, OBSTACLE, PERSON
from deltarig.training.blur import open_pictures
from deltarig.training.blur.cutouts import Cutout, Cutouts, cut_out
from deltarig.training.blur.figures import figure
from deltarig.training.blur.teacher import Teacher
from deltarig.training.street.data import HEIGHT, WIDTH, Frames, Pair, public

FIGURES = 400
Mix = list[tuple[list[Pair], float]]  # and the share of each in a batch
Groups = list[tuple[list[Cutout], float]]


class Examples(NamedTuple):
    mix: list[tuple[Frames, float]]
    cutouts: Cutouts
    pastes: int  # onto each picture


def street_photos(data: Path, teacher: Teacher, part: str) -> dict[str, list[Pair]]:
    """Give one part of each data set. LabelMeFacade's people are model-labelled."""
    facades = public(data, "labelmefacade", part)
    if part == "train":
        facades = [pair for pair in facades if pair[0].shape[0] != pair[0].shape[1]]  # the square ones were enlarged
    photos = {name: public(data, name, part) for name in ("camvid", "kitti_semantics")}
    return photos | {"labelmefacade": [teacher.completed(pair) for pair in facades]}


def open_examples(packages: Path, teacher: Teacher, streets: list[Pair]) -> Examples:
    mix, groups = _open_sources(packages, teacher, streets)
    return _examples(mix, groups, pastes=4)


def all_examples(data: Path, packages: Path, teacher: Teacher, streets: list[Pair]) -> Examples:
    mix, groups = _open_sources(packages, teacher, streets)
    camvid, kitti, facades = street_photos(data, teacher, "train").values()
    mix += [(camvid, 2.2), (kitti, 0.8), (facades, 5.0)]
    groups += [
        (cut_out(camvid + kitti, PERSON), 0.8),
        (cut_out(facades, PERSON), 1.6),
        (cut_out(camvid[::4] + kitti[::2] + facades, CAR, BICYCLE), 0.5),
        (cut_out(camvid + kitti, OBSTACLE), 0.3),
    ]
    return _examples(mix, groups, pastes=2)


def _open_sources(packages: Path, teacher: Teacher, streets: list[Pair]) -> tuple[Mix, Groups]:
    photos = [(rgb, teacher.classes(rgb)) for rgb in open_pictures.photos(packages)]
    groups = [
        ([figure(seed) for seed in range(FIGURES)], 0.25),
        (cut_out(photos, PERSON), 0.12),
        (open_pictures.stamps(packages, PERSON), 0.08),
        (cut_out(streets, PERSON), 0.05),
        (open_pictures.stamps(packages, CAR), 0.2),
        (cut_out(streets, CAR, BICYCLE), 0.05),
        (open_pictures.stamps(packages, BACKGROUND), 0.12),
        (cut_out(streets, OBSTACLE), 0.13),
    ]
    return [(photos, 0.5), (streets, 0.5)], groups


def _examples(mix: Mix, groups: Groups, pastes: int) -> Examples:
    return Examples([(Frames.of(_unstretched(pairs)), share) for pairs, share in mix], Cutouts.of(groups), pastes)


def _unstretched(pairs: Iterable[Pair]) -> list[Pair]:
    return [(rgb[part], classes[part]) for rgb, classes in pairs for part in parts_of(rgb.shape, (HEIGHT, WIDTH))]
