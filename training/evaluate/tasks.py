"""The table of what `deltarig eval` scores. It names code as strings, so that only the chosen task's is imported."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from deltarig.core.errors import InputError
from deltarig.core.streams import resolve
from deltarig.training import LOOK_ALIKES, SIMULATED

if TYPE_CHECKING:
    from deltarig.training.scoring import Score


@dataclass(frozen=True)
class Task:
    code: str  # within training/: (data, name of the test part or "", model file) -> Score
    public: tuple[str, ...] = ()  # its test parts
    own: bool = True  # scores a user's own labels; else the first test part is the default


TASKS = {
    "sidewalk": Task("evaluate.models:score_sidewalk", ("semantickitti", "nuscenes")),
    "street": Task("evaluate.models:score_street", ("camvid", "kitti", "labelmefacade")),
    "anonymising": Task("evaluate.anonymising:score_blurring", ("camvid", "kitti"), own=False),
    "speech": Task("evaluate.anonymising:score_speech", ("esc50",)),
    "fusion": Task("fusion.score:score_fusion", (SIMULATED, "semantickitti"), own=False),
    "activity": Task("activity.score:score_activity", ("mocap", "streets"), own=False),
    "obstacles": Task("evaluate.obstacles:score_obstacles", (SIMULATED, "camvid", "kitti")),
    "locate": Task("evaluate.places:score_locate", (SIMULATED, LOOK_ALIKES, "camvid"), own=False),
    "landmarks": Task("evaluate.places:score_landmarks", (SIMULATED, LOOK_ALIKES), own=False),
    "objects": Task("objects.score:score_objects", ("kitti", SIMULATED)),
    "sound": Task("evaluate.models:score_sound", (SIMULATED, "streets")),
    "survey": Task("evaluate.survey:score_survey", (SIMULATED, "drives", "held-out-drives"), own=False),
    "surface": Task("evaluate.models:score_surface", ("scooter",), own=False),
}


def evaluate(name: str, data: Path | None, public: str = "", model_file: Path | None = None) -> Score:
    if not (task := TASKS.get(name)):
        raise InputError(f"there is no task {name!r} to score; there are {', '.join(TASKS)}")
    if public and public not in task.public:
        raise InputError(f"no public test part {public!r} for {name}; there is {' or '.join(task.public)}")
    part = public or ("" if task.own else task.public[0])
    if part not in (SIMULATED, LOOK_ALIKES) and not (data and data.is_dir()):
        raise InputError(f"{data}: no such folder" if data else f"name the folder of data on which to score {name}")
    score: Score = resolve(f"deltarig.training.{task.code}")(data, part, model_file)
    return score
