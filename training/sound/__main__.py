"""Train the sound model on ESC-50, and measure it by nested cross-validation."""

import argparse
import math
import time
from typing import Any

from deltarig.core.errors import InputError
from deltarig.training import command
from deltarig.training.mobilenet import BACKBONE, backbone_weights
from deltarig.training.sound.data import read_clips
from deltarig.training.sound.fit import Effort
from deltarig.training.sound.study import study
from deltarig.training.sound.veto import add_veto


def _work(options: argparse.Namespace) -> dict[str, Any]:
    if options.epochs < 1 or not options.seconds > 0:
        raise InputError("--epochs and --seconds must be above 0")
    effort, clips = Effort(options.epochs, time.monotonic() + options.seconds), read_clips(options.data)
    if not options.veto_only:
        study(clips, backbone_weights(options.backbone), effort, options.out)
    return add_veto(clips, options.out)


def main() -> None:
    parser = command.model_parser("sound", __doc__, "audio/esc50")
    parser.add_argument("--backbone", default=BACKBONE, help="its name on the hub, or its model.safetensors")
    parser.add_argument("--epochs", type=int, default=250, help="of each of the 11 networks")
    parser.add_argument("--seconds", type=float, default=math.inf, help="end training by then, with fewer epochs")
    parser.add_argument("--veto-only", action="store_true", help="keep the network in --out, and train its veto")
    command.run(parser, _work)


if __name__ == "__main__":
    main()
