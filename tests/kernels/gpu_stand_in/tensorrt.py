"""The part of TensorRT 10 that we call, with ONNX Runtime doing the arithmetic in the stand-in GPU's memory.

Like the real one it fails by returning None or False, and loads only plans of its own version and GPU.
`STAND_IN_FAULT` is `parse`, `build`, `crash`, `context`, `wrong`, `execute`, or `overflow`, which spoils only FP16.
"""

import enum
import os
import signal
from types import SimpleNamespace

import numpy as np
import onnxruntime
from pycuda import driver

__version__ = os.environ.get("STAND_IN_VERSION", "10.3.0")

TensorIOMode = enum.Enum("TensorIOMode", "NONE INPUT OUTPUT")
MemoryPoolType = enum.Enum("MemoryPoolType", "WORKSPACE")
BuilderFlag = enum.Enum("BuilderFlag", "FP16 TF32")


def _fault(name):
    return os.environ.get("STAND_IN_FAULT") == name


def _header():
    return f"{__version__} {driver.Device(0).name()}\n".encode()


class Logger:
    ERROR = 1

    def __init__(self, min_severity):
        pass


class OnnxParser:
    def __init__(self, network, logger):
        self._network, self.num_errors = network, 0

    def parse(self, model, path=None):
        self._network.onnx, self.num_errors = (None, 1) if _fault("parse") else (model, 0)
        return not self.num_errors

    def get_error(self, index):
        return SimpleNamespace(desc=lambda: "No importer registered for op")


class IBuilderConfig:
    half = False

    def set_flag(self, flag):
        self.half |= flag is BuilderFlag.FP16

    def set_memory_pool_limit(self, pool, pool_size):
        assert isinstance(pool, MemoryPoolType)

    def clear_flag(self, flag):
        assert isinstance(flag, BuilderFlag)


class Builder:
    def __init__(self, logger):
        assert isinstance(logger, Logger)

    def create_network(self, flags=0):
        return SimpleNamespace(onnx=None)

    def create_builder_config(self):
        return IBuilderConfig()

    def build_serialized_network(self, network, config):
        if _fault("crash"):
            os.kill(os.getpid(), signal.SIGKILL)
        return (
            None
            if _fault("build") or not network.onnx
            else memoryview(_header() + (b"FP16" if config.half else b"FP32") + network.onnx)
        )


class Runtime:
    def __init__(self, logger):
        assert isinstance(logger, Logger)

    def deserialize_cuda_engine(self, serialized_engine):
        if not serialized_engine.startswith(_header()):
            return None
        body = serialized_engine.removeprefix(_header())
        return ICudaEngine(onnxruntime.InferenceSession(body[4:]), body[:4] == b"FP16")


class ICudaEngine:
    num_io_tensors = 2

    def __init__(self, session, half):
        self.session, self.half = session, half
        (self.input,), (self.output,) = session.get_inputs(), session.get_outputs()

    def get_tensor_name(self, index):
        return [self.output, self.input][index].name  # no order is promised

    def get_tensor_mode(self, name):
        return {self.input.name: TensorIOMode.INPUT, self.output.name: TensorIOMode.OUTPUT}[name]

    def get_tensor_shape(self, name):
        return {self.input.name: self.input.shape, self.output.name: self.output.shape}[name]

    def create_execution_context(self):
        return None if _fault("context") else IExecutionContext(self)


class IExecutionContext:
    def __init__(self, engine):
        self._engine, self._addresses = engine, {}

    def set_tensor_address(self, name, memory):
        assert isinstance(memory, int)
        self._addresses[name] = memory
        return True

    def execute_async_v3(self, stream_handle):
        driver.need_context()
        if _fault("execute") or len(self._addresses) < self._engine.num_io_tensors:
            return False
        driver.streams[stream_handle].queue.append(self._compute)
        return True

    def _compute(self):
        given, result = (
            driver.memory[self._addresses[tensor.name]].bytes.view(np.float32).reshape(tensor.shape)
            for tensor in (self._engine.input, self._engine.output)
        )
        result[...] = self._engine.session.run(None, {self._engine.input.name: given})[0] + _fault("wrong")
        if self._engine.half and _fault("overflow"):
            result[...] = np.nan
