"""A tensor in a register is an eager tensor or a NumPy array; it is converted only where it has to be."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelbuild_mlrt import tf_internals


def to_array(tensor: Any) -> NDArray[Any]:
    """The tensor's elements, perhaps in its own memory: do not write to them."""
    if type(tensor) is np.ndarray:
        return tensor
    value = tf_internals.view(tensor)
    return np.asarray(value, dtype=object if isinstance(value, bytes) else None)


def as_tensors(values: Sequence[Any]) -> list[Any]:
    """For a loop, each of whose steps would otherwise copy an array again."""
    return [tf_internals.to_tensor(value) if type(value) is np.ndarray else value for value in values]


def is_true(tensor: Any) -> bool:
    """TensorFlow's rule: a scalar is true unless zero or empty, and any other tensor if it has elements."""
    array = to_array(tensor)
    return bool(array.size if array.ndim else array.item())
