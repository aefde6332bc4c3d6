"""Compression against an unquantised SVD, and every kind of picture through the commands."""

import json
import pickle

import numpy as np
import pytest
from PIL import Image

import covary
from covary.cli import run
from covary.errors import CovaryError, DataError, FileError, LimitError, ParameterError
from covary.images import Picture, compress, picture


def waves(height, width, channels):
    y, x, c = np.ogrid[:height, :width, :channels]
    pixels = (127 + 100 * np.sin(x / 9 + c) * np.cos(y / 13 + x * y / 900)).astype(np.uint8)
    return pixels[:, :, 0] if channels == 1 else pixels


def decibels(first, second, peak=255):
    return 10 * np.log10(peak**2 / np.mean((np.asarray(first, float) - second) ** 2))


def round_trip(image, tmp_path, *options, name="in.png", **saving):
    source, packed, back = (str(tmp_path / file) for file in (name, "a.covary", "back.png"))
    image.save(source, **saving)
    assert run(["image", "compress", source, packed, *options]) == 0
    assert run(["image", "restore", packed, back]) == 0
    with Image.open(back) as restored:
        return restored.copy()


@pytest.mark.parametrize("name", ["astronaut", "camera", "coffee"])
def test_photos_come_close_to_the_unquantised_optimum(name, data_dir, tmp_path, capsys):
    with Image.open(data_dir / "photos" / f"{name}.png") as photo:
        pixels = np.atleast_3d(photo.crop((0, 0, 504, 396)))
    restored = round_trip(Image.fromarray(pixels.squeeze()), tmp_path, "--json")
    patches = pixels.reshape(33, 12, 42, 12, -1).swapaxes(1, 2).reshape(33 * 42, -1)
    lost = np.linalg.svd(patches - patches.mean(axis=0), compute_uv=False)[6:]
    quality = decibels(restored, pixels.squeeze())
    assert quality > 10 * np.log10(255**2 * pixels.size / (lost**2).sum()) - 0.12
    printed, size = json.loads(capsys.readouterr().out), (tmp_path / "a.covary").stat().st_size
    assert printed["psnr"] == pytest.approx(quality) and printed["components"] == 6
    assert printed["ratio"] == pixels.size / size and size < 6 * (len(patches) + patches.shape[1])


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("size", [(1, 1), (5, 40), (61, 47)])
def test_any_size_and_channels(size, channels, tmp_path):
    image = Image.fromarray(waves(*size, channels))
    restored = round_trip(image, tmp_path, "--psnr", "35", "--plot", str(tmp_path / "sheet.png"))
    assert (restored.size, restored.mode) == (image.size, image.mode)
    assert np.mean((np.asarray(restored, float) - image) ** 2) <= 255**2 / 10**3.5
    if channels % 2 == 0:
        assert np.array_equal(restored.getchannel("A"), image.getchannel("A"))


@pytest.mark.parametrize("target", [22, 30, 45, 60])
def test_a_target_is_reached_and_not_far_exceeded(target, rng):
    pixels = (waves(150, 170, 3) + rng.integers(0, 20, (150, 170, 3))).astype(np.uint8)
    assert (
        target
        <= decibels(compress(pixels, patch=4, psnr=target).restore().pixels, pixels)
        < target + 2
    )


def test_a_flat_picture_comes_back_exactly():
    pixels = np.full((30, 30, 3), (7, 200, 91), np.uint8)
    assert np.array_equal(compress(pixels).restore().pixels, pixels)


def test_a_16_bit_pgm_is_read(tmp_path):
    pixels = waves(9, 14, 1).astype(np.uint16) * 250
    (tmp_path / "a.pgm").write_bytes(b"P5 14 9 65535\n" + pixels.astype(">u2").tobytes())
    assert np.array_equal(Picture.read(tmp_path / "a.pgm").pixels, pixels)


def test_exif_rotation_palette_profile_and_depth(tmp_path):
    exif, pixels = Image.Exif(), waves(40, 70, 3)
    exif[0x0112] = 6
    turned = round_trip(Image.fromarray(pixels), tmp_path, "-k", "12", name="in.jpg", exif=exif)
    assert decibels(turned, np.rot90(pixels, -1)) > 30
    indexed = Image.fromarray(pixels).quantize(16)
    restored = round_trip(indexed, tmp_path, transparency=3, icc_profile=b"wide gamut")
    assert np.array_equal(np.asarray(restored)[:, :, 3] == 0, np.asarray(indexed) == 3)
    assert restored.info["icc_profile"] == b"wide gamut"
    deep = waves(40, 70, 1).astype(np.uint16) * 200
    assert decibels(round_trip(Image.fromarray(deep), tmp_path, "--psnr", "70"), deep, 65535) >= 70


def test_saving_and_pickling(saved_v1):
    pixels = waves(30, 41, 4)
    compressed = compress(pixels, psnr=40)
    copy = pickle.loads(pickle.dumps(compressed))
    assert np.array_equal(copy.restore().pixels, compressed.restore().pixels)
    assert decibels(covary.load(saved_v1 / "image.covary").restore().pixels, pixels) > 40


def test_bad_input(tmp_path, monkeypatch):
    pixels, path = waves(30, 30, 4), tmp_path / "a.png"
    for options in (
        {"patch": 1},
        {"patch": 33},
        {"components": 0},
        {"components": 433},
        {"psnr": -1},
        {"psnr": 30, "components": 2},
    ):
        with pytest.raises(ParameterError):
            compress(pixels, **options)
    with pytest.raises(DataError, match="uint8"):
        compress(pixels / 255)
    with pytest.raises(FileError, match="fits PNG"):
        Picture(pixels).write(tmp_path / "a.jpg")
    Picture(pixels).write(path)
    assert run(["image", "compress", str(path), str(path)]) == 2
    monkeypatch.setattr(picture, "MAX_PIXELS", 899)
    with pytest.raises(LimitError, match="pixels"):
        compress(path)


@pytest.mark.parametrize("suffix", ["png", "jpg", "bmp", "gif"])
def test_damaged_pictures_raise_only_our_own_errors(suffix, tmp_path, rng):
    Picture(waves(20, 20, 3)).write(path := tmp_path / f"a.{suffix}")
    whole, refused = path.read_bytes(), 0
    for end in rng.integers(1, len(whole), 30):
        path.write_bytes(whole[:end] + rng.bytes(9))
        try:
            Picture.read(path)
        except CovaryError:
            refused += 1
    assert refused > 20
