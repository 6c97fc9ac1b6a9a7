"""What DINOv2 makes of a picture, and of each patch of it."""

from __future__ import annotations

import numpy as np
import torch
from PIL import Image
from transformers import Dinov2Model
from transformers.utils import logging

from deltarig.core.errors import InputError

PATCH_PX = 14
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Dino:
    """Takes RGB or grey pictures of any size. Features have length 1, so a dot product is their likeness.

    A picture is scaled until its longer side is `side_px`, to whole patches: the grid covers all of it evenly.
    """

    def __init__(self, name: str = "facebook/dinov2-small") -> None:
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            model, loading = Dinov2Model.from_pretrained(name, use_safetensors=True, output_loading_info=True)
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(f"{name}: cannot load DINOv2 from this folder or hub name: {error}") from error
        if loading["missing_keys"]:
            raise InputError(f"{name}: these are not the weights of DINOv2")
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._model = model.to(self._device).eval()

    def patches(self, image: np.ndarray, side_px: int = 518) -> np.ndarray:
        """Rows x columns x 384, in float32."""
        return self.features(image, side_px)[1]

    def whole(self, image: np.ndarray, side_px: int = 322) -> np.ndarray:
        """The 384 features of the class token."""
        return self.features(image, side_px)[0]

    def features(self, image: np.ndarray, side_px: int) -> tuple[np.ndarray, np.ndarray]:
        """The whole's and the patches', for the price of one."""
        rows, columns = (max(1, round(each * side_px / max(image.shape[:2]) / PATCH_PX)) for each in image.shape[:2])
        small = Image.fromarray(image).convert("RGB").resize((columns * PATCH_PX, rows * PATCH_PX))
        pixels = (torch.from_numpy(np.array(small)) / 255 - torch.tensor(MEAN)) / torch.tensor(DEVIATION)
        quicker = self._device == "cpu" and torch.cpu._is_avx512_bf16_supported()
        with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16, enabled=quicker):
            tokens = self._model(pixels.permute(2, 0, 1)[None].to(self._device)).last_hidden_state[0]
        unit = torch.nn.functional.normalize(tokens.float(), dim=1).cpu().numpy()
        return unit[0], unit[1:].reshape(rows, columns, -1)
