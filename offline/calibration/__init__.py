"""Where each sensor sits and how each camera sees: as it was stated, and as the ride itself shows it."""

from deltarig.offline.calibration.check import load
from deltarig.offline.calibration.model import Calibration
from deltarig.offline.calibration.store import stated

__all__ = ["Calibration", "load", "stated"]
