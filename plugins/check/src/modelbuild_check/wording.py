"""How calls and channels read in messages."""

from __future__ import annotations

from collections.abc import Iterable

from modelbuild_formats import Call, listed, shape_text


def inputs_text(call: Call) -> str:
    return (
        ", ".join(f"`{name}` {shape_text(array.shape)}" for name, array in call.tensors.items())
        or "no inputs"
    )


def channels_text(indices: Iterable[object], width: int) -> str:
    chosen = list(indices)
    if len(chosen) == width:
        return "its only channel" if width == 1 else f"all {width} channels"
    return f"channel{'' if len(chosen) == 1 else 's'} {listed(chosen, form='{}')} of {width}"
