"""Audio clips, as waveforms of the model's rate and length."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from modelbuild_data.reader import Example, Reader, ReadRequest
from modelbuild_data.sample import bad_samples
from modelbuild_formats import Tensor, shape_text

if TYPE_CHECKING:
    from numpy.typing import NDArray

#: Of one clip, over all its channels: about 12 minutes of a CD.
MOST_VALUES = 64_000_000
_RATE_HINT = "set `preprocessing.sample_rate` to the model's rate; clips are then resampled, and cut to fit"


@dataclass(frozen=True)
class AudioReader(Reader):
    suffixes = (".wav", ".flac")
    tools = ("soundfile", "scipy")

    def read(self, path: Path, request: ReadRequest) -> Iterator[Example]:
        import numpy as np

        tensor = request.only_input()
        if (shape := _waveform_shape(tensor)) is None:
            raise bad_samples(
                f"`{tensor.name}` is {tensor.dtype} {shape_text(tensor.shape)}, which is not a waveform",
                "make spectrograms and the like in a function: `{python: data.py:samples, files: [clips]}`",
            )
        length = None if -1 in shape else math.prod(shape)
        wave = _mono(path, length, request)
        if length:
            if len(wave) <= length // 2:
                request.warnings.append("fills at most half of the input, and was padded with silence")
            wave = np.pad(wave[:length], (0, max(length - len(wave), 0)))
        if tensor.dtype == "int16" and tensor.scale is None:
            wave = np.rint(wave * 32768).clip(-32768, 32767).astype(np.int16)
        yield Example({tensor.name: wave.reshape(shape)})


def _waveform_shape(tensor: Tensor) -> tuple[int, ...] | None:
    """One clip's shape, with -1 for any length. Only its axis of time may be longer than 1."""
    if not tensor.shape or (tensor.scale is None and tensor.dtype not in ("int16", "float32", "float64")):
        return None
    lacks_batch = len(tensor.shape) == 1 or tensor.shape[1:] == (1,)
    shape = tuple(size or -1 for size in (tensor.shape if lacks_batch else tensor.shape[1:]))
    return shape if len(shape) - shape.count(1) == 1 else None


def _mono(path: Path, length: int | None, request: ReadRequest) -> NDArray[Any]:
    """At the model's rate. Of a long clip, little more than `length` is decoded."""
    import soundfile

    try:
        with path.open("rb") as file, soundfile.SoundFile(file) as clip:
            rate = request.preprocessing.sample_rate or clip.samplerate
            needed = math.ceil(length * clip.samplerate / rate) if length else clip.frames
            _check_fit(clip, needed, request)
            # The resampling filter looks a little past the last value that it gives.
            wave: NDArray[Any] = clip.read(needed + 256, "float32", always_2d=True).mean(axis=1)
    except soundfile.LibsndfileError as error:
        raise bad_samples(f"it is damaged: {error.error_string}", "replace or remove it") from error
    if not len(wave):
        raise bad_samples("it holds no sound", "replace or remove it")
    if rate != clip.samplerate:
        from scipy.signal import resample_poly

        wave = resample_poly(wave, rate, clip.samplerate)
    return wave


def _check_fit(clip: Any, needed: int, request: ReadRequest) -> None:
    if min(needed, clip.frames) * clip.channels > MOST_VALUES:
        raise bad_samples(f"it has over {MOST_VALUES:,} values", "cut it into shorter clips")
    if request.preprocessing.sample_rate is None:
        request.require_same("the sample rate", f"{clip.samplerate:,} Hz", hint=_RATE_HINT)
        # Too long, or recorded at too high a rate: the model's file does not say which.
        if clip.frames > needed:
            found = f"it has {clip.frames:,} samples at {clip.samplerate:,} Hz"
            raise bad_samples(f"{found}, and the model takes {needed:,}", _RATE_HINT)
    elif clip.frames > needed:
        request.warnings.append("is longer than the input, and only its start is used")
