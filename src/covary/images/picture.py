"""Pixels in memory, and the picture files that they come from and go to."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from covary.atomic import replacing
from covary.errors import CovaryError, DataError, FileError, LimitError
from covary.typing import FilePath

MAX_PIXELS = 64_000_000

_FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "PPM")
_MOST_CHANNELS: dict[np.dtype[Any], int] = {np.dtype(np.uint8): 4, np.dtype(np.uint16): 1}
_TOO_LARGE = f"the picture has more than the limit of {MAX_PIXELS:,} pixels; scale it down first"


@dataclass(frozen=True, eq=False, repr=False)
class Picture:
    """uint8 `pixels` of shape (height, width) or (height, width, 1 to 4); or uint16 grey.

    The last of two or four channels is alpha. `profile` is an ICC profile, empty for sRGB.
    """

    pixels: NDArray[Any]
    profile: bytes = b""

    def __post_init__(self) -> None:
        shape, dtype = self.pixels.shape, self.pixels.dtype
        channels = shape[2] if len(shape) == 3 else 1
        if len(shape) not in (2, 3) or 0 in shape or channels > _MOST_CHANNELS.get(dtype, 0):
            raise DataError(
                f"the pixels are {dtype} of shape {shape}; give uint8 of shape (height, width) "
                "or (height, width, 1 to 4 channels), or uint16 grey"
            )
        require_size(*shape[:2])

    @classmethod
    def read(cls, path: FilePath) -> Self:
        """Open a picture, turned upright as its EXIF data say."""
        if not Path(path).expanduser().is_file():
            raise FileError(f"there is no file {path}")
        with Path(path).expanduser().open("rb") as file, warnings.catch_warnings(action="ignore"):
            try:
                with Image.open(file, formats=_FORMATS) as image:
                    require_size(*image.size)
                    profile = image.info.get("icc_profile") or b""
                    needed = b"sRGB" not in profile and image.mode != "CMYK"
                    return cls(_upright_pixels(image), profile if needed else b"")
            except Image.DecompressionBombError:
                raise LimitError(_TOO_LARGE) from None
            except CovaryError:
                raise
            except Exception as error:  # Pillow's decoders each fail in their own way.
                raise FileError(
                    f"{path} is damaged, or is not a picture in one of these formats: "
                    + ", ".join(_FORMATS)
                ) from error

    def write(self, path: FilePath) -> None:
        """Write a picture file, atomically, in the format that its suffix names."""
        kind = format_named(path)
        plain = self.alpha is None and self.pixels.dtype == np.uint8
        formats = _FORMATS if plain else ("PNG", "TIFF")
        if kind not in formats:
            raise FileError(f"cannot write {path}; this picture fits {', '.join(formats)}")
        pixels = np.atleast_3d(self.pixels)
        image = Image.fromarray(pixels[:, :, 0] if pixels.shape[2] == 1 else pixels)
        with replacing(path) as scratch:
            image.save(scratch, kind, icc_profile=self.profile or None, quality=95)

    @property
    def colors(self) -> NDArray[Any]:
        """The pixels without alpha, as (height, width, 1 or 3)."""
        pixels = np.atleast_3d(self.pixels)
        return pixels[:, :, : 3 if pixels.shape[2] > 2 else 1]

    @property
    def alpha(self) -> NDArray[Any] | None:
        return self.pixels[:, :, -1] if self.pixels.shape[2:] in ((2,), (4,)) else None

    @property
    def peak(self) -> int:
        return int(np.iinfo(self.pixels.dtype).max)

    def psnr(self, other: Picture) -> float:
        """10 log10(peak^2 / mean squared difference) of the colours, in dB."""
        rows = zip(self.colors, other.colors, strict=True)
        error = sum(np.square(ours.astype(float) - theirs).sum() for ours, theirs in rows)
        return float(10 * np.log10(self.peak**2 * self.colors.size / error)) if error else np.inf

    def __repr__(self) -> str:
        return f"<Picture: {self.pixels.dtype} pixels of shape {self.pixels.shape}>"


def format_named(path: FilePath) -> str | None:
    """The picture format that a file's suffix stands for, if it is one of those written."""
    kind = Image.registered_extensions().get(Path(path).suffix.lower())
    return kind if kind in _FORMATS else None


def require_size(height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise LimitError(_TOO_LARGE)


def _upright_pixels(image: Image.Image) -> NDArray[Any]:
    if image.format != "MPO" and getattr(image, "is_animated", False):  # MPO: a JPEG and previews.
        raise DataError("the picture has several frames; save one of them as a file of its own")
    # Pillow opens a 16-bit PGM with 32 bits to a pixel.
    if image.mode == "F" or (image.mode == "I" and image.format != "PPM"):
        raise DataError("the picture has 32-bit pixels; convert it to 8 or 16 bits")
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):
        return np.asarray(image).astype(np.uint16)
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    return np.asarray(image.convert(f"{mode}A" if image.has_transparency_data else mode))
