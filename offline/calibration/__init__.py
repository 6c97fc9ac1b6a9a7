"""Where each sensor sits and how each camera sees: as logged with a ride, and as corrected afterwards."""

from deltarig.offline.calibration.model import Calibration
from deltarig.offline.calibration.store import load

__all__ = ["Calibration", "load"]
