"""The original, the result and the components, side by side."""

import math

import numpy as np
from PIL import Image, ImageDraw

from covary.images.compression import CompressedImage
from covary.images.picture import Picture
from covary.typing import Floats

_SIDE = 512
_MARGIN = 12
_CAPTION = 36
_MOST_TILES = 64


def comparison_sheet(original: Picture, compressed: CompressedImage) -> Picture:
    """Three captioned panels. In a tile, mid-grey is zero."""
    restored, tiles = compressed.restore(), compressed.tiles[:_MOST_TILES]
    first = f"the first {len(tiles)} of " if len(tiles) < compressed.components else ""
    panels = {
        "original": _panel(original),
        f"restored: {original.psnr(restored):.1f} dB": _panel(restored),
        f"{first}{compressed.components} components": _mosaic(tiles),
    }
    height = max(panel.height for panel in panels.values())
    sheet = Image.new("RGB", (3 * _SIDE + 4 * _MARGIN, _CAPTION + height + _MARGIN), "white")
    for place, (caption, panel) in enumerate(panels.items()):
        left = _MARGIN + place * (_SIDE + _MARGIN)
        ImageDraw.Draw(sheet).text((left, 8), caption, fill="black", font_size=18)
        sheet.paste(panel, (left, _CAPTION), panel)
    return Picture(np.asarray(sheet))


def _panel(picture: Picture) -> Image.Image:
    pixels = (picture.pixels // (picture.peak // 255)).astype(np.uint8)
    image = Image.fromarray(pixels[:, :, 0] if pixels.shape[2:] == (1,) else pixels).convert("RGBA")
    scale = _SIDE / max(image.size)
    return image.resize((math.ceil(image.width * scale), math.ceil(image.height * scale)))


def _mosaic(tiles: Floats) -> Image.Image:
    across = math.ceil(math.sqrt(len(tiles))) or 1
    pitch = (_SIDE + 4) // across
    mosaic = Image.new("RGBA", (_SIDE, pitch * -(-len(tiles) // across)))
    for number, tile in enumerate(tiles):
        shades = np.rint(127.5 + 127.5 * tile / (np.abs(tile).max() or 1)).astype(np.uint8)
        image = Image.fromarray(np.broadcast_to(shades, (*tile.shape[:2], 3)))
        corner = number % across * pitch, number // across * pitch
        mosaic.paste(image.resize((pitch - 4, pitch - 4), Image.Resampling.NEAREST), corner)
    return mosaic
