"""Scans and their boxes in; twice a second, what each person does, and whether they have just fallen."""

import math
from dataclasses import dataclass

import numpy as np

from deltarig.core.messages_pb2 import Activity, Objects
from deltarig.perception.activity_place import CLASSES, NORMAL, SCAN_S, Place, Sighting, chances, verdict
from deltarig.perception.model import Model
from deltarig.perception.objects_detect import level_of

JUDGE_EVERY, LONGEST_GAP, LONGEST_UNBOXED, LEAST_ON_FOOT = 5, 4, 30, 8  # in scans
JUDGED_WITHIN_M, FOLLOWED_WITHIN_M, SAME_M, ONE_FALL_M = 15.0, 30.0, 0.8, 1.5
FALLING, SURE, SURE_TWICE = CLASSES.index("falling"), 0.9, 2
QUIET_S = 10.0  # after a fall, before the same place can have another


@dataclass(eq=False)
class Person:
    track: int
    place: Place
    unboxed: int = 0  # scans since its last box
    on_foot: int = 0  # boxes that were a pedestrian's, less the others
    sure: int = 0  # judgements in a row that it is falling
    quiet_until_s: float = -math.inf

    def distance_m(self, xy_m: tuple[float, ...]) -> float:
        return math.dist(self.place.expected_m, xy_m[:2])


class Watcher:
    def __init__(self, model: Model) -> None:
        self._model, self._last_s, self._scans = model, -math.inf, 0
        self._people: list[Person] = []
        self._level = level_of(np.zeros((0, 3), np.float32))

    def forget(self) -> None:
        self._people = []

    def see(self, time_s: float, xyz_m: np.ndarray, objects: Objects) -> Activity | None:
        """The model knows 10 Hz: a faster lidar's scans are thinned, and a missed one is filled with the next."""
        gap = (time_s - self._last_s) / SCAN_S
        if 0 <= gap < 0.75:
            return None
        if not 0 <= gap <= LONGEST_GAP:
            self.forget()
            gap = 1
        self._last_s, self._scans = time_s, self._scans + round(gap)
        boxes = [box for box in objects.objects if math.hypot(box.x_m, box.y_m) < FOLLOWED_WITHIN_M]
        if self._people or any(box.label == "pedestrian" for box in boxes):
            self._follow(np.asarray(xyz_m, np.float32).reshape(-1, 3), boxes, round(gap))
        if self._scans < JUDGE_EVERY:
            return None
        self._scans -= JUDGE_EVERY
        return self._judge(time_s)

    def _follow(self, xyz_m: np.ndarray, boxes: list[Objects.Box], scans: int) -> None:
        level = self._level = level_of(xyz_m)
        with np.errstate(invalid="ignore", over="ignore"):
            scan_m = level.onto_ground(xyz_m)
        sightings: dict[int, Sighting] = {}
        for box in boxes:
            x, y, z = level.onto_ground(np.array([(box.x_m, box.y_m, box.z_m)]))[0].tolist()
            speed_m_s = box.speed_m_s if box.HasField("speed_m_s") else None
            sightings[box.track] = Sighting((x, y, z - box.height_m / 2), speed_m_s, box.course_rad)
        on_foot = {box.track for box in boxes if box.label == "pedestrian"}
        for track in sorted(on_foot - {person.track for person in self._people}):
            foot_m = sightings[track].foot_m
            lost = [each for each in self._people if each.track not in sightings and each.distance_m(foot_m) < SAME_M]
            if lost:  # who bends or falls often comes back as a new track
                min(lost, key=lambda person: person.distance_m(foot_m)).track = track
            else:
                self._people.append(Person(track, Place(sightings[track])))
        for person in self._people:
            sighting = sightings.get(person.track)
            person.unboxed = 0 if sighting else person.unboxed + scans
            person.on_foot += 1 if person.track in on_foot else -bool(sighting)
            for _ in range(scans - 1):
                person.place.see(scan_m, level.height_m, None)
            person.place.see(scan_m, level.height_m, sighting)
        boxed_m = [person.place.expected_m for person in self._people if not person.unboxed]
        self._people = [  # a place that has slid onto somebody else would count them twice
            person
            for person in self._people
            if person.unboxed <= LONGEST_UNBOXED
            and (person.unboxed <= 2 or person.sure or all(person.distance_m(xy) > SAME_M / 2 for xy in boxed_m))
        ]

    def _judge(self, time_s: float) -> Activity:
        message = Activity()
        for person in self._people:
            place = person.place
            near = math.hypot(place.x_m, place.y_m) <= JUDGED_WITHIN_M
            if not (near and place.can_be_judged and person.on_foot >= LEAST_ON_FOOT):
                person.sure = 0
                continue
            chance = chances(self._model, np.array(place.frames))
            person.sure = person.sure + 1 if chance[FALLING] >= SURE else 0
            if fell := person.sure >= SURE_TWICE and place.was_seen_low and time_s >= person.quiet_until_s:
                for other in self._people:
                    if other.distance_m(place.expected_m) < ONE_FALL_M:
                        other.quiet_until_s = time_s + QUIET_S
            x_m, y_m, _ = self._level.to_sensor(np.array([place.x_m, place.y_m, 0]))
            message.people.add(
                label=CLASSES[verdict(chance)],
                abnormal_percent=5 * round(20 * chance[NORMAL:].sum()),  # coarse, so that it is no mark of one gait
                x_m=round(2 * x_m) / 2,
                y_m=round(2 * y_m) / 2,
                fell=fell,
            )
        message.people.sort(key=lambda one: (one.x_m, one.y_m))  # or their order would link one message to the next
        return message
