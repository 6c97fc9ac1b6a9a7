"""The `deltarig` command. Commands import what they need when they run, so that `--help` is instant."""

import atexit
import gc
import os
import signal
import sys
from typing import Annotated

import typer

from deltarig.cli import (
    align,
    calibrate,
    capture,
    doctor,
    erase,
    evaluate,
    export,
    fleet,
    fleet_rides,
    infer,
    label,
    places,
    process,
    pull,
    report_page,
    rides,
    status,
    survey,
    train,
    trajectory,
)
from deltarig.core.errors import DeltarigError

app = typer.Typer(
    help="Record a sensor scooter's rides, and turn them into data.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
COMMANDS = (  # in the order of `--help`: on a unit, then from fetching a ride to training on it
    *(capture.demo, capture.record, status.status, doctor.doctor),
    *(pull.pull, capture.import_files, rides.rides, rides.info, rides.verify, rides.keep, erase.erase),
    *(export.export, report_page.report, report_page.view, survey.survey, places.landmarks, places.locate),
    *(trajectory.trajectory, calibrate.calibrate, align.align, process.process),
    *(label.label, train.train, evaluate.evaluate, infer.infer),
)
for command in COMMANDS:
    name = {capture.import_files: "import", evaluate.evaluate: "eval"}.get(command)
    app.command(name, short_help=str(command.__doc__).partition(". ")[0].rstrip(".") + ".")(command)  # never cut short
app.command(hidden=True)(pull.serve_pull)
fleet.app.command()(fleet_rides.find)
fleet.app.command()(fleet_rides.process)
app.add_typer(fleet.app, name="fleet")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("deltarig"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", help="Show the version and exit.", callback=_print_version)] = False,
) -> None:
    pass


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # our parallelism is processes, and the supervisor forks
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # or it reads every installed package's metadata
    atexit.register(gc.freeze)  # or Python takes up to 0.3 s to sweep the libraries' objects, just before it ends
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that unfinished files are removed
    try:
        sys.exit(app(prog_name="deltarig", standalone_mode=False))
    except typer.Abort:
        sys.exit(130)
    except typer.TyperException as error:
        cause = error.format_message()
    except DeltarigError as error:
        cause = str(error)
    except ModuleNotFoundError as error:
        cause = f"this command needs {error.name}: run `make install-train` in deltarig's folder, at a desk"
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    print(cause if cause.startswith("Usage:") else f"deltarig: {' '.join(cause.split())}", file=sys.stderr)
    sys.exit(2)
