"""Checking the unit that we are on."""

from pathlib import Path
from typing import Annotated

import typer

from deltarig.cli.output import AsJson, print_json
from deltarig.core.errors import InputError


def doctor(
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The settings file, if not /etc/deltarig/rig.toml.")
    ] = None,
    draft: Annotated[bool, typer.Option("--draft", help="Print settings for the devices that are found.")] = False,
    bus: Annotated[Path | None, typer.Option(metavar="DIR", help="The daemon's runtime folder.")] = None,
    as_json: AsJson = False,
) -> None:
    """Check this unit's devices, disk, encoder and models, and say how to mend what fails. Exits with 1 if any does."""
    from deltarig.core.unit_state import UNIT_BUS
    from deltarig.deploy.doctor.draft import draft_settings
    from deltarig.deploy.doctor.examine import UNIT_SETTINGS, examine

    if draft:
        if config or as_json:
            raise InputError("--draft prints new settings as TOML; it takes neither --config nor --json")
        print(draft_settings(bus or UNIT_BUS), end="")
        return
    findings = []
    for finding in examine(config or UNIT_SETTINGS, bus or UNIT_BUS):
        findings.append(finding)
        if not as_json:  # as they come: a first TensorRT engine takes minutes
            remedy = f"\n{'':22}-> {finding.remedy}" if finding.remedy else ""
            print(f"{finding.result.replace('fail', 'FAIL'):5}{finding.check:16} {finding.found}{remedy}", flush=True)
    failed = sum(finding.result == "fail" for finding in findings)
    if as_json:
        print_json({"ok": not failed, "checks": [finding._asdict() for finding in findings]})
    else:
        print(f"{failed} of {len(findings)} checks failed")
    raise typer.Exit(int(failed > 0))
