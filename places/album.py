"""Pictures that can be searched: quickly by their overall look, and then carefully by geometry."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from deltarig.core.errors import DamageError
from deltarig.offline.geometry import unit
from deltarig.places.dino import Dino
from deltarig.places.matching import NO_AGREEMENT, Agreement, Keypoints, agreement, find_keypoints

LOOK_PX, LOOK_SIZE = 224, 768  # a look sums a picture of this size up in so many numbers
CANDIDATES = 12  # the pages with the nearest looks, whose geometry is tried
NEIGHBOURS = 4  # tried to each side of the best page
LEAST_SUPPORT, CHANCE_SUPPORT = 20, 12
RIVAL_SHARE = 0.5  # of the best support: another place with as much leaves the answer open
RIVAL_SUPPORT = 16, 40  # bounds on that share, for support soars where a frame happens to be from the very spot
MOST_PLACES = 6
SEVERAL = "several places look like this"


class Page(Protocol):
    """One picture of an album, and a mask of the pixels that must not be matched."""

    def rgb(self) -> np.ndarray: ...

    def ignored(self) -> np.ndarray | None: ...


PageType = TypeVar("PageType", bound=Page)


class Match(NamedTuple):
    number: int
    agreement: Agreement

    @property
    def support(self) -> int:
        return self.agreement.support


def look_of(dino: Dino, rgb: np.ndarray) -> np.ndarray:
    """Sum a picture up as DINOv2's class token and the mean of its patches."""
    whole, patches = dino.features(rgb, LOOK_PX)
    return np.concatenate([whole, unit(patches.mean(axis=(0, 1)))]).astype(np.float16)


class Album(Generic[PageType]):
    """Searches pictures. `pages` are in the order in which they were taken, and `looks` has a row for each."""

    def __init__(self, dino: Dino, pages: Sequence[PageType], looks: np.ndarray) -> None:
        self.dino, self.pages = dino, pages
        self._usual = looks.mean(axis=0, dtype=np.float32)  # what all streets share tells nothing
        self._looks = unit(looks - self._usual)
        self._points = lru_cache(200)(self._read_points)

    def _read_points(self, number: int) -> Keypoints:
        return find_keypoints(self.pages[number].rgb(), self.pages[number].ignored())

    def same_place(self, number: int) -> np.ndarray:
        """Mark the pages that are of one place with this one. With no positions, those are its two neighbours."""
        return np.asarray(abs(np.arange(len(self.pages)) - number) <= 1)

    def places(self, rgb: np.ndarray, among: np.ndarray | None = None) -> list[list[Match]]:
        """Find the places that may show this picture's scene, each as its matches. Both lists have the best first.

        Each place gets a search of its own, among the pages that are left. In a single search the frames of one place
        would crowd its look-alikes out, or its best frame would be compared with a poor one of theirs.
        """
        points = find_keypoints(rgb)
        likeness = self._looks @ unit(look_of(self.dino, rgb) - self._usual)
        left = np.ones(len(self.pages), bool) if among is None else among.copy()
        tried: dict[int, Agreement] = {}
        places: list[list[Match]] = []
        least = float(LEAST_SUPPORT)
        while left.any() and len(places) < MOST_PLACES:
            best, *others = self._search(points, likeness, left, tried)
            if best.support < least:
                break
            here = self.same_place(best.number)
            places.append([best, *(each for each in others if here[each.number] and each.support >= LEAST_SUPPORT)])
            least = float(np.clip(RIVAL_SHARE * max(place[0].support for place in places), *RIVAL_SUPPORT))
            left &= ~here
        return sorted((place for place in places if place[0].support >= least), key=lambda place: -place[0].support)

    def _search(
        self, points: Keypoints, likeness: np.ndarray, among: np.ndarray, tried: dict[int, Agreement]
    ) -> list[Match]:
        """Try the likest of these pages, and then the neighbours of the best. Adds to `tried`; the best comes first."""
        numbers = np.flatnonzero(among)
        wanted = numbers[np.argsort(-likeness[numbers])[:CANDIDATES]]
        while True:
            for number in sorted(set(wanted.tolist()) - tried.keys()):  # video decodes quickly only forwards
                try:
                    tried[number] = agreement(points, self._points(number))
                except DamageError:
                    tried[number] = NO_AGREEMENT
            matches = sorted((Match(*each) for each in tried.items() if among[each[0]]), key=lambda each: -each.support)
            wanted = numbers[abs(numbers - matches[0].number) <= NEIGHBOURS]
            if matches[0].support <= CHANCE_SUPPORT or tried.keys() >= set(wanted.tolist()):
                return matches
