"""Score a model."""

from pathlib import Path
from typing import Annotated

import typer

from deltarig.cli.output import AsJson, print_json, print_table
from deltarig.training.evaluate.tasks import TASKS
from deltarig.training.evaluate.tasks import evaluate as run


def evaluate(
    task: Annotated[str, typer.Argument(help=f"One of {', '.join(TASKS)}.")],
    data: Annotated[Path | None, typer.Argument(help="Your labels, or with --public the data folder.")] = None,
    public: Annotated[
        str, typer.Option(metavar="NAME", help="Score this test part; simulated ones need no DATA.")
    ] = "",
    model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="An ONNX file in place of ours; for street also `desk`.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="For the confusion matrix and worst cases.")] = None,
    as_json: AsJson = False,
) -> None:
    """Score a model on labelled data, and draw its worst cases."""
    score = run(task.strip().lower(), data, public.strip().lower(), model)
    if out:
        score.write(out)
    if as_json:
        print_json(score.as_json())
        return
    by_class = {name: value for name, value in score.figures.items() if isinstance(value, dict)}
    single = [[name.replace("_", " "), _figure(value)] for name, value in score.figures.items() if name not in by_class]
    print_table([f"{score.cases} cases", ">"], single)
    if by_class:
        print()
        names = dict.fromkeys(name for each in by_class.values() for name in each)
        rows = ([name, *(_figure(each.get(name)) for each in by_class.values())] for name in names)
        print_table(["", *(f">{name}" for name in by_class)], rows)
    if score.worst:
        print("\nworst:", "; ".join(name for name, _ in score.worst))


def _figure(value: float | None) -> str:
    return f"{value:.3f}" if isinstance(value, float) else "" if value is None else str(value)
