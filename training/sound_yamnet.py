"""Compare with YAMNet, its tags mapped to our classes."""

from pathlib import Path

import numpy as np

from deltarig.kernels.log_mel import RATE_HZ
from deltarig.perception.sound import OTHER
from deltarig.perception.tags import Yamnet
from deltarig.training import command
from deltarig.training.sound.data import Clips, figures, read_clips

TAGS = {
    "airplane": ("Aircraft", "Fixed-wing aircraft, airplane", "Aircraft engine", "Jet engine"),
    "car_horn": ("Vehicle horn, car horn, honking", "Toot", "Air horn, truck horn"),
    "chirping_birds": ("Bird", "Bird vocalization, bird call, bird song", "Chirp, tweet"),
    "church_bells": ("Bell", "Church bell", "Change ringing (campanology)"),
    "dog": ("Dog", "Bark", "Bow-wow"),
    "engine": ("Engine", "Idling", "Medium engine (mid frequency)", "Engine starting"),
    "footsteps": ("Walk, footsteps", "Run"),
    "helicopter": ("Helicopter",),
    "rain": ("Rain", "Raindrop", "Rain on surface"),
    "siren": ("Siren", "Emergency vehicle", "Civil defense siren", "Police car (siren)", "Ambulance (siren)"),
    "thunderstorm": ("Thunderstorm", "Thunder"),
    "train": ("Train", "Rail transport", "Railroad car, train wagon"),
    "wind": ("Wind", "Wind noise (microphone)"),
}


def compare(clips: Clips, yamnet: Yamnet) -> dict[str, float]:
    """The answer is the class with the best tag, however faint, so it is never "other"."""
    sounds = (yamnet.hear(clips.samples(clip), RATE_HZ) for clip in range(len(clips.paths)))
    answers = [max(TAGS, key=lambda name: max(sound.scores[tag] for tag in TAGS[name])) for sound in sounds]
    return figures(np.array([clips.classes.index(name) for name in answers]), clips.labels, clips.classes.index(OTHER))


def main() -> None:
    parser = command.parser_of("sound_yamnet", __doc__)
    parser.add_argument("data", type=Path, help="the data folder")
    parser.add_argument("model", type=Path, nargs="?", help="YAMNet's folder, in place of the official file")
    command.run(parser, lambda options: compare(read_clips(options.data), Yamnet(options.model)))


if __name__ == "__main__":
    main()
