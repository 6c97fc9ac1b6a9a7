"""Run one model on plain files."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from deltarig.cli.output import AsJson, print_json, print_table
from deltarig.core.errors import InputError


def infer(
    task: Annotated[Literal["sound", "sidewalk"], typer.Argument(case_sensitive=False)],
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Sound files, or KITTI-style .bin scans.")],
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Where sidewalk writes STEM.npy.")] = None,
    model: Annotated[Path | None, typer.Option(metavar="FILE", help="An ONNX file in place of ours.")] = None,
    as_json: AsJson = False,
) -> None:
    """Classify sound files, or find the sidewalk in lidar scans."""
    from deltarig.core.streams import resolve
    from deltarig.perception.model import load_model

    stems = Counter(file.stem for file in {file.resolve() for file in files})
    if out and task == "sidewalk" and (twice := [stem for stem, count in stems.items() if count > 1]):
        raise InputError(f"two files are named {twice[0]}, so one result would replace the other; run them apart")
    loaded, infer_file = load_model(task, model), resolve(f"deltarig.perception.{task}:infer_file")
    results = [infer_file(loaded, file, out) for file in files]
    if as_json:
        print_json(results)
    else:
        print_table(["file", "result"], ([result["file"], _in_words(result)] for result in results))


def _in_words(result: dict[str, Any]) -> str:
    if "label" in result:
        return f"{result['label']} ({result['scores'][result['label']]:.0%})"
    return ", ".join(f"{name} {count:,}" for name, count in result["classes"].items() if count) + " points"
