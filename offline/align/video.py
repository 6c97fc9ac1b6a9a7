"""Frames of an action camera's file, by a ride's stamps."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from deltarig.drivers.video.files import video_of
from deltarig.offline.align.media import Playhead, opened, upright
from deltarig.offline.align.placement import Placement

if TYPE_CHECKING:
    import numpy as np


class AlignedVideo(Placement):
    def frames_at(self, stamps_ns: Iterable[int]) -> Iterator[tuple[int, np.ndarray] | None]:
        """For each stamp, the nearest frame's own stamp and its RGB; None where the file has none.

        It is quickest for rising stamps.
        """
        with opened(self.path) as container:
            playhead = Playhead(video_of(container))
            for stamp_ns in map(int, stamps_ns):
                shot = playhead.nearest(self.file_s(stamp_ns)) if self.covers(stamp_ns) else None
                yield (self.stamp_ns(shot.time_s), upright(shot.frame, format="rgb24")) if shot else None
