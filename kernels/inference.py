"""One interface for running an ONNX model with one float32 input and one float32 output, both of fixed shape."""

from typing import Protocol

import numpy as np
import onnxruntime


class Backend(Protocol):
    name: str

    def run(self, array: np.ndarray) -> np.ndarray:
        """The model's output, as a new array, for a contiguous float32 input of the model's shape."""


class OnnxRuntime:
    """On the CPU, in the calling thread alone: the other cores belong to capture."""

    name = "onnxruntime"

    def __init__(self, onnx: bytes) -> None:
        """Raises ValueError for bytes that are not such a model."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = 4  # errors reach the caller as exceptions
        try:
            self._session = onnxruntime.InferenceSession(onnx, options, ["CPUExecutionProvider"], enable_fallback=False)
        except Exception as error:  # its error classes share no other base
            raise ValueError(f"ONNX Runtime cannot load it ({' '.join(str(error).split()):.200})") from error
        inputs, outputs = self._session.get_inputs(), self._session.get_outputs()
        if len(inputs) != 1 or len(outputs) != 1:
            raise ValueError(f"it has {len(inputs)} inputs and {len(outputs)} outputs, not one of each")
        for tensor in inputs + outputs:
            if tensor.type != "tensor(float)" or not all(isinstance(size, int) for size in tensor.shape):
                raise ValueError(f"{tensor.name!r} is a {tensor.type} {tensor.shape}, not float32 of a fixed shape")
        self._input_name = inputs[0].name
        self.input_shape: tuple[int, ...] = tuple(inputs[0].shape)
        self.output_shape: tuple[int, ...] = tuple(outputs[0].shape)

    def run(self, array: np.ndarray) -> np.ndarray:
        return self._session.run(None, {self._input_name: array})[0]
