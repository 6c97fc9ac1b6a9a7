"""How the ground shakes a scooter, from an accelerometer in any mounting. Plain numpy: the arrays are tiny."""

import numpy as np

SECOND_NS = 10**9
LEAST_SAMPLES = 10  # in a second, for it to have a roughness

FEATURES = "vibration-1"
WINDOW_S, RATE_HZ = 5, 100
BANDS_HZ = ((3, 15), (15, 40), (3, 40))  # above the rider's sway, and below the IMU's own filter
FEATURE_COUNT = 1 + 2 * len(BANDS_HZ) * 4
QUIET_M_S2 = 0.02  # an accelerometer's noise
ENVELOPE_SAMPLES = 8  # about as long as one knock rings


def is_measured(force_m_s2: np.ndarray) -> np.ndarray:
    """Which rows of N x 3 hold a reading."""
    return np.asarray(np.isfinite(force_m_s2).all(axis=1) & force_m_s2.any(axis=1))


def vertical(force_m_s2: np.ndarray) -> np.ndarray:
    """Acceleration along the mean force, less that mean, so that neither the IMU's mount nor its bias matters."""
    mean = force_m_s2.mean(axis=0)
    return np.asarray((force_m_s2 - mean) @ mean / max(np.linalg.norm(mean), QUIET_M_S2))


def shaking(stamps_ns: np.ndarray, force_m_s2: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The middle stamp of each second of the clock, and the rms of vertical acceleration over it."""
    measured = is_measured(force_m_s2)
    stamps_ns, force_m_s2 = stamps_ns[measured], force_m_s2[measured]
    _, firsts, counts = np.unique(stamps_ns // SECOND_NS, return_index=True, return_counts=True)
    firsts, counts = firsts[counts >= LEAST_SAMPLES], counts[counts >= LEAST_SAMPLES]
    rms = [vertical(force_m_s2[first : first + count]).std() for first, count in zip(firsts, counts, strict=True)]
    return stamps_ns[firsts + counts // 2], np.array(rms)


def features(force_m_s2: np.ndarray) -> np.ndarray:
    """Describe `WINDOW_S` of evenly spaced samples, taken at 80 Hz or more.

    The first is the level. The rest say how far the shaking comes in knocks, as from the joints between slabs, in each
    band, vertically and in all. They are ratios, since level and spectrum belong to the scooter and its speed.
    """
    length = WINDOW_S * RATE_HZ
    axes = np.c_[vertical(force_m_s2), force_m_s2]
    spectrum = np.fft.rfft(axes, axis=0)[: length // 2] * length / len(axes)
    hz = np.arange(len(spectrum)) / WINDOW_S
    masks = np.array([(low <= hz) & (hz < high) for low, high in BANDS_HZ])
    squares = np.abs(np.fft.ifft(masks[..., None] * spectrum, length, axis=1)) ** 2 * 2  # with no negative frequencies
    power = np.concatenate([squares[..., 0], squares[..., 1:].sum(axis=2)]) + QUIET_M_S2**2
    sums = power.cumsum(axis=1)
    envelope = sums[:, ENVELOPE_SAMPLES:] - sums[:, :-ENVELOPE_SAMPLES]
    low, median, high = np.quantile(envelope, (0.1, 0.5, 0.95), axis=1)
    onsets = np.log(envelope[:, ENVELOPE_SAMPLES:] / envelope[:, :-ENVELOPE_SAMPLES])
    ratios = [
        (power**2).mean(axis=1) / power.mean(axis=1) ** 2,
        high / median,
        median / low,
        np.exp(np.quantile(onsets, 0.97, axis=1)),
    ]
    return np.log(np.concatenate([median[-1:] / ENVELOPE_SAMPLES, *ratios])).astype(np.float32)
