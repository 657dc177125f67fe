"""Operators in terms of those that PyTorch's ONNX exporter gets right. Parameters have ATen's names.

A function may give fewer results than its operator. It then serves the models that use no others.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.nn import functional

F = TypeVar("F", bound=Callable[..., Any])

aten = torch.ops.aten
DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {}


class NotApplicable(Exception):
    """The operator stays as it is."""


def _decomposes(*operators: Any) -> Callable[[F], F]:
    def register(function: F) -> F:
        DECOMPOSITIONS.update(dict.fromkeys(operators, function))
        return function

    return register


def _only_if(holds: object) -> None:
    if not holds:
        raise NotApplicable


# What the exporter has, but gets wrong for some arguments.


@_decomposes(aten.conv3d.default)
def _conv3d(x: Tensor, weight: Tensor, bias: Tensor | None = None, *others: Any, **keys: Any) -> Tensor:
    """The exporter makes up a bias of the wrong shape."""
    _only_if(bias is None)
    return aten.conv3d(x, weight, weight.new_zeros(weight.shape[0]), *others, **keys)


@_decomposes(aten.scaled_dot_product_attention.default)
def _attention(
    query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None = None, *others: Any, **keys: Any
) -> Tensor:
    """The exporter takes only four dimensions."""
    operands = query, key, value
    _only_if(any(x.ndim != 4 for x in operands))
    rank = max(x.ndim for x in operands)
    batch = torch.broadcast_shapes(*(x.shape[:-3] for x in operands))

    def stacked(x: Tensor) -> Tensor:
        x = x[(None,) * (max(rank, 4) - x.ndim)]
        return x.expand(*batch, -1, -1, -1).flatten(0, -4) if rank > 4 else x

    mask = None if attn_mask is None else stacked(attn_mask)
    result = aten.scaled_dot_product_attention(*map(stacked, operands), mask, *others, **keys)
    return result.reshape(*batch, *result.shape[-min(rank, 3) :])


@_decomposes(aten.squeeze.dim, aten.squeeze.dims)
def _squeeze(x: Tensor, dim: int | Sequence[int]) -> Tensor:
    """PyTorch leaves a longer axis alone, where ONNX fails."""
    axes = {axis % max(x.ndim, 1) for axis in ([dim] if isinstance(dim, int) else dim)}
    kept = [
        size for axis, size in enumerate(x.shape) if not (axis in axes and statically_known_true(size == 1))
    ]
    _only_if(x.ndim - len(kept) < len(axes) or not isinstance(dim, int))
    return x.reshape(kept).clone()


def _divided_pool(
    axes: int,
    x: Tensor,
    kernel_size: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The exporter ignores `divisor_override`."""
    _only_if(divisor_override)
    pool = functional.avg_pool2d if axes == 2 else functional.avg_pool3d
    kernel, strides, pads = (
        [*each] * (axes // len(each)) for each in (kernel_size, stride or kernel_size, padding)
    )
    lengths = pool(x, kernel, strides, pads, ceil_mode).shape[-axes:]
    widths = [
        width for pad, step in zip(pads[::-1], strides[::-1], strict=True) for width in (pad, pad + step)
    ]
    means = pool(functional.pad(x, widths), kernel, strides)[(..., *map(slice, lengths))]
    return means * (math.prod(kernel) / (divisor_override or 1))


DECOMPOSITIONS[aten.avg_pool2d.default] = functools.partial(_divided_pool, 2)
DECOMPOSITIONS[aten.avg_pool3d.default] = functools.partial(_divided_pool, 3)


def _extreme(
    reduce: Callable[..., Tensor], x: Tensor, dim: Sequence[int] = (), keepdim: bool = False
) -> Tensor:
    """The exporter needs the axes."""
    _only_if(not dim)
    return reduce(x, list(range(x.ndim)), keepdim)


DECOMPOSITIONS[aten.amax.default] = functools.partial(_extreme, torch.amax)
DECOMPOSITIONS[aten.amin.default] = functools.partial(_extreme, torch.amin)


# Pooling and distances.


def _adaptive(reduce: Callable[..., Tensor], x: Tensor, output_size: Sequence[int]) -> Tensor:
    for axis, count in enumerate(output_size, -len(output_size)):
        _only_if(isinstance(count, int))
        length = x.shape[axis]
        bins = [
            (index * length // count, ((index + 1) * length + count - 1) // count) for index in range(count)
        ]
        if not statically_known_true(length == count):
            x = torch.cat([reduce(aten.slice(x, axis, *ends), axis, keepdim=True) for ends in bins], axis)
    return x.clone()


@_decomposes(
    aten.adaptive_max_pool1d.default, aten.adaptive_max_pool2d.default, aten.adaptive_max_pool3d.default
)
def _adaptive_max_pool(x: Tensor, output_size: Sequence[int]) -> tuple[Tensor]:
    return (_adaptive(torch.amax, x, output_size),)


@_decomposes(aten.adaptive_avg_pool2d.default, aten._adaptive_avg_pool2d.default)
def _adaptive_avg_pool2d(x: Tensor, output_size: Sequence[int]) -> Tensor:
    """For an image of unknown size, the exporter selects in six dimensions, which TFLite cannot."""
    _only_if(not all(isinstance(size, int) for size in x.shape[-2:]))
    _only_if(not all(statically_known_true(count == 1) for count in output_size))
    return _adaptive(torch.mean, x, output_size)


@_decomposes(aten.adaptive_avg_pool3d.default, aten._adaptive_avg_pool3d.default)
def _adaptive_avg_pool3d(x: Tensor, output_size: Sequence[int]) -> Tensor:
    return _adaptive(torch.mean, x, output_size)


@_decomposes(aten.cdist.default, aten._cdist_forward.default)
def _cdist(x1: Tensor, x2: Tensor, p: float = 2, compute_mode: int | None = None) -> Tensor:
    """As in PyTorch, many points take a product of matrices, which is less exact but needs less memory."""
    are_few = all(statically_known_true(x.shape[-2] <= 25) for x in (x1, x2))
    if p != 2 or compute_mode == 2 or (are_few and not compute_mode):
        return torch.linalg.vector_norm(x1.unsqueeze(-2) - x2.unsqueeze(-3), p, -1)
    squares = (x1 * x1).sum(-1).unsqueeze(-1) + (x2 * x2).sum(-1).unsqueeze(-2)
    return (squares - 2 * x1 @ x2.transpose(-1, -2)).clamp_min(0).sqrt()


# Ranks and searches.


@_decomposes(aten.sort.stable)
def _stable_sort(x: Tensor, *, stable: bool, dim: int = -1, descending: bool = False) -> tuple[Tensor, ...]:
    """ONNX's TopK is stable."""
    return tuple(x.topk(x.shape[dim], dim, descending))


@_decomposes(aten.argsort.stable)
def _stable_argsort(x: Tensor, **keys: Any) -> Tensor:
    return _stable_sort(x, **keys)[1]


@_decomposes(aten.kthvalue.default)
def _kthvalue(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, ...]:
    last = (each.select(dim, -1) for each in x.topk(k, dim, largest=False))
    return tuple(each.unsqueeze(dim) if keepdim else each for each in last)


@_decomposes(aten.median.dim)
def _median_along(x: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, ...]:
    return _kthvalue(x, (x.shape[dim] + 1) // 2, dim, keepdim)


@_decomposes(aten.median.default)
def _median(x: Tensor) -> Tensor:
    return _median_along(x.flatten(), 0)[0]


@_decomposes(aten.aminmax.default)
def _aminmax(x: Tensor, *, dim: int | None = None, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    axes = list(range(x.ndim)) if dim is None else [dim]
    return x.amin(axes, keepdim), x.amax(axes, keepdim)


@_decomposes(aten.searchsorted.Tensor)
def _searchsorted(
    ordered: Tensor,
    values: Tensor,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """It counts the smaller entries, so their order does not matter."""
    entries, sought = ordered.unsqueeze(-2) if ordered.ndim > 1 else ordered, values.unsqueeze(-1)
    is_after = entries > sought if right or side == "right" else entries >= sought
    return (~is_after).int().sum(-1).to(torch.int32 if out_int32 else torch.int64)


@_decomposes(aten.isin.Tensor_Tensor)
def _isin(elements: Tensor, tested: Tensor, *, assume_unique: bool = False, invert: bool = False) -> Tensor:
    found = (elements.unsqueeze(-1) == tested.reshape(-1)).any(-1)
    return ~found if invert else found


@_decomposes(aten._is_all_true.default)
def _is_all_true(x: Tensor) -> Tensor:
    """It feeds the assertions that transformers makes."""
    return x.all()


@_decomposes(aten.take.default)
def _take(x: Tensor, index: Tensor) -> Tensor:
    return x.reshape(-1).index_select(0, index.reshape(-1)).reshape(index.shape)


# Running results. Each round looks twice as far back.


def _rounds(x: Tensor, dim: int) -> list[int]:
    _only_if(x.ndim and isinstance(x.shape[dim], int))
    return [2**power for power in range((x.shape[dim] - 1).bit_length())]


def _delayed(x: Tensor, dim: int, start: Tensor) -> Tensor:
    return torch.cat([start, x.narrow(dim, 0, x.shape[dim] - start.shape[dim])], dim)


@_decomposes(aten.cumprod.default)
def _cumprod(x: Tensor, dim: int, *, dtype: torch.dtype | None = None) -> Tensor:
    x = x.to(dtype or (x.dtype if x.is_floating_point() else torch.int64)).clone()
    for distance in _rounds(x, dim):
        x = x * _delayed(x, dim, torch.ones_like(x.narrow(dim, 0, distance)))
    return x


def _running(beats: Callable[..., Tensor], x: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    rounds, x = _rounds(x, dim), x.clone()
    places = torch.ones_like(x, dtype=torch.int64).cumsum(dim) - 1
    for distance in rounds:
        earlier, where = (_delayed(each, dim, each.narrow(dim, 0, distance)) for each in (x, places))
        wins = beats(earlier, x)
        x, places = torch.where(wins, earlier, x), torch.where(wins, where, places)
    return x, places


DECOMPOSITIONS[aten.cummax.default] = functools.partial(_running, torch.gt)
DECOMPOSITIONS[aten.cummin.default] = functools.partial(_running, torch.lt)


# Elementwise.


@_decomposes(aten.copysign.Tensor)
def _copysign(x: Tensor, other: Tensor) -> Tensor:
    # Only its reciprocal shows the sign of a zero.
    return torch.where((other < 0) | (other.reciprocal() < 0), -x.abs(), x.abs())


@_decomposes(aten.fmax.default)
def _fmax(x: Tensor, other: Tensor) -> Tensor:
    return torch.where((x > other) | other.isnan(), x, other)


@_decomposes(aten.fmin.default)
def _fmin(x: Tensor, other: Tensor) -> Tensor:
    return torch.where((x < other) | other.isnan(), x, other)


@_decomposes(aten.hypot.default)
def _hypot(x: Tensor, other: Tensor) -> Tensor:
    return (x * x + other * other).sqrt()
