"""Choose between the on-board street model and the desk's, without importing PyTorch for the former."""

from pathlib import Path

from deltarig.perception.model import load_model
from deltarig.perception.street import Scorer

DESK = Path("desk")  # what `--model` calls the desk's model
DESK_WEIGHTS = Path(__file__).with_name("models") / "street.safetensors"


def file_of(path: Path) -> Path:
    """Return the file that a `--model` option stands for."""
    return DESK_WEIGHTS if path == DESK else path


def load_street_model(path: Path | None) -> Scorer:
    """Load a model of either kind; by default, the one that a unit would run."""
    if path is None or file_of(path).suffix != DESK_WEIGHTS.suffix:
        return load_model("street", path)
    from deltarig.places.desk_street import DeskModel

    return DeskModel(file_of(path))
