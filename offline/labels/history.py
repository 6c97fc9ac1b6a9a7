"""A ride's one history of undo and redo, in LABELS/edits. A step holds what it changed, as it was and as it became."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import quote

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from deltarig.core.errors import InputError
from deltarig.offline.labels import store
from deltarig.offline.labels.folder import LabelledFrame, Sensor, write_bytes
from deltarig.offline.labels.landmarks import LandmarkExample
from deltarig.offline.labels.layers import FrameLayers

MOST_STEPS = 500

Side = Literal["before", "after"]
PictureAt = Callable[[int], np.ndarray]  # the ride's picture at a moment, which a landmark is stored with
Stored = TypeVar("Stored", bound=BaseModel)


class OutOfDateError(InputError):
    """What a step needs has been changed or removed since, so it can be neither undone nor redone."""


class FrameChange(BaseModel):
    """Those fields of a frame's layers that a step changed."""

    sensor: Sensor
    name: Annotated[str, Field(pattern=r"^[^/]+$")]
    before: dict[str, Any]
    after: dict[str, Any]


class LandmarkChange(BaseModel):
    """An example with no clicks is one that is not in the frame."""

    before: LandmarkExample
    after: LandmarkExample


class StretchChange(BaseModel):
    """The ride's confirmed moments."""

    before: set[int]
    after: set[int]


class Changes(BaseModel):
    frames: list[FrameChange] = []
    landmark: LandmarkChange | None = None
    stretch: StretchChange | None = None


class StepEntry(BaseModel):
    number: int  # its changes are in NUMBER.json
    title: str  # reads on from "Undid"
    moment: int | None  # where the page shows it
    gives_way_to: int | None = None  # the number of the undone step whose redo takes this one back


class StepList(BaseModel):
    """Both lists end with the step that is next to be undone, or redone."""

    done: list[StepEntry] = []
    undone: list[StepEntry] = []


class Step:
    """Saves the work of one action, and notes what that changes."""

    def __init__(self, folder: Path, ride: str) -> None:
        self._folder, self._ride = folder, ride
        self._before: dict[LabelledFrame, dict[str, Any]] = {}
        self._after: dict[LabelledFrame, dict[str, Any]] = {}
        self._landmark: LandmarkChange | None = None
        self._stretch: StretchChange | None = None

    def save(self, frame: LabelledFrame, layers: FrameLayers) -> None:
        if frame not in self._before:
            stored = store.load(frame) or FrameLayers(shape=layers.shape, about=layers.about)
            self._before[frame] = stored.model_dump(mode="json")
        self._after[frame] = layers.model_dump(mode="json")
        store.save(frame, layers)

    def save_edits(self, frame: LabelledFrame, layers: FrameLayers) -> None:
        """Save a frame whose edits changed, and take back what was carried from it, which is now out of date."""
        for sensor, name in layers.carried_to:
            other = LabelledFrame(frame.folder, sensor, name)
            theirs = store.load(other)
            if theirs and theirs.carried.pop(frame.name, None):
                self.save(other, theirs)
        layers.carried_to = []
        self.save(frame, layers)

    def save_landmark(self, before: LandmarkExample, after: LandmarkExample, picture_at: PictureAt) -> None:
        self._landmark = LandmarkChange(before=before, after=after)
        _put_landmark(self._folder, after, picture_at)

    def save_confirmed(self, moments: set[int]) -> None:
        before = store.confirmed(self._folder, self._ride)
        if moments != before:
            self._stretch = StretchChange(before=before, after=moments)
            store.save_confirmed(self._folder, self._ride, moments)

    def changes(self) -> Changes:
        changes = Changes(landmark=self._landmark, stretch=self._stretch)
        for frame, after in self._after.items():
            before = {field: value for field, value in self._before[frame].items() if value != after[field]}
            if before:
                changed = {field: after[field] for field in before}
                changes.frames.append(FrameChange(sensor=frame.sensor, name=frame.name, before=before, after=changed))
        return changes


class History:
    def __init__(self, folder: Path, ride: str) -> None:
        self._folder, self._ride = folder, ride
        self._home = folder / store.EDITS / f"{quote(ride, safe='')}.history"
        self._list_file = self._home / "steps.json"

    def steps(self) -> StepList:
        return self._read(self._list_file, StepList) if self._list_file.exists() else StepList()

    @contextmanager
    def step(self, title: str, moment: int | None = None, unasked: bool = False) -> Iterator[Step]:
        """Make one step of all that the block saves, even if it fails half way. One that changes nothing is none.

        A step ends what could be redone, unless it was made unasked: then a redo takes it back first.
        """
        steps = self.steps()
        step = Step(self._folder, self._ride)
        try:
            yield step
        finally:
            changes = step.changes()
            if changes != Changes():
                number = 1 + max((each.number for each in steps.done + steps.undone), default=0)
                entry = StepEntry(number=number, title=title, moment=moment)
                dropped = steps.done[: 1 - MOST_STEPS]
                if unasked and steps.undone:
                    entry.gives_way_to = steps.undone[-1].number
                else:
                    dropped += steps.undone
                    steps.undone = []
                steps.done = [*steps.done, entry][-MOST_STEPS:]
                write_bytes(self._file_of(entry), changes.model_dump_json().encode())
                self._save(steps, dropped)

    def undo(self, picture_at: PictureAt) -> StepEntry | None:
        """Take back the last step, and return it. None if there is none."""
        steps = self.steps()
        if not steps.done:
            return None
        entry = steps.done.pop()
        self._restore(steps, entry, "before", picture_at)
        steps.undone.append(entry)
        self._save(steps, [])
        return entry

    def redo(self, picture_at: PictureAt) -> StepEntry | None:
        """Make the last undone step again, and return it. None if there is none."""
        steps = self.steps()
        if not steps.undone:
            return None
        while steps.done and steps.done[-1].gives_way_to == steps.undone[-1].number:
            in_the_way = steps.done.pop()
            self._restore(steps, in_the_way, "before", picture_at)
            self._save(steps, [in_the_way])
        entry = steps.undone.pop()
        self._restore(steps, entry, "after", picture_at)
        steps.done.append(entry)
        self._save(steps, [])
        return entry

    def _restore(self, others: StepList, entry: StepEntry, side: Side, picture_at: PictureAt) -> None:
        """Put one side of a step on the disk, or drop the step if it no longer fits what is there.

        The caller saves the list afterwards, so after a crash the same key finishes the work.
        """
        changes = self._read(self._file_of(entry), Changes)
        try:
            restored = dict(self._restored(change, side) for change in changes.frames)
            if changes.landmark:
                _put_landmark(self._folder, getattr(changes.landmark, side), picture_at)
        except OutOfDateError as error:
            self._save(others, [entry])
            raise InputError(f"{error}, so {entry.title} has left the history") from error
        for frame, layers in restored.items():
            store.save(frame, layers)
        if changes.stretch:
            store.save_confirmed(self._folder, self._ride, getattr(changes.stretch, side))

    def _restored(self, change: FrameChange, side: Side) -> tuple[LabelledFrame, FrameLayers]:
        """Return a frame with its layers as they are on one side of a change."""
        frame = LabelledFrame(self._folder, change.sensor, change.name)
        if not (frame.data_file.exists() and store.image_file(frame).exists()):
            raise OutOfDateError(f"{frame.name} was removed from the folder")
        layers = store.load(frame)
        now = layers.model_dump(mode="json") if layers else {}
        if {field: now.get(field) for field in change.before} not in (change.before, change.after):
            raise OutOfDateError(f"{frame.name} was changed outside the page")
        return frame, FrameLayers.model_validate(now | getattr(change, side))

    def _save(self, steps: StepList, dropped: list[StepEntry]) -> None:
        write_bytes(self._list_file, steps.model_dump_json().encode())
        for entry in dropped:
            self._file_of(entry).unlink(missing_ok=True)

    def _file_of(self, entry: StepEntry) -> Path:
        return self._home / f"{entry.number}.json"

    def _read(self, path: Path, kind: type[Stored]) -> Stored:
        try:
            return kind.model_validate_json(path.read_bytes())
        except (ValidationError, FileNotFoundError) as error:
            raise InputError(f"{self._home}: damaged; remove it, which keeps the labels but not their undo") from error


def _put_landmark(folder: Path, example: LandmarkExample, picture_at: PictureAt) -> None:
    if example.clicks:
        example.save(folder, picture_at(example.moment))
    else:
        example.remove(folder)
