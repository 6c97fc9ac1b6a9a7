"""A unit's release, installed with a unit's libraries alone, runs all that a unit is asked to."""

import json
import subprocess
import sys
from importlib.metadata import distribution

import pytest

from deltarig.deploy import release
from deltarig.deploy.contents import unit_files
from deltarig.offline import open_ride
from deltarig.sim.rig import Rig
from helpers import pull_rig
from helpers.commands import deltarig, more_on_disk


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The `bin` folder of the release."""
    home = tmp_path_factory.mktemp("release")
    uv, (_, wheel) = release.TOOLS / "uv", release.build_wheel(release.CHECKOUT)
    subprocess.run([uv, "venv", "-q", "--python", sys.executable, home], check=True)
    subprocess.run([uv, "pip", "install", "-q", "-p", home, "--no-deps", wheel], check=True)
    (site,) = home.glob("lib/*/site-packages")
    target = release.Target("x86_64", "{}.{}".format(*sys.version_info), 35)
    pins = [line for line in release.pins_for(release.CHECKOUT, target).splitlines() if "==" in line]
    for library in (distribution(pin.partition("==")[0]) for pin in pins):
        for name in {file.parts[0] for file in library.files} - {"..", "__pycache__"}:
            if not (site / name).exists():
                (site / name).symlink_to(library.locate_file(name))
    return home / "bin"


def run(*command, status=(0,)):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, cwd="/")
    assert done.returncode in status and "Traceback" not in done.stderr, done.stdout + done.stderr
    return done


def test_it_carries_nothing_of_the_desks_rooms_and_no_desk_model():
    carried = unit_files(release.source_files(release.CHECKOUT))
    assert not {path.parts[0] for path in carried} & {"training", "survey", "pages", "places", "sim"}
    assert not [path for path in carried if "exports" in path.parts]
    models = {str(path.relative_to("perception/models").with_suffix("")) for path in carried if path.suffix == ".onnx"}
    assert models == {"sidewalk", "open/sidewalk", "street", "sound", "surface", "objects", "activity"}


def test_it_loads_the_models_of_a_whole_rig(installed):
    with Rig() as rig:
        printed = run(installed / "python", "-m", "deltarig.deploy.prepare", "compile", rig.config).stdout
    assert all(f"the {step} model runs" in printed for step in ("sidewalk", "street", "sound", "surface"))


def test_it_records_and_runs_a_keepers_commands(installed, tmp_path, monkeypatch):
    command, log_dir = installed / "deltarig", tmp_path / "rides"
    with Rig(log={"dir": str(log_dir)}, perception={"steps": ["sync"]}) as rig, monkeypatch.context() as patch:
        patch.setattr("deltarig.sim.rig.sys.executable", str(installed / "python"))
        rig.start()
        more_on_disk(rig, "gnss", "lidar", readings=8)
        state = json.loads(run(command, "status", "--bus", rig.bus, "--json", status=(0, 1)).stdout)
        assert "+r" in state["version"]
        doctor = run(command, "doctor", "--config", rig.config, "--bus", rig.bus, status=(0, 1))
        assert "checks failed" in doctor.stdout
        rig.stop()
        ride = rig.ride
    assert ride.name in run(command, "rides", log_dir).stdout
    assert "lidar" in run(command, "info", ride).stdout
    assert json.loads(run(command, "verify", ride, "--json", status=(0, 1)).stdout)
    run(command, "keep", ride)
    assert "erased from" in run(command, "erase", ride, "--start", 1, "--end", 2, "--yes").stdout

    monkeypatch.setattr(pull_rig, "DELTARIG", command)
    with pull_rig.Unit(tmp_path / "unit", log_dir=log_dir) as unit:
        deltarig("pull", unit.name, tmp_path / "desk", "--ssh", unit.ssh)
    assert [path.name for path in (tmp_path / "desk").glob(f"**/{ride.name}")] == [ride.name]

    fix = list(open_ride(ride).records("gnss_fix"))[-1].message
    assert "erased from" in run(command, "erase", ride, "--near", f"{fix.latitude},{fix.longitude},5", "--yes").stdout


@pytest.mark.parametrize("arguments", [["export", "ride", "--format", "csv"], ["demo"], ["fleet", "status"]])
def test_a_desks_command_is_refused_in_one_line(installed, arguments):
    (line,) = run(installed / "deltarig", *arguments, status=(2,)).stderr.splitlines()
    assert f"no command '{arguments[0]}'" in line and "at a desk" in line
