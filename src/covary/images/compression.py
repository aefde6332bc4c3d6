"""Each patch of a picture as a mean patch plus a few components, in whole numbers."""

import math
from dataclasses import dataclass
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from covary import archive
from covary.archive import Saved, State, expect
from covary.decomposition import PCA, pca
from covary.decomposition.choice import Choice
from covary.errors import ParameterError
from covary.images.picture import Picture, require_size
from covary.typing import FilePath, Floats, frozen

MAX_PATCH = 32

_ROUNDING_SHARE = 0.02  # Of the error that the left-out components make: it costs 0.09 dB.
_TRUNCATION_SHARE = 0.75  # Of the error that a target allows. Rounding gets the rest.
_PATCHES_AT_ONCE = 2048
_USUAL_COUNT = 6
_PIXEL_ROUNDING = 1 / 12  # The variance that whole-numbered pixels have anyway.


@dataclass(frozen=True, eq=False, repr=False)
class CompressedImage(Saved):
    """patch = sum over i of scores[i] * basis[i] * steps[i], plus the mean in the last row."""

    kind: ClassVar[str] = "image"

    shape: tuple[int, int, int]
    """Height, width and colour channels."""
    patch: int
    peak: int
    basis: NDArray[np.int32]
    steps: Floats
    scores: NDArray[np.int32]
    alpha: NDArray[np.uint8] | None
    """Kept exactly: a nearly opaque pixel, or a nearly clear one, would show."""
    profile: bytes

    @property
    def components(self) -> int:
        """The number of components."""
        return len(self.scores)

    @property
    def tiles(self) -> Floats:
        """An array of (components, patch, patch, channels). Each has unit length."""
        lengths = np.linalg.norm(self.basis[:-1], axis=1, keepdims=True).clip(1)
        return np.reshape(self.basis[:-1] / lengths, (-1, self.patch, self.patch, self.shape[2]))

    def restore(self) -> Picture:
        """The picture that these numbers stand for."""
        height, width, channels = self.shape
        basis = self.basis * self.steps[:, None]
        components, mean = basis[:-1], basis[-1]
        patches = np.empty((self.scores.shape[1], len(mean)), np.min_scalar_type(self.peak))
        for start in range(0, len(patches), _PATCHES_AT_ONCE):
            some = slice(start, start + _PATCHES_AT_ONCE)
            patches[some] = np.rint(self.scores[:, some].T @ components + mean).clip(0, self.peak)
        side = self.patch
        grid = patches.reshape(math.ceil(height / side), -1, side, side, channels).swapaxes(1, 2)
        pixels = grid.reshape(len(grid) * side, -1, channels)[:height, :width]
        if self.alpha is not None:
            pixels = np.dstack([pixels, self.alpha])
        return Picture(pixels[:, :, 0] if pixels.shape[2] == 1 else pixels, self.profile)

    def save(self, path: FilePath) -> None:
        """Write a deflated model file, atomically. `covary.load` reads it back."""
        archive.write(path, self.kind, self.to_state(), compress=True)

    def __repr__(self) -> str:
        return (
            f"<CompressedImage: {self.shape[1]} x {self.shape[0]} pixels, "
            f"{self.components} components of {self.patch} x {self.patch}>"
        )

    def to_state(self) -> State:
        # The first score is a patch's brightness. Like alpha, it resembles its neighbour's.
        scores = self.scores.copy()
        scores[:1, 1:] = np.diff(scores[:1])
        alpha = None if self.alpha is None else np.diff(self.alpha, prepend=np.uint8(0))
        return vars(self) | {
            "basis": _to_planes(self.basis),
            "scores": _to_planes(scores),
            "alpha": alpha,
            "profile": self.profile.hex(),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        height, width, channels = map(int, state["shape"])
        side, peak, alpha = int(state["patch"]), state["peak"], state["alpha"]
        require_size(max(height, side), max(width, side))
        sound = (channels, peak) in ((1, 255), (3, 255), (1, 65535)) and 0 < side <= MAX_PATCH
        steps = expect(state["steps"], None)
        if not (sound and min(height, width) > 0 and np.all(abs(steps) < 1e30)):
            raise ValueError("no picture has this description")
        basis = _from_planes(state["basis"], len(steps), side * side * channels)
        patches = math.ceil(height / side) * math.ceil(width / side)
        scores = _from_planes(state["scores"], len(steps) - 1, patches)
        scores[:1] = np.cumsum(scores[:1], axis=1)
        if alpha is not None:
            alpha = frozen(expect(alpha, height, width, dtype=np.uint8).cumsum(1, "u1"), np.uint8)
        shape, profile = (height, width, channels), bytes.fromhex(state["profile"])
        basis, scores = frozen(basis, np.int32), frozen(scores, np.int32)
        return cls(shape, side, peak, basis, steps, scores, alpha, profile)


def compress(
    image: FilePath | NDArray[Any] | Picture,
    components: int | None = None,
    *,
    patch: int = 12,
    psnr: float | None = None,
) -> CompressedImage:
    """Keep 6 `components` of the `patch` x `patch` squares, or enough to reach `psnr` decibels."""
    if isinstance(image, str | PathLike):
        image = Picture.read(image)
    elif not isinstance(image, Picture):
        image = Picture(np.asarray(image))
    if not (isinstance(patch, int | np.integer) and 2 <= patch <= MAX_PATCH):
        raise ParameterError(f"the patch size is {patch!r}; give 2 to {MAX_PATCH} pixels")
    if psnr is not None and (components is not None or not 0 < psnr <= 100):
        raise ParameterError("give either a number of components or a PSNR between 0 and 100 dB")
    patches = _cut(image.colors, patch)
    rows, dim = patches.shape
    if components is not None and components not in range(1, dim + 1):
        raise ParameterError(f"these patches have 1 to {dim} components, not {components!r}")
    sample = patches if rows > 1 else patches[[0, 0]]  # A PCA needs two rows.
    if psnr is not None:
        return _reaching(psnr, image, patches, pca(sample))
    count = min(int(components or _USUAL_COUNT), rows, dim)
    model = pca(sample, count)
    lost = max(model.residual_variance, dim * _PIXEL_ROUNDING)
    return _quantised(image, patches, model, count, _ROUNDING_SHARE * lost)


def _reaching(psnr: float, image: Picture, patches: NDArray[Any], model: PCA) -> CompressedImage:
    allowed = patches.shape[1] * image.peak**2 * 10 ** (-psnr / 10)  # A patch's squared error.
    while True:  # Clipping, rounding to whole pixels and the padding all shift the real error.
        share = 1 - _TRUNCATION_SHARE * allowed / max(model.total_variance, allowed)
        count = Choice(len(model.variances), share).among(model.variances, model.total_variance)
        lost = min(model.variances[count:].sum(), _TRUNCATION_SHARE * allowed)
        result = _quantised(image, patches, model, count, allowed - lost)
        reached = image.psnr(result.restore())
        if reached >= psnr:
            return result
        allowed *= 0.98 * 10 ** ((reached - psnr) / 10)


def _cut(colors: NDArray[Any], side: int) -> NDArray[Any]:
    """One row for each patch, in reading order. The last pixels repeat to fill the edge patches."""
    height, width, channels = colors.shape
    require_size(max(height, side), max(width, side))  # A thin strip grows when it is padded.
    padded = np.pad(colors, ((0, -height % side), (0, -width % side), (0, 0)), mode="edge")
    grid = padded.reshape(len(padded) // side, side, -1, side, channels).swapaxes(1, 2)
    return grid.reshape(-1, side * side * channels)


def _quantised(
    image: Picture, patches: NDArray[Any], model: PCA, count: int, error: float
) -> CompressedImage:
    """Round so that a patch's squared error grows by `error`, every number doing equal harm."""
    rows, dim = patches.shape
    count = min(count, int(np.count_nonzero(model.variances)))
    step = np.sqrt(12 * error * rows / (count * (rows + dim) + dim))
    scores = model.truncated(max(count, 1)).transform(patches).T[:count]
    # An error in a component is multiplied by its scores, and one in the mean by ones.
    fineness = step / np.sqrt(rows * np.append(model.variances[:count], 1))
    fineness = fineness.clip(1e-9 * np.append(np.ones(count), image.peak), 0.5)
    basis = np.vstack([model.components[:count], model.mean]) / fineness[:, None]
    height, width, channels = image.colors.shape
    return CompressedImage(
        shape=(height, width, channels),
        patch=math.isqrt(dim // channels),
        peak=image.peak,
        basis=frozen(np.rint(basis), np.int32),
        steps=frozen(fineness * np.append(np.full(count, step), 1)),
        scores=frozen(np.rint(scores / step), np.int32),
        alpha=None if image.alpha is None else frozen(image.alpha, np.uint8),
        profile=image.profile,
    )


def _to_planes(numbers: NDArray[np.int32]) -> NDArray[np.uint8]:
    """Signs in the lowest bit, then all the low bytes before the high ones: it deflates best."""
    folded = (numbers << 1 ^ numbers >> 31).view(np.uint32)
    shifts = range(0, int(folded.max(initial=1)).bit_length() or 1, 8)
    return np.stack([(folded >> shift).astype(np.uint8) for shift in shifts])


def _from_planes(planes: Any, *shape: int) -> NDArray[np.int32]:
    folded = np.zeros(expect(planes, None, *shape, dtype=np.uint8).shape[1:], np.uint32)
    for plane in planes[::-1]:
        folded = folded << 8 | plane
    return (folded >> 1 ^ -(folded & 1)).view(np.int32)
