"""DETR, a detector that was trained on COCO. Its ResNet is built by `transformers`, so timm is not needed."""

from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image
from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig

from deltarig.perception.sidewalk_classes import BICYCLE, CAR, PERSON
from deltarig.places.pretrained import as_input, bfloat16_if_fast, load_published

DETR = "facebook/detr-resnet-50"
LONGER_SIDE_PX = 640
COCO_CLASSES = {PERSON: [1], BICYCLE: [2, 4], CAR: [3, 6, 7, 8]}  # with motorcycles; with buses, trains and lorries

_RESNET = r"backbone\.conv_encoder\.model\."
_BLOCK = "backbone.model.encoder.stages.{}.layers.\\1."


def _names() -> dict[str, str]:
    """Map timm's names for the ResNet's weights, which the published file has, to those of `transformers`."""
    names = {}
    for kind, ours, in_shortcut in ("conv", "convolution", 0), ("bn", "normalization", 1):
        names[rf"{_RESNET}{kind}1\."] = f"backbone.model.embedder.embedder.{ours}."
        for stage in range(4):
            theirs, block = rf"{_RESNET}layer{stage + 1}\.(\d)\.", _BLOCK.format(stage)
            names[rf"{theirs}downsample\.{in_shortcut}\."] = f"{block}shortcut.{ours}."
            names |= {rf"{theirs}{kind}{layer + 1}\.": f"{block}layer.{layer}.{ours}." for layer in range(3)}
    return names


def load_detr(name: str = DETR) -> Any:
    config = DetrConfig(backbone_config=ResNetConfig(out_features=["stage4"]), num_labels=91)
    return load_published(
        "DETR", name, partial(DetrForObjectDetection.from_pretrained, config=config, key_mapping=_names())
    )


def detections(detr: Any, rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give DETR's hundred guesses: their corners [n, 2, 2] as column and row, our classes, and their chances."""
    size_px = np.array(rgb.shape[1::-1])
    enlarged = Image.fromarray(rgb).resize((size_px * LONGER_SIDE_PX // size_px.max()).tolist())
    with torch.inference_mode(), bfloat16_if_fast():
        found = detr(as_input(enlarged).contiguous(memory_format=torch.channels_last))
    coco = found.logits[0].float().softmax(-1).cpu().numpy()
    chances = np.array([coco[:, numbers].sum(axis=1) for numbers in COCO_CLASSES.values()])
    centres, sizes = np.split(found.pred_boxes[0].float().cpu().numpy(), 2, axis=1)
    corners = np.stack([centres - sizes / 2, centres + sizes / 2], axis=1).clip(0, 1) * size_px
    return corners, np.array(list(COCO_CLASSES))[chances.argmax(axis=0)], chances.sum(axis=0)
