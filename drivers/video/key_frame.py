"""A key frame decodes alone, so a listener that misses frames can still look at it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from deltarig.core.errors import DamageError
from deltarig.core.records import Record
from deltarig.drivers.video.files import CODECS

if TYPE_CHECKING:
    from av import VideoFrame


def decode_key_frame(record: Record) -> VideoFrame:
    import av

    message = record.message
    decoder: Any = av.CodecContext.create(CODECS[message.format], "r")
    decoder.thread_count = 1
    try:
        return [*decoder.decode(av.Packet(message.data)), *decoder.decode(None)][0]
    except (av.FFmpegError, IndexError) as error:
        raise DamageError(f"key frame {record.sequence} of {record.channel.stream} does not decode") from error
