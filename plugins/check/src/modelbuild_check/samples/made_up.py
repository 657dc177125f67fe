"""Seeded random inputs that a model is likely to accept."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelbuild_check.samples.folder import Batch
from modelbuild_check.samples.tensors import numpy_type
from modelbuild_formats import Call, InputLandmarks, Landmarks, Signature, Tensor

# Calls take these in turn. Negative values expose a lost activation, positive ones suit a logarithm, and
# small integers suit indices. A call that the source rejects is left out of the comparison.
_FLOAT_RANGES = ((-1.0, 1.0), (0.0, 1.0), (-3.0, 3.0), (0.0, 1.0))
_INTEGER_RANGES = ((0, 1), (0, 9), (1, 3), (0, 1))
_UNKNOWN_SIZES = (32, 64, 32, 8)
#: For a waveform. Speech models reject one that is shorter than their window.
_SOUND_SIZES = (32, 2080, 32, 8)
# On scalars alone, anything that works along an axis would go untested.
_SHAPES_OF_UNKNOWN_RANK = ((), (8,), (2, 8), (1, 8, 8, 3))
_WORDS = np.array(b"the a of and to in is it cat dog red green one two 0 1 42 Hello".split())

#: State carries over this many calls, which is too few for rounding to build up.
_CALLS_BETWEEN_RESETS = 8
#: How many calls to make, by the most values that their inputs may have.
_CALLS = {20_000: 16, 100_000: 8, math.inf: 4}


def random_batches(
    signatures: Sequence[Signature],
    count: int | None = None,
    span: Sequence[float] = (),
    origin: str = "random",
    landmarks: Sequence[Landmarks] = (),
) -> Iterator[Batch]:
    """Signatures take turns, so that state which one writes is seen by the others."""
    generator = np.random.default_rng(0)
    by_signature = {each.signature: each for each in landmarks}
    for turn in range(count or _enough_calls(signatures)):
        for position, signature in enumerate(signatures):
            marks = by_signature.get(signature.name) or Landmarks(signature.name)
            shapes = _shapes(signature, turn) | (_examples(signature, marks) if turn % 4 == 1 else {})
            inputs = {
                tensor.name: draw(tensor, shapes[tensor.name], generator, marks.of(tensor.name), span, turn)
                for tensor in signature.inputs
            }
            reset = position == 0 and turn % _CALLS_BETWEEN_RESETS == 0
            yield Batch(Call(signature.name, inputs, reset), origin)


def _enough_calls(signatures: Sequence[Signature]) -> int:
    values = sum(math.prod(shape) for signature in signatures for shape in _shapes(signature, 0).values())
    return next(calls for most, calls in _CALLS.items() if values <= most)


def _shapes(signature: Signature, turn: int) -> dict[str, tuple[int, ...]]:
    rests = [(tensor.dtype, (tensor.shape or ())[1:]) for tensor in signature.inputs]
    is_sound = any("float" in dtype and rest in ((None,), (1, None)) for dtype, rest in rests)
    sizes = _SOUND_SIZES if is_sound and all(rest.count(None) < 2 for _, rest in rests) else _UNKNOWN_SIZES
    return {tensor.name: _shape(tensor, sizes[turn % len(sizes)], turn) for tensor in signature.inputs}


def _examples(signature: Signature, marks: Landmarks) -> dict[str, tuple[int, ...]]:
    """The sizes that the model was exported with, which may be the only ones here that it takes."""
    return {
        tensor.name: tuple(
            (size if axis else 1) if known is None else known
            for axis, (known, size) in enumerate(zip(tensor.shape or (), example, strict=True))
        )
        for tensor in signature.inputs
        if (example := marks.of(tensor.name).example)
    }


def _shape(tensor: Tensor, unknown: int, turn: int) -> tuple[int, ...]:
    if tensor.shape is None:  # A flag or a count is a scalar, whatever its placeholder says.
        is_float = numpy_type(tensor).kind == "f"
        return _SHAPES_OF_UNKNOWN_RANK[turn % len(_SHAPES_OF_UNKNOWN_RANK)] if is_float else ()
    return tuple((unknown if axis else 1) if size is None else size for axis, size in enumerate(tensor.shape))


def draw(
    tensor: Tensor,
    shape: tuple[int, ...],
    generator: np.random.Generator,
    marks: InputLandmarks,
    span: Sequence[float] = (),
    turn: int = 0,
) -> NDArray[Any]:
    """Values within the input's bounds, or else `span`, or else this turn's usual range."""
    dtype = numpy_type(tensor)
    values: Any
    if (indices := _distinct_indices(shape, marks.distinct, generator)) is not None:
        values = indices
    elif dtype.kind == "S":
        values = generator.choice(_WORDS, shape)
    elif dtype.kind == "b":
        values = generator.integers(0, 2, shape)
    elif dtype.kind in "iu":
        limits = np.iinfo(dtype)
        # Bytes are pixels or quantized values, of which all are valid.
        is_signal = tensor.scale is not None or dtype.itemsize == 1
        usual = (limits.min, limits.max) if is_signal else _INTEGER_RANGES[turn % len(_INTEGER_RANGES)]
        low, high = (min(max(int(end), limits.min), limits.max) for end in tensor.bounds or span or usual)
        values = generator.integers(low, high, shape, dtype, endpoint=True)
    else:
        least, greatest = tensor.bounds or span or _FLOAT_RANGES[turn % len(_FLOAT_RANGES)]
        values = generator.uniform(least, greatest, shape)
        if dtype.kind == "c":
            values = values + 1j * generator.uniform(least, greatest, shape)
    if marks.ascending:  # From 0 and with no gaps, which some runtimes demand of segments.
        values = np.unique(np.sort(values, axis=None), return_inverse=True)[1].reshape(shape)
    return np.asarray(values, dtype)


def _distinct_indices(
    shape: tuple[int, ...], extent: Sequence[int], generator: np.random.Generator
) -> NDArray[Any] | None:
    """Positions in an array of shape `extent`, none of them twice, if so many can be found."""
    count, rest = divmod(math.prod(shape), len(extent) or 1)
    if not extent or rest or count > math.prod(extent):
        return None
    places = generator.choice(math.prod(extent), count, replace=False)
    return np.stack(np.unravel_index(places, extent), axis=-1).reshape(shape)
