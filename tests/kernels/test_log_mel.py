import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deltarig.kernels.log_mel import BANDS, FRAMES, HIGHEST_HZ, LOWEST_HZ, log_mel, mel_power

CORNERS_HZ = 700 * np.expm1(np.linspace(np.log1p(LOWEST_HZ / 700), np.log1p(HIGHEST_HZ / 700), BANDS + 2))


def noise(samples, channels=1, seed=0):
    return np.random.default_rng(seed).normal(size=(samples, channels))


def test_power_matches_the_textbook_filter_bank():
    wave = noise(80_000)[:, 0]
    padded = np.pad(wave - wave.mean(), 240, "reflect")
    frames = np.stack([padded[start : start + 640] for start in range(0, 80_000, 160)])
    spectra = np.abs(np.fft.rfft(frames * np.sin(np.pi * np.arange(640) / 640) ** 2, 1024)) ** 2
    bins_hz = np.fft.rfftfreq(1024, 1 / 16_000)
    bank = np.stack([np.interp(bins_hz, CORNERS_HZ[band : band + 3], [0, 1, 0]) for band in range(BANDS)])
    np.testing.assert_allclose(mel_power(wave[:, None], 16_000), bank @ spectra.T, rtol=2e-3)


@pytest.mark.parametrize("rate_hz", [8000, 16_000, 44_100, 96_000])
def test_a_tone_lands_in_its_band_and_frames_at_any_rate(rate_hz):
    time_s = np.arange(5 * rate_hz) / rate_hz
    picture = log_mel((np.sin(2 * np.pi * CORNERS_HZ[61] * time_s) * (time_s > 2))[:, None], rate_hz)
    assert (picture[:, 205:].argmax(0) == 60).all()
    assert not picture[:, :195].round(4).any()


@settings(max_examples=25)
@given(st.integers(100, 100_000), st.sampled_from([8000, 22_050, 48_000]), st.integers(1, 3), st.floats(-100, 20))
def test_gain_offset_and_polarity_do_not_matter(samples, rate_hz, channels, gain_db):
    sound = noise(samples, channels)
    picture = log_mel(sound, rate_hz)
    assert (picture.shape, picture.dtype, picture.max()) == ((BANDS, FRAMES), np.float32, 1)
    changed = sound * 10 ** (gain_db / 20) * [1, -1, 1][:channels] + 0.1
    np.testing.assert_allclose(log_mel(changed, rate_hz), picture, atol=1e-3)


def test_silence_and_next_to_nothing_give_a_blank_picture():
    for samples in (np.zeros((80_000, 2)), noise(1)):
        np.testing.assert_allclose(log_mel(samples, 96_000), 0, atol=1e-6)
