"""Choose the chances from which a pixel is blurred."""

from collections.abc import Callable, Sequence

from deltarig.training.evaluate.anonymising import Photo, blurring_score

CHANCES = 0.5, 0.4, 0.3, 0.2, 0.15, 0.1, 0.07, 0.05, 0.03, 0.02, 0.01, 0.003, 0.001
MOST_MISSED_PERCENT = {"person": 1.0, "vehicle": 2.0}


def least_chances(validation: Sequence[Photo]) -> list[float]:
    """Give the highest chances, for people and for vehicles, at which few enough of their pixels are missed."""

    def highest(kind: str, least: Callable[[float], list[float]]) -> float:
        for chance in CHANCES:
            if (
                blurring_score(validation, least(chance)).figures[f"{kind}_pixels_missed_percent"]
                <= MOST_MISSED_PERCENT[kind]
            ):
                break
        return chance

    vehicles = highest("vehicle", lambda chance: [CHANCES[0], chance])
    return [highest("person", lambda chance: [chance, vehicles]), vehicles]
