"""Model-labelled frames of the real drives in the data folder, for training our own models."""

import tempfile
from pathlib import Path

from deltarig.core.drafts import whole_folder
from deltarig.perception.model import load_model
from deltarig.training.rides.frames import Teachers, sections_of, write_section
from deltarig.training.survey_drives import PARTS, imported, unpacked

EVERY_M = 1.0


def labelled_drives(data: Path, folder: Path) -> list[Path]:
    """Make a folder of labels for each drive that does not score the survey, and list them. Finished ones are kept."""
    for name in PARTS["drives"]:
        if (folder / name).exists():
            continue
        with tempfile.TemporaryDirectory() as scratch, whole_folder(folder / name) as draft:
            ride = imported(unpacked(data, name, Path(scratch, "drive")), Path(scratch, "rides"))
            teachers = Teachers(load_model("sidewalk"), load_model("street"))
            for section in sections_of(ride):
                write_section(ride, section, draft, ("lidar", "camera"), EVERY_M, teachers)
    return [folder / name for name in PARTS["drives"]]
