"""A ride's quality report, as `verify` prints it."""

from deltarig.cli.output import print_table
from deltarig.offline.delays import Delay
from deltarig.offline.verify import Findings

MOST_LINES = 40  # of each sort; --json has them all


def print_findings(findings: Findings) -> None:
    headings = ["stream", ">per s", ">nominal", ">lost", ">clock fits", ">drift ppm", ">residual ms", ">at p99"]
    rows = (
        [
            name,
            _number(each.measured_hz, ".1f"),
            _number(each.nominal_hz, ".1f"),
            f"{each.lost:,}",
            each.fits or "",
            _number(each.drift_ppm, "+.0f"),
            _number(each.residual_p50_ms, ".1f"),
            _number(each.residual_p99_ms, ".1f"),
        ]
        for name, each in findings.streams.items()
    )
    print_table(headings, rows)
    print()
    for name, fixes in findings.gnss.items():
        line = f"{name}: a 3D fix in {fixes.fix_share:.0%} of {fixes.epochs:,} epochs"
        if fixes.rtk_fixed_share is not None:
            line += f", RTK fixed in {fixes.rtk_fixed_share:.0%}"
        if fixes.median_satellites is not None:
            line += f"; typically {fixes.median_satellites:.0f} satellites"
        if fixes.median_accuracy_m:
            line += f", accurate to {fixes.median_accuracy_m:.2f} m by its own estimate"
        print(line)
    print(f"date: from {findings.dated_by}" if findings.dated_by else "date: unknown")
    for delay in findings.delays:
        print(f"{delay.stream} against {delay.reference}: {_in_words(delay)}")
    for sort, lines in {"note": findings.notes, "flaw": findings.flaws, "damage": findings.damage}.items():
        for line in lines[:MOST_LINES]:
            print(f"{sort}: {line}")
        if len(lines) > MOST_LINES:
            print(f"{sort}: and {len(lines) - MOST_LINES} more; --json lists them all")
    print(f"{findings.messages:,} messages read. The ride is {findings.verdict}.")


def _in_words(delay: Delay) -> str:
    if delay.delay_s is None:
        return f"delay unknown, {delay.cause}"
    later = delay.stream if delay.delay_s > 0 else delay.reference
    return f"{later} is {abs(delay.delay_s) * 1000:.1f} ms later; add that to its sensor's delay_s"


def _number(value: float | None, form: str) -> str:
    return "" if value is None else format(value, form)
