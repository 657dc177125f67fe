"""ONNX's tensors during translation.

A value may be stored with its axes in another order than ONNX's. A convolution leaves its result
channels-last, the ops after it work on that as it is, and Transpose only renames axes. So data moves
only where an op cannot take the order that it finds.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from modelbuild_onnx_source.ports import TYPES
from modelbuild_onnx_source.translation import sizes
from modelbuild_onnx_source.translation.refusals import Misfit, UnknownSize, Unsupported
from modelbuild_onnx_source.translation.sizes import Dim, Size

Order = tuple[int, ...]

INT32 = np.iinfo(np.int32)
_LARGEST_OWN_CONSTANT = 2**18


def channels_last(rank: int) -> Order:
    return (0, *range(2, rank), 1)


class Value:
    """A tensor, a constant, or a small array of dimensions of which only some are known."""

    def __init__(
        self, data: Any, order: Iterable[int] | None = None, shape: Iterable[Dim] | None = None
    ) -> None:
        if tf.is_symbolic_tensor(data) and data.shape.rank is None:
            raise UnknownSize("gives a tensor whose rank is known only when the model runs")
        if tf.is_symbolic_tensor(data) and data.shape.num_elements() == 0:
            data = np.zeros(data.shape.as_list(), data.dtype.as_numpy_dtype)
        plain = tuple(range(len(np.shape(data) if not tf.is_tensor(data) else data.shape)))
        order = plain if order is None else tuple(order)
        if not tf.is_symbolic_tensor(data):
            data, order, shape = np.asarray(data).transpose(_inverse(order)), plain, None
        #: A graph's tensor or an array. An array of objects holds dimensions.
        self.data = data
        self.type_name: str = "int64" if data.dtype.name == "object" else data.dtype.name
        #: For each axis of `data`, which of ONNX's axes it is.
        self.order = order
        #: In ONNX's order.
        self.shape = tuple(self._stored_dim(place) for place in _inverse(order))
        #: The value that this is only a reshaped form of.
        self.origin: Value | None = None
        #: The vectors that this one joins. Some may be known, though the whole is not.
        self.parts: Sequence[Value] = ()
        self._tensors: dict[tuple[tf.Graph, Order], tf.Tensor] = {}
        if shape is not None:
            self.learn(shape)

    def _stored_dim(self, place: int) -> Dim:
        known, data = self.data.shape[place], self.data
        return sizes.unknown(lambda: tf.shape(data)[place]) if known is None else int(known)

    def learn(self, shape: Iterable[Dim | None]) -> None:
        """Take what is known of the dimensions that TensorFlow could not work out."""
        self.shape = tuple(
            old if new is None or isinstance(old, int) else new
            for old, new in zip(self.shape, shape, strict=True)
        )
        if self.is_tensor:
            stored = (self.shape[axis] for axis in self.order)
            self.data.set_shape([dim if isinstance(dim, int) else None for dim in stored])

    @classmethod
    def of_dims(cls, dims: Any, type_name: str = "int64") -> Value:
        array = np.array(dims, object)
        value = cls(array.astype(type_name) if sizes.is_static(array.flat) else array)
        value.type_name = type_name
        return value

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_tensor(self) -> bool:
        return not isinstance(self.data, np.ndarray)

    @property
    def is_constant(self) -> bool:
        return not self.is_tensor and self.data.dtype != object

    @property
    def dtype(self) -> tf.DType:
        if self.type_name not in TYPES:
            raise Unsupported(f"is not supported on the type {self.type_name}")
        return tf.as_dtype(self.type_name)

    @property
    def number(self) -> Any:
        """The only element of a constant, else None."""
        return self.data.item() if self.is_constant and self.data.size == 1 else None

    def made_by(self, op: str) -> list[tf.Tensor]:
        """The inputs of the TensorFlow op that gives this value, if it is of that type."""
        return list(self.data.op.inputs) if self.is_tensor and self.data.op.type == op else []

    def axis(self, axis: int) -> int:
        """An axis that may count from the end."""
        if not -self.rank <= axis < self.rank:
            raise Misfit(f"has no axis {axis} in a tensor of {self.rank} dimensions")
        return axis % self.rank

    def place(self, axis: int) -> int:
        """Where an axis is in `stored`."""
        return self.order.index(self.axis(axis))

    def order_ending(self, *axes: int) -> Order:
        """The order nearest to this value's that has these axes last."""
        last = [self.axis(axis) for axis in axes]
        return (*(axis for axis in self.order if axis not in last), *last)

    def dims(self) -> list[Dim]:
        """The elements of a shape or of a list of indices, held to the range of int32."""
        if self.parts:
            return [dim for part in self.parts for dim in part.dims()]
        if not self.is_tensor:
            items = self.data.ravel().tolist()
            return [
                dim if isinstance(dim, Size) else int(min(max(dim, -INT32.max), INT32.max)) for dim in items
            ]
        (count,) = sizes.static([sizes.product(self.shape)], "the length of a list of sizes")

        def element(index: int) -> tf.Tensor:
            items = self.reshaped([count]).tensor()
            if items.dtype == tf.int64:
                items = tf.minimum(tf.maximum(items, -INT32.max), INT32.max)
            return tf.cast(items, tf.int32)[index]

        return [sizes.unknown(functools.partial(element, index), signed=True) for index in range(count)]

    @property
    def stored(self) -> tf.Tensor:
        return self.tensor(self.order)

    def tensor(self, order: Iterable[int] | None = None) -> tf.Tensor:
        """The tensor with its axes in this order; by default, in ONNX's."""
        order = tuple(range(self.rank) if order is None else order)
        if self.is_tensor and order == self.order:
            return self.data
        if tf.executing_eagerly():
            return self._arrange(order)
        key = (tf.compat.v1.get_default_graph(), order)
        if key not in self._tensors:
            self._tensors[key] = self._arrange(order)
        return self._tensors[key]

    def _arrange(self, order: Order) -> tf.Tensor:
        if self.is_constant:
            # A graph copies its own constants several times over, but not weights that it captures.
            is_captured = self.data.nbytes > _LARGEST_OWN_CONSTANT and _is_in_main_graph()
            with tf.init_scope() if is_captured else contextlib.nullcontext():
                return tf.constant(self.data.transpose(order), self.dtype)
        if not self.is_tensor:
            items = [
                tf.cast(sizes.scalar(dim), self.dtype)
                if isinstance(dim, Size)
                else tf.constant(dim, self.dtype)
                for dim in self.data.transpose(order).flat
            ]
            return _reshape(tf.stack(items), [self.shape[axis] for axis in order])
        if self._long_axes(order) == self._long_axes(self.order):
            return _reshape(self.data, [self.shape[axis] for axis in order])
        return tf.transpose(self.data, [self.order.index(axis) for axis in order])

    def _long_axes(self, order: Order) -> list[int]:
        return [axis for axis in order if self.shape[axis] != 1]

    def in_order(self, order: Order) -> Value:
        """The same value, stored in that order."""
        return Value(self.tensor(order), order, self.shape)

    def like(self, stored: tf.Tensor) -> Value:
        """A result with the same axes and dimensions."""
        return Value(stored, self.order, self.shape)

    def map(self, function: Callable[[tf.Tensor], tf.Tensor]) -> Value:
        return self.like(function(self.stored))

    def without(self, axes: Iterable[int], stored: tf.Tensor) -> Value:
        """A result that has lost some axes."""
        lost = {self.axis(axis) for axis in axes}
        kept = [axis for axis in range(self.rank) if axis not in lost]
        order = [kept.index(axis) for axis in self.order if axis in kept]
        return Value(stored, order, [self.shape[axis] for axis in kept])

    def cast(self, dtype: tf.DType) -> Value:
        if self.type_name == dtype.name:
            return self
        if self.is_constant:
            with np.errstate(all="ignore"):
                return Value(self.data.astype(dtype.as_numpy_dtype))
        if not self.is_tensor and dtype in (tf.int32, tf.int64):
            return Value.of_dims(self.data, dtype.name)
        return self.map(lambda x: tf.cast(x, dtype))

    def transposed(self, perm: Sequence[int]) -> Value:
        order = [list(perm).index(axis) for axis in self.order]
        return self._typed(Value(self.data, order, [self.shape[axis] for axis in perm]))

    def _typed(self, moved: Value) -> Value:
        moved.type_name = self.type_name
        return moved

    def with_rank(self, rank: int) -> Value:
        """As broadcasting sees it."""
        return self.reshaped([1] * (rank - self.rank) + list(self.shape))

    def reshaped(self, shape: Sequence[Dim]) -> Value:
        """Splitting an axis, or merging neighbours that are stored together, moves no data."""
        if tuple(shape) == self.shape:
            return self
        if not self.is_tensor and sizes.is_static(shape):
            return self._typed(Value(self.data.reshape(shape)))
        source = self.origin or self
        blocks = _blocks(source.shape, shape)
        blocks.sort(key=lambda block: source.order.index(block[0][0]) if block[0] else 0)
        old = [axis for axes, _ in blocks for axis in axes]
        new = _with_short_axes([axis for _, axes in blocks for axis in axes], len(shape))
        if old == source._long_axes(source.order):
            tensor = source.stored
        elif len(shape) > 3 and tuple(new) == channels_last(len(shape)):
            tensor = source.tensor(_with_short_axes(old, source.rank))
        else:  # The data must move anyway, and only an image has a better order than ONNX's.
            tensor, new = source.tensor(), list(range(len(shape)))
        result = Value(_reshape(tensor, [shape[axis] for axis in new]), new, shape)
        result.origin = source
        return result


def common_order(values: Sequence[Value]) -> Order:
    """The order that moves the least data when these values are combined."""
    rank = max(value.rank for value in values)
    tensors = [value for value in values if value.is_tensor and value.rank == rank]
    if not tensors:
        return tuple(range(rank))
    return max(tensors, key=lambda x: (rank - x.shape.count(1), x.order == channels_last(rank))).order


def elementwise(function: Callable[..., tf.Tensor], *values: Value) -> Value:
    """Apply a function that broadcasts its operands."""
    order = common_order(values)
    has_full_rank = any(value.is_tensor and value.rank == len(order) for value in values)

    def operand(value: Value) -> tf.Tensor:
        if value.is_constant and has_full_rank:
            # Converters fuse a bias or a scale into a convolution only if it is a plain vector.
            array = value.with_rank(len(order)).data.transpose(order)
            first = next((axis for axis, size in enumerate(array.shape) if size != 1), array.ndim)
            return tf.constant(array.reshape(array.shape[first:]), value.dtype)
        if value.rank == 0 or (value.rank < len(order) and list(order) == sorted(order)):
            return value.tensor()
        return value.with_rank(len(order)).tensor(order)

    shapes = [(1,) * (len(order) - value.rank) + value.shape for value in values]
    result = Value(function(*map(operand, values)), order)
    result.learn(_agreed(set(dims) - {1}) for dims in zip(*shapes, strict=True))
    return result


def _is_in_main_graph() -> bool:
    """A loop's body would take captured weights as operands, which no quantizer can see into."""
    outer = getattr(tf.compat.v1.get_default_graph(), "outer_graph", None)
    return outer is not None and not outer.building_function


def _agreed(dims: set[Dim]) -> Dim | None:
    return dims.pop() if len(dims) == 1 else None


def _inverse(order: Order) -> list[int]:
    return [order.index(axis) for axis in range(len(order))]


def _reshape(tensor: tf.Tensor, shape: Sequence[Dim]) -> tf.Tensor:
    if sum(isinstance(dim, Size) for dim in shape) == 1 and 0 not in shape:
        known = [dim if isinstance(dim, int) else None for dim in shape]
        shape = [-1 if dim is None else dim for dim in known]
        if tensor.shape.as_list() == known:
            return tensor
    return tensor if tensor.shape.as_list() == shape else tf.reshape(tensor, sizes.vector(shape))


def _blocks(old: Sequence[Dim], new: Sequence[Dim]) -> list[tuple[list[int], list[int]]]:
    """Pair up runs of old and new axes that hold the same elements, leaving out axes of size 1.

    [n, 8, 4, 4] to [n, 2, 4, 16] gives ([0], [0]), ([1], [1, 2]) and ([2, 3], [3]).
    """
    old_axes, new_axes = ([axis for axis, dim in enumerate(shape) if dim != 1] for shape in (old, new))
    blocks = []
    while old_axes or new_axes:
        ends = {sizes.product(new[axis] for axis in new_axes[:end]): end for end in range(1, len(new_axes))}
        old_end, new_end = len(old_axes), len(new_axes)
        for end in range(1, len(old_axes)):
            if (size := sizes.product(old[axis] for axis in old_axes[:end])) in ends:
                old_end, new_end = end, ends[size]
                break
        blocks.append((old_axes[:old_end], new_axes[:new_end]))
        old_axes, new_axes = old_axes[old_end:], new_axes[new_end:]
    return blocks


def _with_short_axes(long_axes: Sequence[int], rank: int) -> list[int]:
    """Put each axis of size 1 beside a neighbour, and leading ones first."""
    order = list(long_axes)
    first, last = min(order, default=rank), max(order, default=rank)
    for axis in range(last - 1, first, -1):
        if axis not in order:
            order.insert(order.index(axis + 1), axis)
    for axis in range(last + 1, rank):
        order.insert(order.index(axis - 1) + 1, axis)
    return [*range(first), *order]


def constant(numbers: Any, dtype: tf.DType) -> Value:
    array: NDArray[Any] = np.asarray(numbers, dtype.as_numpy_dtype)
    return Value(array)
