import numpy as np
import soundfile

from deltarig.training.evaluate import sound
from deltarig.training.evaluate.tasks import evaluate
from helpers.commands import facts, refused
from helpers.support import real_data


def test_ride_noise_alone_seldom_gets_a_class(monkeypatch):
    monkeypatch.setattr(sound, "RIDE_SEEDS", range(500, 505))
    score = evaluate("sound", None, "simulated")
    assert score.cases == 20 and score.figures["false_class"] <= 0.1


def test_in_street_recordings_only_a_rare_class_is_false(tmp_path):
    assert "no recordings" in refused("eval", "sound", tmp_path, "--public", "streets")
    siren, dog = (
        soundfile.read(min(real_data(f"audio/esc50/urban13/{name}").iterdir()))[0] for name in ("siren", "dog")
    )
    (folder := tmp_path / "audio/street").mkdir(parents=True)
    for name, parts in {"loud": [siren, dog, dog[:8000]], "plain": [dog, dog]}.items():
        soundfile.write(folder / f"{name}.opus", np.concatenate(parts) / 2, 16_000, "OPUS", format="OGG")
    score = facts("eval", "sound", tmp_path, "--public", "streets")
    assert (score["cases"], score["false_class"]) == (4, 0.25)
    assert score["false_class_by_source"] == {"loud": 0.5, "plain": 0}
