"""From clicks to a mask, through SAM 2."""

import threading
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image
from transformers import Sam2Config, Sam2Model

from deltarig.offline.labels.layers import Click
from deltarig.places.pretrained import DEVICE, as_input, bfloat16_if_fast, load_published

SIDE_PX = 1024  # every picture is stretched to this square, as in SAM 2's training


def _of_size(side_px: int, name: str, **options: Any) -> Any:
    config = Sam2Config.from_pretrained(name)
    config.prompt_encoder_config.image_size = side_px
    config.vision_config.backbone_feature_sizes = [[side_px // stride] * 2 for stride in (4, 8, 16)]
    return Sam2Model.from_pretrained(name, config=config, **options)


def _as_mask(logits: torch.Tensor, image: np.ndarray) -> np.ndarray:
    return np.asarray(torch.nn.functional.interpolate(logits, image.shape[:2], mode="bilinear")[0, 0].cpu() > 0)


class Sam:
    """Makes masks. It keeps its work on the last picture, which is nearly all of the cost."""

    def __init__(self, name: str, side_px: int = SIDE_PX) -> None:
        self._model = load_published("SAM 2", name, partial(_of_size, side_px))
        self._side_px = side_px
        self._lock = threading.Lock()
        self._image = np.empty(0)
        self._features: list[Any] = []
        self._logits: dict[tuple[Click, ...], Any] = {}

    def mask(self, image: np.ndarray, clicks: Sequence[Click]) -> np.ndarray:
        """Mask what is clicked in an RGB or grey image. With no clicks it is empty, but the next call is quick."""
        with self._lock, torch.inference_mode():
            if not np.array_equal(image, self._image):
                self._features = self._encode(image)
                self._image = image
                self._logits = {}
            if not clicks:
                return np.zeros(image.shape[:2], bool)
            return _as_mask(self._decode(tuple(clicks)), image)

    def boxed(self, image: np.ndarray, corners: np.ndarray, inside: np.ndarray) -> np.ndarray:
        """Mask what fills a box and holds some points. Both are rows of column and row."""
        box, points = (
            torch.tensor(each / image.shape[1::-1] * self._side_px, dtype=torch.float32, device=DEVICE)
            for each in (corners, inside)
        )
        with self._lock, torch.inference_mode():
            found = self._model(
                image_embeddings=self._encode(image),
                input_boxes=box.reshape(1, 1, 4),
                input_points=points[None, None],
                multimask_output=False,
            )
            return _as_mask(found.pred_masks[0], image)

    def in_boxes(self, image: np.ndarray, corners: np.ndarray) -> list[np.ndarray]:
        """Mask what fills each of several boxes: [n, 2, 2] of column and row."""
        boxes = torch.tensor(corners / image.shape[1::-1] * self._side_px, dtype=torch.float32, device=DEVICE)
        with self._lock, torch.inference_mode():
            found = self._model(
                image_embeddings=self._encode(image), input_boxes=boxes.reshape(1, -1, 4), multimask_output=False
            )
            return [_as_mask(logits[None], image) for logits in found.pred_masks[0]]

    def _encode(self, image: np.ndarray) -> list[Any]:
        square = Image.fromarray(image).convert("RGB").resize((self._side_px,) * 2, Image.Resampling.BILINEAR)
        with bfloat16_if_fast():
            features = self._model.get_image_embeddings(as_input(square))
        return [each.float() for each in features]

    def _decode(self, clicks: tuple[Click, ...]) -> Any:
        """Give the mask's logits. One click takes the surest of three meanings, and each later one refines it."""
        if clicks not in self._logits:
            table = torch.tensor(clicks, device=DEVICE)[None, None]
            size_px = torch.tensor(self._image.shape[1::-1], device=DEVICE)
            found = self._model(
                image_embeddings=self._features,
                input_points=(table[..., :2] + 0.5) * self._side_px / size_px - 0.5,
                input_labels=table[..., 2],
                input_masks=self._decode(clicks[:-1]) if len(clicks) > 1 else None,
                multimask_output=len(clicks) == 1,
            )
            self._logits[clicks] = found.pred_masks[:, :, found.iou_scores.argmax()]
        return self._logits[clicks]
