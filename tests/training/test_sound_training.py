# ruff: noqa: E402 - the training code needs torch
import numpy as np
import pytest

torch = pytest.importorskip("torch")

from deltarig.kernels.log_mel import BANDS, FRAMES, RATE_HZ
from deltarig.training.sound import augment
from deltarig.training.sound.background import background
from deltarig.training.sound.data import CONDITIONS, RIDE_ALONE, Clips, figures
from deltarig.training.sound.ride import scoring_noise, training_noise
from deltarig.training.sound.study import FOLDS, PAIRS, WITHOUT, choose
from deltarig.training.sound.veto import FALSE_SHARE, threshold


def test_other_is_a_wrong_answer_for_a_named_class():
    assert figures(np.array([0, 2, 2, 1]), np.array([0, 1, 2, 2]), 2) == {"top1": 0.5, "other_recall": 0.5}


def logits_by_pair(clips):
    """The fine-tuned networks mostly guess, and the probes mostly know."""
    torch.manual_seed(0)
    truth = torch.nn.functional.one_hot(torch.from_numpy(clips.categories))
    return {
        pair: torch.stack([truth + 3 * torch.randn(truth.shape), 3 * truth + torch.randn(truth.shape)])
        for pair in PAIRS
    }


@pytest.mark.parametrize(("test_fold", "folds"), list(zip(FOLDS, WITHOUT, strict=True)))
def test_settings_are_chosen_without_the_test_fold_or_any_training_clip(test_fold, folds):
    clips = Clips([], np.repeat(FOLDS, 40), np.tile(np.arange(4), 40), ["a", "b", "other"])
    by_pair = logits_by_pair(clips)
    choice = choose(clips, by_pair, folds)
    assert choice.probe_share >= 0.5
    for pair, logits in by_pair.items():
        logits[:, np.isin(clips.folds, FOLDS if test_fold in pair else (test_fold, *pair))] = 0
    assert choose(clips, by_pair, folds) == choice


@pytest.mark.parametrize("make", [training_noise, scoring_noise])
def test_wind_rumbles_below_the_tyres_and_the_motor_hums(make):
    for seed in range(3):
        spectra = np.abs(np.fft.rfft(make(seed)[:, :2000] * np.hanning(2000))) ** 2  # bins of 8 Hz
        wind_hz, tyres_hz, _ = (8 * np.argmax(each.cumsum() > each.sum() / 2) for each in spectra)
        assert wind_hz < 300 < tyres_hz
        assert np.median(spectra[2, :200]) < 0.1 * np.mean(spectra[2, :200])


@pytest.mark.parametrize(("condition", "level_db"), [("wind as loud", 0), ("motor 10 dB below", -10)])
def test_a_condition_has_the_level_that_it_names(condition, level_db):
    clip = np.random.default_rng(0).normal(0, 0.01, (5 * RATE_HZ, 1)).astype(np.float32)
    assert 20 * np.log10((CONDITIONS[condition](clip)[0] - clip).std() / clip.std()) == pytest.approx(level_db, abs=0.1)
    assert abs(np.corrcoef(CONDITIONS[RIDE_ALONE](clip)[0].T, clip.T)[0, 1]) < 0.02


def test_a_background_is_seeded_and_within_full_scale():
    clips = [background(seed) for seed in (0, 0, 1, 2)]
    assert np.array_equal(clips[0], clips[1]) and not np.array_equal(clips[0], clips[2])
    assert all(clip.shape == (5 * RATE_HZ, 1) and 0 < np.abs(clip).max() <= 1 for clip in clips)


def test_the_threshold_lets_a_set_share_of_backgrounds_keep_a_false_class():
    odds, is_false = np.random.default_rng(0).normal(size=1000), np.arange(1000) % 2 == 0
    assert np.mean(is_false & (odds <= threshold(odds, is_false))) == pytest.approx(FALSE_SHARE, abs=0.002)


def test_a_crop_keeps_a_brief_sound_and_targets_stay_shares(monkeypatch):
    rides = torch.ones(BANDS, FRAMES).expand(augment.RIDES, 3, -1, -1)
    monkeypatch.setattr(augment, "_noises", lambda device: (rides[0, 0], rides))
    monkeypatch.setattr(augment, "_span", lambda like, length, longest: torch.zeros(1, 1, length, dtype=bool))
    torch.manual_seed(1)
    power = torch.zeros(256, BANDS, FRAMES)
    power[:, :, 490:] = 1
    pictures, targets = augment.augment(power, torch.eye(3)[torch.arange(256) % 2], 100)
    assert pictures.shape == (256, 1, BANDS, 100)
    assert targets.sum(1).numpy() == pytest.approx(1)
    heard = pictures.mean((1, 2)).amax(1) - pictures.mean((1, 2)).amin(1) > 0.02
    assert heard.tolist() == (targets[:, -1] == 0).tolist()
    assert not heard.all()
