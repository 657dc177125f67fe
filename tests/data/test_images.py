import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from data.pipeline import write
from modelbuild_formats import Tensor

PIXELS = np.arange(4 * 6 * 3, dtype=np.uint8).reshape(4, 6, 3) * 3
GREY = PIXELS[..., 0]
SHAPE = (1, 4, 6, 3)


def save(path, pixels=PIXELS, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path


@pytest.mark.parametrize(
    ("name", "pixels", "options", "expected"),
    [
        ("a.png", PIXELS, {}, PIXELS),
        ("a.PNG", np.dstack([PIXELS, GREY]), {}, PIXELS),
        ("a.webp", PIXELS, {"lossless": True}, PIXELS),
        ("a.bmp", PIXELS, {}, PIXELS),
        ("misnamed.jpg", PIXELS, {"format": "PNG"}, PIXELS),
        ("grey.png", GREY, {}, np.dstack([GREY] * 3)),
        ("deep.png", GREY.astype(np.uint16) * 257, {}, np.dstack([GREY] * 3)),
        ("palette.png", Image.fromarray(PIXELS).quantize(), {"transparency": bytes([9] * 24)}, PIXELS),
    ],
)
def test_an_image_is_read_alike_however_it_was_saved(name, pixels, options, expected, read, tmp_path):
    np.testing.assert_array_equal(read(save(tmp_path / name, pixels, **options), SHAPE)["x"], [expected])


@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
def test_a_photo_is_turned_as_its_exif_says(mode, read, tmp_path):
    upright = np.zeros((64, 32, 3), np.uint8)
    upright[:32, :, 0] = 250
    exif = Image.Exif()
    exif[0x0112] = 6
    save(tmp_path / "a.jpg", Image.fromarray(np.rot90(upright)).convert(mode), exif=exif, quality=95)
    (image,) = read(tmp_path, (1, 8, 4, 3))["x"]
    np.testing.assert_allclose(image[[0, -1]], upright[[0, -1], :4], atol=6)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((None, 3, 4, 6), PIXELS.transpose(2, 0, 1)),
        ((4, 6, 3), PIXELS),
        ((None, None, None, 3), PIXELS),
        ((8, 4, None, 3), PIXELS),
        ((1, 4, 6, 4), np.dstack([PIXELS, np.full((4, 6), 255)])),
        ((1, 4, 6, 1), np.array(Image.fromarray(PIXELS).convert("L"))[..., None]),
        ((1, 4, 6), np.array(Image.fromarray(PIXELS).convert("L"))),
    ],
)
def test_the_layout_is_the_models(shape, expected, read, tmp_path):
    np.testing.assert_array_equal(read(save(tmp_path / "a.png"), shape)["x"], [expected])


def test_a_flat_input_takes_a_square_image(read, tmp_path):
    np.testing.assert_array_equal(
        read(save(tmp_path / "a.png", GREY[:, :4]), (1, 16))["x"], [GREY[:, :4].ravel()]
    )


def test_crop_keeps_the_middle_and_stretch_keeps_all(read, tmp_path):
    path = save(tmp_path / "a.png")
    np.testing.assert_array_equal(
        read(path, (1, 4, 4, 3), preprocessing={"resize": "crop"})["x"], [PIXELS[:, 1:5]]
    )
    assert read(path, (1, 4, 4, 3))["x"][0, 0, 0, 0] < PIXELS[0, 1, 0]


@pytest.mark.parametrize(("shape", "axes"), [(SHAPE, (0, 1, 2)), ((1, 3, 4, 6), (2, 0, 1))])
def test_mean_and_std_go_by_channel(shape, axes, read, tmp_path):
    keys = {"mean": (1, 2, 3), "std": (2,), "color": "bgr"}
    found = read(save(tmp_path / "a.png"), shape, preprocessing=keys)
    np.testing.assert_allclose(found["x"], [((PIXELS[..., ::-1] - [1, 2, 3]) / 2).transpose(axes)])
    assert found.notes == []


def test_pixels_that_nothing_scales_get_a_warning(read, tmp_path):
    (note,) = read(save(tmp_path / "a.png"), SHAPE).notes
    assert "0 to 255" in note


def test_an_input_of_bytes_takes_pixels_or_else_real_values(read, tmp_path):
    path, signed = save(tmp_path / "a.png"), [Tensor("x", "int8", SHAPE, 1 / 255, -128)]
    np.testing.assert_array_equal(
        read(path, SHAPE, dtype="uint8", preprocessing={"std": (255,)})["x"], [PIXELS]
    )
    np.testing.assert_array_equal(read(path, signed)["x"], [PIXELS.astype(int) - 128])
    np.testing.assert_allclose(read(path, signed, preprocessing={"std": (255,)})["x"], [PIXELS / 255], 1e-6)


def test_a_damaged_file_is_named(refusal, tmp_path):
    whole = save(tmp_path / "cat/a.jpg", np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8))
    for content in (whole.read_bytes()[:-500], b"", b"<html>"):
        write(tmp_path / "cat/b.jpg", content)
        assert "cat/b.jpg: it is damaged" in refusal(tmp_path, SHAPE)


def test_a_huge_image_is_refused_by_its_header(refusal, tmp_path):
    content = bytearray(save(tmp_path / "a.png").read_bytes())
    content[16:24] = struct.pack(">II", 50_000, 50_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    assert "50,000 by 50,000 pixels, over the limit" in refusal(write(tmp_path / "a.png", content), SHAPE)


def test_a_model_that_takes_no_image_is_named(refusal, tmp_path):
    path = save(tmp_path / "a.png")
    assert "`x` is float32 [?, 42]" in refusal(path, (1, 42))
    assert "takes `a`, `b`" in refusal(path, [Tensor(name, "float32", SHAPE) for name in "ab"])
    assert "has 2 channels" in refusal(path, SHAPE, preprocessing={"mean": (1, 2)})
