"""A model is one ONNX file and its card: a JSON file of the same name that says what it is and vouches for its bytes."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from deltarig.core.errors import InputError

MODELS = Path(__file__).with_name("models")


class Model:
    def __init__(self, onnx: bytes, card: dict[str, Any]) -> None:
        from deltarig.kernels.inference import OnnxRuntime

        self._backend = reference = OnnxRuntime(onnx)
        self.card = card
        self.sha256: str = card["sha256"]
        self.input_shape, self.output_shape = reference.input_shape, reference.output_shape
        self.fallback_reason = ""

    @property
    def backend(self) -> str:
        """`tensorrt` or `onnxruntime`."""
        return self._backend.name

    def run(self, array: np.ndarray) -> np.ndarray:
        """The float32 output for an array of `input_shape`. Both include the batch axis."""
        if array.shape != self.input_shape:
            raise InputError(f"the {self.card['task']} model takes the shape {self.input_shape}, not {array.shape}")
        return self._backend.run(np.ascontiguousarray(array, np.float32))


def load_model(name: str, path: Path | None = None) -> Model:
    """Our model for the task `name`, or the user's in its place."""
    path = path or MODELS / f"{name}.onnx"
    try:
        onnx = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot read the {name} model: {error.strerror}") from error
    card = _read_card(path.with_suffix(".json"))
    if card["task"] != name:
        raise InputError(f"{path}: a model for {card['task']!r}, not for {name!r}")
    if hashlib.sha256(onnx).hexdigest() != card["sha256"]:
        raise InputError(f"{path}: its SHA-256 is not the one in its card; the file is cut short, changed or another")
    try:
        return Model(onnx, card)
    except ValueError as error:
        raise InputError(f"{path}: not a usable model: {error}") from error


def _read_card(path: Path) -> dict[str, Any]:
    try:
        card = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: cannot read the model's card: {error.strerror}") from error
    except ValueError as error:
        raise InputError(f"{path}: the model's card is not valid JSON: {error}") from error
    for key, kind in {"task": str, "sha256": str, "classes": list, "input": dict}.items():
        if not isinstance(card, dict) or not isinstance(card.get(key), kind):
            raise InputError(f"{path}: the model's card needs {key!r}, as a {kind.__name__}")
    return card
