"""Simulated rides of the full rig for the desk tools' benchmarks, each made once and kept under build/."""

from pathlib import Path

from deltarig.core.log.folder import ride_folders
from deltarig.sim.camera import FPS, STORED
from deltarig.sim.stored import store_ride

RIDES = Path(__file__).resolve().parents[1] / "build" / "rides"


def usual_ride(minutes: float = 26) -> Path:
    """It takes 150 MB a minute."""
    (log_dir := RIDES / f"{minutes:g}").mkdir(parents=True, exist_ok=True)
    return next(iter(ride_folders(log_dir)), None) or store_ride(log_dir, 60 * minutes, fps=FPS, eye=STORED)
