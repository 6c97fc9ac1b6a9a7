"""A street model's ONNX file as a network that can learn again, so that no second copy of its weights need ship."""

from collections.abc import Callable
from typing import Any

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

USUAL_WEIGHT = 0.1

# What `StreetNetwork` becomes on export, but for its convolutions.
_OPERATORS: dict[str, Callable[..., Tensor]] = {
    "Add": torch.add,
    "Sub": torch.sub,
    "Mul": torch.mul,
    "Div": torch.div,
    "Relu": functional.relu,
    "HardSwish": functional.hardswish,
    "HardSigmoid": functional.hardsigmoid,
    "GlobalAveragePool": lambda x: functional.adaptive_avg_pool2d(x, 1),
    "Resize": lambda x, _: functional.interpolate(x, scale_factor=2.0, mode="bilinear"),
}


class _Conv(nn.Module):
    """Export folded the batch norms into the filters, which now differ widely in size.

    Each filter's size is therefore kept apart and fixed, so that one learning rate suits them all.
    """

    def __init__(self, weight: Tensor, bias: Tensor, attributes: dict[str, Any]) -> None:
        super().__init__()
        size = weight.square().mean((1, 2, 3), keepdim=True).sqrt().clamp(min=1e-8) / USUAL_WEIGHT
        self.register_buffer("size", size)
        self.weight, self.bias = nn.Parameter(weight / size), nn.Parameter(bias)
        self._layout = attributes["strides"], attributes["pads"][:2], attributes["dilations"], attributes["group"]

    def forward(self, x: Tensor) -> Tensor:
        return functional.conv2d(x, self.weight * self.size, self.bias, *self._layout)


class OnnxNetwork(nn.Module):
    def __init__(self, serialised: bytes) -> None:
        """Raises ValueError for a file that was not exported from a `StreetNetwork`, or from this."""
        super().__init__()
        graph = onnx.load_from_string(serialised).graph
        known = {each.name: torch.tensor(onnx.numpy_helper.to_array(each)).float() for each in graph.initializer}
        self.convs, self.constants = nn.ModuleList(), nn.ParameterList()
        self._constant_names: list[str] = []
        self._nodes: list[tuple[str, Any, list[str], str]] = []
        for node in graph.node:
            operator, inputs, (output, *_) = node.op_type, [name for name in node.input if name], node.output
            attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
            if operator == "Constant":
                known[output] = torch.tensor(onnx.numpy_helper.to_array(attributes["value"])).float()
            elif operator in ("Cast", "Identity") and inputs[0] in known:
                known[output] = known[inputs[0]]
            elif operator == "Conv" and len(inputs) == 3:
                self._nodes.append((operator, len(self.convs), inputs[:1], output))
                self.convs.append(_Conv(known[inputs[1]], known[inputs[2]].clone(), attributes))
            elif operator in _OPERATORS:
                self._nodes.append((operator, None, inputs, output))
                for name in sorted(known.keys() & inputs):
                    self._constant_names.append(name)
                    self.constants.append(nn.Parameter(known[name], requires_grad=False))
            else:
                raise ValueError(f"it has a {operator} layer")

    def forward(self, pictures: Tensor) -> Tensor:
        values = {"input": pictures, **dict(zip(self._constant_names, self.constants, strict=True))}
        for operator, conv, inputs, output in self._nodes:
            function = _OPERATORS[operator] if conv is None else self.convs[conv]
            values[output] = function(*(values[name] for name in inputs))
        return values["output"]
