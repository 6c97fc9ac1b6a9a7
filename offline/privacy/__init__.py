"""Keep people and private places out of what is passed around. docs/privacy.md is the manual."""

from deltarig.offline.privacy.blurring import blurred
from deltarig.offline.privacy.hiding import hiding_notes, public

__all__ = ["blurred", "hiding_notes", "public"]
