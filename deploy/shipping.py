"""A settings file that the keeper passes, with the files that it names: models, their cards, a lidar's metadata."""

from pathlib import Path
from typing import NamedTuple

import tomli
import tomli_w

from deltarig.core.errors import InputError
from deltarig.core.settings import load_settings
from deltarig.deploy.machine import SHIPPED
from deltarig.deploy.release import digest
from deltarig.perception.tags import model_files


class Shipment(NamedTuple):
    settings: str | None  # with the paths that the files have on the unit
    files: dict[Path, bytes]  # by path in the upload


def pack_settings(path: Path, units: int = 1) -> Shipment:
    """Files go in folders named by their contents, so a new model never overwrites the one in use."""
    settings, text = load_settings(path), path.read_text("utf-8-sig")
    tables, files = tomli.loads(text), {}
    if units > 1 and "name" in tables.get("unit", {}):
        raise InputError(f"{path}: unit.name would give every unit the same name; leave it out to use their host names")

    def ship(*paths: Path) -> str:
        contents = {each.name: each.read_bytes() for each in paths}
        folder = digest(contents.values())
        files.update({Path(SHIPPED.name, folder, name): data for name, data in contents.items()})
        return str(SHIPPED / folder / paths[0].name)

    for step, model in settings.perception.models.items():
        parts = model_files(model) if step == "tags" else [model, model.with_suffix(".json")]
        tables["perception"]["models"][step] = ship(*parts)
    for name, sensor in settings.sensors.items():
        if metadata := getattr(sensor, "metadata", None):
            tables["sensors"][name]["metadata"] = ship(metadata)
    return Shipment(tomli_w.dumps(tables) if files else text, files)
