"""Score a model."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from deltarig.cli.output import AsJson, print_json, print_table


def evaluate(
    task: Annotated[Literal["sidewalk", "street", "sound", "surface"], typer.Argument(case_sensitive=False)],
    data: Annotated[Path, typer.Argument(help="A folder of labels; for sound, a folder of clips for each class.")],
    public: Annotated[str, typer.Option(metavar="NAME", help="DATA is the data folder: score this test part.")] = "",
    model: Annotated[Path | None, typer.Option(metavar="FILE", help="An ONNX file in place of ours.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="For the confusion matrix and worst cases.")] = None,
    as_json: AsJson = False,
) -> None:
    """Score a model on labelled data, and draw its worst cases."""
    from deltarig.training.evaluate.tasks import evaluate as run

    score = run(task, data, public.strip().lower(), model)
    if out:
        score.draw(out)
        (out / "score.json").write_text(json.dumps(score.as_json(), indent=2), "utf-8")
    if as_json:
        print_json(score.as_json())
        return
    by_class = {name: value for name, value in score.figures.items() if isinstance(value, dict)}
    single = [
        [name.replace("_", " "), f"{value:.3f}"] for name, value in score.figures.items() if isinstance(value, float)
    ]
    print_table([f"{score.cases} cases", ">"], single)
    print()
    rows = ([name, *(f"{each[name]:.3f}" for each in by_class.values())] for name in next(iter(by_class.values())))
    print_table(["class", *(f">{name}" for name in by_class)], rows)
    if score.worst:
        print("\nworst:", "; ".join(name for name, _ in score.worst))
