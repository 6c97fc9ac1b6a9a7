"""Take an exported sound model apart, and give it a second linear head on the frozen network's statistics."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.utils import Extractor

LOGITS, STATISTICS = "logits", "statistics"


def _rename(model: onnx.ModelProto, old: str, new: str) -> None:
    for node in model.graph.node:
        for names in (node.input, node.output):
            names[:] = [new if name == old else name for name in names]
    for output in model.graph.output:
        if output.name == old:
            output.name = new


def part(serialised: bytes, output: str) -> onnx.ModelProto:
    """The model as far as its `LOGITS` or its standardised `STATISTICS`, without any veto that it has."""
    model = onnx.load_from_string(serialised)
    if not any(LOGITS in node.output for node in model.graph.node):
        (scale,) = (node for node in model.graph.node if node.op_type == "BatchNormalization")  # the rest are folded
        _rename(model, scale.output[0], STATISTICS)
        _rename(model, "output", LOGITS)
    return Extractor(onnx.shape_inference.infer_shapes(model, data_prop=True)).extract_model(["input"], [output])


def with_veto(serialised: bytes, weight: np.ndarray, bias: np.ndarray) -> bytes:
    """The model with a doubt for each class after its logits. `weight` is [class, statistic]."""
    model = part(serialised, LOGITS)
    graph = model.graph
    for name, values in {"veto.weight": weight, "veto.bias": bias}.items():
        graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), name))
    graph.node.append(helper.make_node("Gemm", [STATISTICS, "veto.weight", "veto.bias"], ["doubts"], transB=1))
    graph.node.append(helper.make_node("Concat", [LOGITS, "doubts"], ["output"], axis=1))
    del graph.output[:], graph.value_info[:]
    graph.output.append(helper.make_tensor_value_info("output", TensorProto.FLOAT, [1, 2 * len(bias)]))
    return bytes(model.SerializeToString())
