"""Put other recorders' files on a ride's clock."""

from deltarig.offline.align.placement import Placement
from deltarig.offline.align.stored import load, placements
from deltarig.offline.align.video import AlignedVideo

__all__ = ["AlignedVideo", "Placement", "load", "placements"]
