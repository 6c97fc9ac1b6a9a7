"""Adapt a model to a user's rides, or fine-tune it on folders of labels."""

import glob
import shutil
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from deltarig.cli.output import AsJson, print_json
from deltarig.core.errors import InputError


def train(
    task: Annotated[Literal["street", "sidewalk"], typer.Argument(case_sensitive=False, help="Camera, or lidar.")],
    folders: Annotated[
        list[Path] | None, typer.Argument(metavar="[LABELS]...", help="Folders that `label` wrote, or data sets.")
    ] = None,
    *,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The new ONNX file. Its card goes beside it.")],
    rides: Annotated[
        list[Path] | None,
        typer.Option(metavar="LOGDIR", help="Learn with no clicks from these rides, or one ride. May be repeated."),
    ] = None,
    start: Annotated[Path | None, typer.Option(metavar="FILE", help="A model to start from, in place of ours.")] = None,
    steps: Annotated[int, typer.Option(min=1, help="The most steps of each stage.")] = 300,
    backbone: Annotated[
        str | None, typer.Option(metavar="NAME", help="Street: start from this hub repository or folder.")
    ] = None,
    public: Annotated[
        list[str] | None,
        typer.Option(metavar="TABLE=DIR", help="Street: add DIR/images and DIR/masks, numbered as this data set."),
    ] = None,
    simulated: Annotated[int, typer.Option(min=0, help="Street: add so many views of simulated streets.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Adapt the camera's or the lidar's model to your own rides or labels. Run it again to resume."""
    from deltarig.core.log.folder import rides_in
    from deltarig.offline.derived import digest, fingerprint
    from deltarig.offline.labels.data_set import is_data_set, samples_to_learn
    from deltarig.offline.labels.folder import Sensor, labelled
    from deltarig.training.rides import labelling

    if out.suffix != ".onnx":
        raise InputError(f"{out}: the model's name must end in .onnx")
    if taken := [path for path in (out, out.with_suffix(".json")) if path.exists()]:
        raise InputError(f"{taken[0]}: exists already; remove it, or choose another name")
    if not folders and not rides:
        raise InputError("give --rides LOGDIR, or folders of labels, or both")
    if backbone and start:
        raise InputError("give --start or --backbone, not both")
    if task == "sidewalk" and (backbone or public or simulated):
        raise InputError("--backbone, --public and --simulated are for the street model alone")
    sensor: Sensor = "camera" if task == "street" else "lidar"
    labels = []
    for folder in {folder.resolve(): folder for folder in folders or ()}.values():
        found = samples_to_learn(folder, sensor) if is_data_set(folder) else labelled(folder, sensor)
        if not found:
            raise InputError(f"{folder}: holds no {sensor} labels")
        labels += found
    sets = [_public_set(each) for each in public or ()]

    say = partial(typer.echo, err=True)
    teachers = labelling.teachers_for(sensor, start) if rides else None
    usable = labelling.usable_rides(rides_in(rides), sensor, say) if rides else []

    files = [file for each in labels for file in (each.data_file, each.classes_file)] + ([start] if start else [])
    # A run resumes only with the same labels and rides, in the same order, and the same options.
    inputs = fingerprint(files), [each.name for each in labels], task, steps, backbone, sets, simulated
    work = out.with_suffix(f".work-{digest(repr((inputs, teachers and labelling.recipe(usable, teachers))))[:8]}")
    out.parent.mkdir(parents=True, exist_ok=True)
    if teachers:
        labels += labelling.labelled_rides(usable, sensor, teachers, work, say)
    if task == "street":
        from deltarig.training.street.tune import fine_tune as tune_street

        more = {"backbone": backbone, "public": sets, "simulated": simulated, "say": say}
        card = tune_street(labels, out, work=work, start=start, steps=steps, **more)  # type: ignore[arg-type]
    else:
        from deltarig.training.sidewalk.tune import fine_tune

        card = fine_tune(labels, out, work=work, start=start, steps=steps)
    for left in out.parent.glob(f"{glob.escape(out.stem)}.work-{'[0-9a-f]' * 8}"):  # of earlier tries too
        shutil.rmtree(left, ignore_errors=True)
    if as_json:
        print_json(card)
    else:
        print(f"wrote {out} ({card['sha256'][:12]}) and its card; name it as `{task}` in [perception.models]")


def _public_set(text: str) -> tuple[str, Path]:
    from deltarig.training.street.class_tables import TABLES

    table, _, folder = text.partition("=")
    if table.lower() not in TABLES or not folder:
        raise InputError(f"--public takes TABLE=DIR, where TABLE is one of {', '.join(TABLES)}; not {text!r}")
    return table.lower(), Path(folder).expanduser()
