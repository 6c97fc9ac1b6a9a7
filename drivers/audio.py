"""The microphone: blocks of FLAC, stamped by their count of samples."""

from __future__ import annotations

import io

import numpy as np
from numpy.typing import NDArray

from deltarig.core.errors import DamageError
from deltarig.core.messages_pb2 import AudioBlock
from deltarig.core.records import Record

Samples = NDArray[np.int32]  # [n, channels]; full scale is 2**31 whatever the device's depth


def make_block(samples: Samples, first_sample: int, rate_hz: int, bits: int) -> AudioBlock:
    """Keep the upper `bits` (16 or 24) of each sample, exactly."""
    import soundfile

    flac = io.BytesIO()
    soundfile.write(flac, samples, rate_hz, format="FLAC", subtype=f"PCM_{bits}")
    return AudioBlock(flac=flac.getvalue(), first_sample=first_sample, samples=len(samples))


def read_block(record: Record) -> tuple[Samples, int]:
    """A block's samples and their nominal rate in Hz."""
    import soundfile

    try:
        samples, rate_hz = soundfile.read(io.BytesIO(record.message.flac), dtype="int32", always_2d=True)
    except soundfile.LibsndfileError as error:
        raise DamageError(f"{record.channel.stream}: block {record.sequence} is not FLAC") from error
    return samples, rate_hz
