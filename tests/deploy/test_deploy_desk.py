"""What happens at the desk, and what a release makes of its settings."""

import os
import shutil
import subprocess
import sys

import pytest
import tomli

from deltarig.core.errors import DeltarigError
from deltarig.deploy import prepare, release
from deltarig.deploy.shipping import pack_settings
from deltarig.perception.choice import MODELS

NMCLI = """#!/bin/sh
case "$*" in
    *UUID,TYPE*) printf 'a:802-3-ethernet\\nb:802-11-wireless\\nc:802-11-wireless\\n' ;;
    *b) printf 'infrastructure\\n\\n' ;;
    *c) printf 'ap\\n%s\\n' "$ADDRESSES" ;;
esac
"""


def test_a_unit_gets_hashed_pins_for_its_own_python_and_no_desk_tools():
    pins = release.pins_for(release.CHECKOUT, release.Target("aarch64", "3.10", 35))
    names = {line.partition("==")[0] for line in pins.splitlines() if "==" in line}
    assert {"numba", "ouster-sdk", "scipy", "exceptiongroup"} <= names
    assert not names & {"pyarrow", "mypy", "playwright", "torch", "psutil"}
    assert pins.count("\\\n    --hash") >= len(names)


def test_models_travel_with_their_settings(tmp_path):
    for suffix in (".onnx", ".json"):
        shutil.copy(MODELS / f"sound{suffix}", tmp_path / f"my model{suffix}")
    (tmp_path / "rig.toml").write_text('\ufeff[perception]\r\nmodels = { sound = "my model.onnx" }\r\n')
    text, files = pack_settings(tmp_path / "rig.toml")
    onnx, card = files
    assert tomli.loads(text)["perception"]["models"]["sound"] == f"/etc/deltarig/{onnx}"
    assert (card, files[card]) == (onnx.with_suffix(".json"), (MODELS / "sound.json").read_bytes())


def test_yamnet_travels_with_its_class_map(tmp_path):
    for name in ("yamnet.tflite", "yamnet_class_map.csv"):
        (tmp_path / name).write_text(name)
    (tmp_path / "rig.toml").write_text('[perception.models]\ntags = "."')
    text, (model, class_map) = pack_settings(tmp_path / "rig.toml")
    assert tomli.loads(text)["perception"]["models"]["tags"] == f"/etc/deltarig/{model}"
    assert class_map == model.with_name("yamnet_class_map.csv")


@pytest.mark.parametrize(
    ("units", "settings", "cause"),
    [
        ("", "", "name a unit"),
        ("one.invalid;", "", "not a host name"),
        ("one.invalid", "[log]\ndri = 1", "did you mean 'dir'"),
        ("one.invalid", '[perception.models]\nsound = "gone.onnx"', "gone.onnx: No such file"),
        ("one.invalid, two.invalid", '[unit]\nname = "same"', "the same name"),
    ],
)
def test_a_mistake_is_one_line_before_any_unit_is_touched(tmp_path, units, settings, cause):
    (tmp_path / "rig.toml").write_text(settings)
    command = [sys.executable, "-m", "deltarig.deploy", "--ssh", "false", "--settings", "rig.toml", units]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr


@pytest.mark.parametrize(("addresses", "listen"), [("", "10.42.0.1:8080"), ("10.7.0.1/24", "10.7.0.1:8080")])
def test_the_page_goes_on_the_hotspot(tmp_path, monkeypatch, capsys, addresses, listen):
    (tmp_path / "nmcli").write_text(NMCLI)
    (tmp_path / "nmcli").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("ADDRESSES", addresses)
    (tmp_path / "rig.toml").write_text("")
    prepare.complete(tmp_path / "rig.toml")
    assert tomli.loads(capsys.readouterr().out)["web"] == {"token_file": "/etc/deltarig/token", "listen": listen}


def test_rides_go_on_a_small_system_disk_only_if_the_settings_say_so(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(prepare, "LEAST_SYSTEM_DISK_BYTES", 10**18)
    (path := tmp_path / "rig.toml").write_text('[log]\ndir = "/rides"')
    with pytest.raises(DeltarigError, match="built-in disk"):
        prepare.describe(path)
    path.write_text('[log]\ndir = "/rides"\ndisk = "/"')
    prepare.describe(path)
    assert '"log_dir": "/rides"' in capsys.readouterr().out
