"""Make many views of few photos. Whole batches at once, on the device that trains."""

import torch
from torch import Tensor
from torch.nn import functional

from deltarig.offline.labels.folder import UNKNOWN
from deltarig.perception.sidewalk_classes import CLASSES
from deltarig.training.street.data import HEIGHT, WIDTH


def augment(pictures: Tensor, classes: Tensor, size: tuple[int, int], strength: float) -> tuple[Tensor, Tensor]:
    """From bytes to pictures of `size` with values of 0 to 1, and their classes at half that size.

    `strength` is the share of the pictures that get the drastic changes.
    """
    draw = Draw(len(pictures), pictures.device)
    pictures, classes = _move(pictures / 255, classes[:, None].float(), size, draw, strength)
    pictures = _repaint(pictures, classes, draw, strength)
    # Another street on one side of a slanted line: what lies under the camera then says little about the rest.
    down, right = _axes(size, pictures.device)
    other = (right + down * draw.between(-0.6, 0.6) > draw.between(-0.6, 0.6)) & draw.chance(0.35 * strength)
    pictures, classes = (torch.where(other, each.roll(1, 0), each) for each in (pictures, classes))
    return expose(pictures, draw, strength), classes[:, 0, ::2, ::2]


class Draw:
    """Random numbers, one for each picture, shaped to broadcast over it."""

    def __init__(self, count: int, device: torch.device) -> None:
        self._count, self._device = count, device

    def between(self, low: float, high: float, channels: int = 1) -> Tensor:
        return torch.empty(self._count, channels, 1, 1, device=self._device).uniform_(low, high)

    def chance(self, share: float) -> Tensor:
        return self.between(0, 1) < share


def _axes(size: tuple[int, int], device: torch.device) -> tuple[Tensor, Tensor]:
    down, right = ((torch.arange(count, device=device) + 0.5) * 2 / count - 1 for count in size)
    return down[:, None], right[None]


def _move(
    pictures: Tensor, classes: Tensor, size: tuple[int, int], draw: Draw, strength: float
) -> tuple[Tensor, Tensor]:
    """Mirror, zoom, stretch, roll and step aside. The sides go on as reflections."""
    zoom, stretch, roll = draw.between(-0.25, 0.65).exp(), draw.between(-0.25, 0.25).exp(), draw.between(-0.12, 0.12)
    half_width, half_height = size[1] / WIDTH / zoom * stretch, size[0] / HEIGHT / zoom / stretch
    centre_x = draw.between(-1, 1) * ((1 - half_width).abs() + 0.15)
    centre_y = draw.between(-0.5, 1) * (1 - half_height).abs()
    mirror = torch.where(draw.chance(0.5), -1.0, 1.0)
    # A step to the side shears flat ground about the horizon. This is how a car's camera gets onto the sidewalk.
    shear, horizon = draw.between(-1.6, 1.6) * draw.chance(0.35 * strength), draw.between(-0.05, 0.2)

    def sample(source: Tensor, mode: str, offset_px: float) -> tuple[Tensor, Tensor]:
        down, right = _axes(size, source.device)
        down, right = down + 2 * offset_px / size[0], right + 2 * offset_px / size[1]
        y = centre_y + half_height * (down + roll * right)
        x = centre_x + half_width * (right - roll * down) * mirror + shear * (y - horizon).clamp(min=0)
        grid = torch.stack([x[:, 0], y[:, 0]], -1)
        return functional.grid_sample(source, grid, mode, "reflection", align_corners=False), y.abs() > 1

    pictures, outside = sample(pictures, "bilinear", 0)
    classes, _ = sample(classes, "nearest", 0.5)  # every second one is kept, and stands for 2 x 2 pixels
    return pictures.masked_fill(outside, 0.4), classes.long().masked_fill(outside, UNKNOWN)


def _repaint(pictures: Tensor, classes: Tensor, draw: Draw, strength: float) -> Tensor:
    """Give each class a tint of its own, as other cities pave in other colours, and cast shadows."""
    count, _, height, width = pictures.shape
    shade = draw.between(-0.3, 0.3, len(CLASSES) + 1).transpose(1, 2)
    tints = shade + draw.between(-0.1, 0.1, 3 * (len(CLASSES) + 1)).view(count, 3, -1, 1)
    index = classes.clamp(max=len(CLASSES)).view(count, 1, -1).expand(-1, 3, -1)
    tint = tints[..., 0].gather(2, index).view_as(pictures)
    for window, padding in ((9, 1), (4, 0)), ((1, 9), (0, 4)):  # a sharp edge would give the label away
        tint = functional.avg_pool2d(tint, window, 1, padding)
    blots = functional.interpolate(draw.between(-1, 1, 48).view(count, 1, 8, 6), (height, width), mode="bicubic")
    shadow = ((blots - 0.2) * draw.between(4, 40)).sigmoid() * draw.between(-0.9, 0.3)
    return pictures * (tint * draw.chance(0.3 * strength) + shadow * draw.chance(0.4 * strength)).exp()


def expose(pictures: Tensor, draw: Draw, strength: float) -> Tensor:
    """Another camera in other light."""
    grey = pictures.mean(1, keepdim=True)
    pictures = grey + (pictures - grey) * draw.between(0.4, 1.6)
    gain = (
        draw.between(-0.4, 0.4) + draw.between(-0.12, 0.12, 3) + draw.between(-1.2, 0.5) * draw.chance(0.3 * strength)
    )
    pictures = (pictures * gain.exp()).clamp(0, 1) ** draw.between(-0.45, 0.35).exp()
    blurred = functional.avg_pool2d(pictures, 3, 1, 1, count_include_pad=False)
    pictures = pictures.lerp(blurred, draw.between(-1, 1) * draw.chance(0.6))  # below 0, it sharpens
    return (pictures + torch.randn_like(pictures) * draw.between(0, 0.03) * draw.chance(0.4)).clamp(0, 1)
