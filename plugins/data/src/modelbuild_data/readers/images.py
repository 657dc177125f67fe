"""Images, in the size and layout of the model's input."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from modelbuild_data.reader import Example, Reader, ReadRequest
from modelbuild_data.sample import bad_samples
from modelbuild_formats import Tensor, gist, shape_text

if TYPE_CHECKING:
    from PIL.Image import Image

MOST_PIXELS = 64_000_000
# Pillow knows others, some of which start outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF")
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


@dataclass(frozen=True)
class ImageReader(Reader):
    suffixes = (".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff")
    tools = ("pillow",)

    def read(self, path: Path, request: ReadRequest) -> Iterator[Example]:
        import numpy as np

        tensor = request.only_input()
        layout = image_layout(tensor)
        if layout is None:
            raise bad_samples(
                f"it is an image, but `{tensor.name}` is {tensor.dtype} {shape_text(tensor.shape)}",
                "images need a height, a width and 1, 3 or 4 channels: set the shape under `source.inputs`",
            )
        image = _resized(_decoded(path, layout), layout, request.preprocessing.resize)
        pixels = np.atleast_3d(np.asarray(image))
        if request.preprocessing.color == "bgr" and layout.channels > 1:
            pixels = pixels[..., [2, 1, 0, 3][: layout.channels]]
        arranged = {
            "hwc": pixels,
            "chw": pixels.transpose(2, 0, 1),
            "hw": pixels[..., 0],
            "flat": pixels.reshape(-1),
        }
        yield Example({tensor.name: arranged[layout.axes]})


@dataclass(frozen=True)
class Layout:
    axes: Literal["hwc", "chw", "hw", "flat"]
    height: int | None
    width: int | None
    channels: int


def image_layout(tensor: Tensor) -> Layout | None:
    """How an input holds an image, or None if it cannot."""
    if tensor.dtype in ("string", "bool"):
        return None
    match tensor.shape:
        case (_, height, width, 1 | 3 | 4 as channels) | (height, width, 3 | 4 as channels):
            return Layout("hwc", height, width, channels)
        case (int(height), width, 1):
            return Layout("hwc", height, width, 1)
        case (_, 1 | 3 | 4 as channels, height, width) | (3 as channels, height, width):
            return Layout("chw", height, width, channels)
        case (_, height, width, None):
            return Layout("hwc", height, width, 3)
        case (_, height, width) if width != 1:
            return Layout("hw", height, width, 1)
        case (_, int(size)):
            for channels in (1, 3):
                if (side := math.isqrt(size // channels)) ** 2 * channels == size:
                    return Layout("flat", side, side, channels)
    return None


def _decoded(path: Path, layout: Layout) -> Image:
    from PIL import Image, ImageOps, UnidentifiedImageError

    Image.MAX_IMAGE_PIXELS = None  # The limit below takes its place.
    try:
        with Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > MOST_PIXELS:
                raise bad_samples(
                    f"it has {image.width:,} by {image.height:,} pixels, over the limit of {MOST_PIXELS:,}",
                    "save a smaller copy",
                )
            if layout.height and layout.width:
                # A JPEG decodes several times faster at a fraction of its size.
                image.draft(None, (2 * max(layout.height, layout.width),) * 2)
            return _in_mode(ImageOps.exif_transpose(image), _MODES[layout.channels])
    except UnidentifiedImageError:
        raise bad_samples("it is damaged, or is not an image", "replace or remove it") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise bad_samples(f"it is damaged: {gist(error)}", "replace or remove it") from error


def _in_mode(image: Image, mode: str) -> Image:
    if image.mode in ("I", "F"):
        raise bad_samples("its pixels have 32 bits, and so no known range", "save it with 8 or 16 bits")
    if image.mode.startswith("I;16"):  # Pillow would clip these at 255.
        image = image.convert("I").point(lambda value: value / 257 + 0.5)
    return (image.convert("RGBA") if image.mode == "P" else image).convert(mode)


def _resized(image: Image, layout: Layout, how: str) -> Image:
    from PIL import Image, ImageOps

    # A side that the model leaves open keeps the image's proportions.
    width = layout.width or round(image.width * (layout.height or image.height) / image.height)
    height = layout.height or round(image.height * width / image.width)
    size, bilinear = (max(width, 1), max(height, 1)), Image.Resampling.BILINEAR
    return ImageOps.fit(image, size, bilinear) if how == "crop" else image.resize(size, bilinear)
