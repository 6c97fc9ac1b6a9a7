"""Other data sets' labels as our nine classes. A number that a table does not name is background."""

import numpy as np

from deltarig.offline.labels.folder import UNKNOWN
from deltarig.perception.sidewalk_classes import (
    BICYCLE,
    BIKE_LANE,
    CAR,
    OBSTACLE,
    PERSON,
    ROAD,
    SIDEWALK,
    TRAFFIC_LIGHT,
)
from deltarig.training.public_scans import translated

# Parking and markings are road, kerbs are sidewalk, a rider is a person, and poles and signs are obstacles.
TABLES: dict[str, dict[int, tuple[int, ...]]] = {
    # SegNet's 11 classes. Its class 6 mixes signs with signals, and its bicyclists include their bicycles.
    "camvid": {ROAD: (3,), SIDEWALK: (4,), PERSON: (9, 10), CAR: (8,), OBSTACLE: (2,), UNKNOWN: (6, 11)},
    # Training ids, as in `*_labelTrainIds.png`. KITTI's semantic labels use the same classes.
    "cityscapes": {
        ROAD: (0,),
        SIDEWALK: (1,),
        PERSON: (11, 12),
        CAR: (13, 14, 15, 16),
        BICYCLE: (17, 18),
        TRAFFIC_LIGHT: (6,),
        OBSTACLE: (5, 7),
        UNKNOWN: (255,),
    },
    # Its polygons paint over people and poles.
    "labelmefacade": {ROAD: (5,), SIDEWALK: (4,), CAR: (2,), UNKNOWN: (0,)},
    # Vistas 1.2, with 66 classes. Manholes, drains and potholes lie in any surface; 63 and 64 are the own vehicle.
    "mapillary": {
        ROAD: (8, 10, 13, 14, 23, 24),
        SIDEWALK: (2, 9, 11, 15),
        BIKE_LANE: (7,),
        PERSON: (19, 20, 21, 22),
        CAR: (54, 55, 56, 58, 59, 60, 61),
        BICYCLE: (52, 57),
        TRAFFIC_LIGHT: (48,),
        OBSTACLE: (5, 33, 34, 38, 39, 40, 42, 44, 45, 46, 47, 49, 50, 51),
        UNKNOWN: (36, 41, 43, 63, 64, 65),
    },
    # The scene parsing benchmark's masks: 150 classes from 1, and 0 for the rest.
    "ade20k": {
        ROAD: (7,),
        SIDEWALK: (12, 53),
        PERSON: (13,),
        CAR: (21, 81, 84, 103),
        BICYCLE: (117, 128),
        TRAFFIC_LIGHT: (137,),
        OBSTACLE: (44, 70, 88, 94, 139),
        UNKNOWN: (0,),
    },
}


def as_ours(mask: np.ndarray, table: str) -> np.ndarray:
    return translated(np.arange(256), TABLES[table])[mask]
