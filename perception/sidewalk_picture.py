"""Draw a segmented scan: from above, and as the sensor sees it."""

from __future__ import annotations

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from deltarig.drivers.scans import ScanImages
from deltarig.perception.sidewalk_classes import BACKGROUND, BIKE_LANE, CLASSES, COLOURS, ROAD, SIDEWALK

# In pixels of a canvas that is halved at the end, which smooths the edges.
WIDTH, TOP_HEIGHT, PANORAMA_HEIGHT, LEGEND_HEIGHT = 3200, 1360, 400, 120
PIXELS_PER_M = 54
PAPER, RULE, INK = (13, 17, 24), (44, 53, 68), (214, 221, 232)


def draw(scan: ScanImages, classes: np.ndarray) -> Image.Image:
    returned = scan.range_mm > 0
    # By rank, so that a dull street and a bright one both use the whole scale.
    levels = np.cumsum(np.bincount(scan.reflectivity[returned], minlength=256))
    shine = levels[scan.reflectivity] / max(levels[-1], 1)
    light = np.where(classes == BACKGROUND, 0.25 + 1.15 * shine**1.5, 0.6 + 0.5 * shine)
    colours = (np.array(COLOURS)[classes] * light[..., None]).clip(0, 255).astype(np.uint8)
    colours[~returned] = PAPER

    canvas = Image.new("RGB", (WIDTH, TOP_HEIGHT + PANORAMA_HEIGHT + LEGEND_HEIGHT), PAPER)
    canvas.paste(_from_above(scan, classes, colours))
    canvas.paste(Image.fromarray(colours).resize((WIDTH, PANORAMA_HEIGHT), Image.Resampling.BICUBIC), (0, TOP_HEIGHT))
    pen = ImageDraw.Draw(canvas)
    for y in (TOP_HEIGHT, TOP_HEIGHT + PANORAMA_HEIGHT):
        pen.line((0, y, WIDTH, y), RULE, 4)
    _caption(pen, (48, 40), "From above, heading right")
    _caption(pen, (48, TOP_HEIGHT + 28), f"Reflectivity, {classes.shape[0]} beams by {classes.shape[1]} columns")
    _legend(pen, TOP_HEIGHT + PANORAMA_HEIGHT + LEGEND_HEIGHT // 2)
    return canvas.reduce(2)


def _caption(pen: ImageDraw.ImageDraw, corner: tuple[int, int], text: str) -> None:
    font = ImageFont.load_default(36)
    left, top, right, bottom = pen.textbbox(corner, text, font)
    pen.rounded_rectangle((left - 18, top - 14, right + 18, bottom + 12), 12, PAPER)
    pen.text(corner, text, INK, font)


def _legend(pen: ImageDraw.ImageDraw, y: int) -> None:
    font, names = ImageFont.load_default(40), [name.replace("_", " ") for name in CLASSES]
    widths = [pen.textlength(name, font) + 140 for name in names]
    x = (WIDTH - sum(widths) + 90) / 2
    for name, colour, width in zip(names, COLOURS, widths, strict=True):
        pen.ellipse((x, y - 16, x + 32, y + 16), colour)
        pen.text((x + 50, y), name, INK, font, "lm")
        x += width


def _from_above(scan: ScanImages, classes: np.ndarray, colours: np.ndarray) -> Image.Image:
    image = Image.new("RGB", (WIDTH, TOP_HEIGHT), PAPER)
    paved = np.isin(classes, (ROAD, SIDEWALK, BIKE_LANE))
    street_m = np.percentile(np.append(scan.xyz_m[paved, 1], 0), (2, 98)).mean().clip(-6, 6)  # the view's middle
    pen, x, y = ImageDraw.Draw(image), WIDTH // 2, TOP_HEIGHT // 2 + int(street_m * PIXELS_PER_M)
    for radius_m in (10, 20):
        r = radius_m * PIXELS_PER_M
        pen.ellipse((x - r, y - r, x + r, y + r), outline=RULE, width=3)
    pixels = scan.xyz_m[..., :2] * (PIXELS_PER_M, -PIXELS_PER_M) + (x, y)
    _fill_between_beams(pen, pixels, np.where(paved, classes, BACKGROUND), colours)

    height_m = scan.xyz_m[..., 2]
    shown = (scan.range_mm > 0) & ((pixels > 0) & (pixels < image.size)).all(axis=-1)
    shown &= (classes != BACKGROUND) | (height_m < 1)  # crowns and roofs would hide the street
    order = np.argsort(height_m[shown] + 100 * (classes[shown] != BACKGROUND))
    for (u, v), colour in zip(pixels[shown][order].tolist(), colours[shown][order].tolist(), strict=True):
        pen.ellipse((u - 2, v - 2, u + 2, v + 2), tuple(colour))

    pen.polygon([(x + 30, y), (x - 22, y - 20), (x - 10, y), (x - 22, y + 20)], INK)
    for radius_m in (10, 20):
        _caption(pen, (x + int(np.sqrt((radius_m * PIXELS_PER_M) ** 2 - 290**2)) - 40, y + 270), f"{radius_m} m")
    return image


def _fill_between_beams(pen: ImageDraw.ImageDraw, pixels: np.ndarray, classes: np.ndarray, colours: np.ndarray) -> None:
    """Tint the ground between four neighbouring points of one class, so that far rings read as a surface."""

    def corners(image: np.ndarray) -> np.ndarray:
        beside = np.roll(image, -1, axis=1)
        return np.stack([image[:-1], beside[:-1], beside[1:], image[1:]], axis=2)

    quads, kinds = corners(pixels), corners(classes)
    whole = (kinds == kinds[..., :1]).all(axis=-1) & (kinds[..., 0] != BACKGROUND)
    whole &= np.ptp(quads, axis=2).max(axis=-1) < 8 * PIXELS_PER_M
    tints = (0.42 * corners(colours)[whole].mean(axis=1) + 0.58 * np.array(PAPER)).astype(int)
    for quad, tint in zip(quads[whole].reshape(-1, 8).tolist(), tints.tolist(), strict=True):
        pen.polygon(quad, tuple(tint))
