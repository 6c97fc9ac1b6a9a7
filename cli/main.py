"""The `deltarig` command. Commands import what they need when they run, so that `--help` is instant."""

import os
import signal
import sys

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
app.command()(capture.record)
app.command()(capture.demo)
app.command("import")(capture.import_files)
for command in (rides.rides, rides.info, rides.verify, rides.keep, infer.infer):
    app.command()(command)
app.command()(erase.erase)
app.command()(export.export)
app.command()(align.align)
app.command()(calibrate.calibrate)
app.command()(trajectory.trajectory)
app.command()(report_page.report)
app.command()(report_page.view)
app.command()(survey.survey)
app.command()(status.status)
app.command()(doctor.doctor)
app.command()(pull.pull)
app.command(hidden=True)(pull.serve_pull)
app.command()(process.process)
app.command()(label.label)
app.command()(places.landmarks)
app.command()(places.locate)
app.command()(train.train)
fleet.app.command()(fleet_rides.find)
fleet.app.command()(fleet_rides.process)
app.command("eval")(evaluate.evaluate)
app.add_typer(fleet.app, name="fleet")


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # our parallelism is processes, and the supervisor forks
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
        cause = f"this command needs {error.name}: install deltarig with its `desk` extra (`train`, to train or label)"
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    print(cause if cause.startswith("Usage:") else f"deltarig: {' '.join(cause.split())}", file=sys.stderr)
    sys.exit(2)
