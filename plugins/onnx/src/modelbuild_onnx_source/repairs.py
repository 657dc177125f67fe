"""Repairs that decide how a model is translated."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import onnx_ir as ir

from modelbuild_formats import Repair, listed
from modelbuild_onnx_source import files, folder, ports
from modelbuild_onnx_source.translation.table import Loops
from modelbuild_onnx_source.translation.translator import Translation
from modelbuild_tf import STATIC_BATCH


class StaticBatch(Repair[Translation, tuple[ir.Value, int]]):
    """For the need `static_batch`. Pinning it before translation makes constants of the shape arithmetic.

    Before: x [batch, 12, 4], h0 [2, batch, 8]
    After:  x [1, 12, 4], h0 [2, 1, 8]
    """

    name = STATIC_BATCH

    def find(self, translation: Translation) -> list[tuple[ir.Value, int]]:
        """An input's batch is the dimension that is named as one, or else its first."""
        unknown = {
            port: {
                axis: str(port.shape[axis])
                for axis, size in enumerate(ports.dimensions(port) or ())
                if size is None
            }
            for port in ports.inputs_of(translation.model)
        }
        names = {name for dims in unknown.values() for name in dims.values() if re.search("(?i)batch", name)}
        names = names or {
            dims[0] for dims in unknown.values() if 0 in dims and dims[0] not in ("None", "-1", "?")
        }
        places = []
        for port, dims in unknown.items():
            axes = [axis for axis, name in dims.items() if name in names] or dims.keys() & {0}
            places += [(port, min(axes))] if axes else []
        return places

    def rewrite(self, translation: Translation, places: Sequence[tuple[ir.Value, int]]) -> str:
        for port, axis in places:
            port.shape = ir.Shape([1 if each == axis else dim for each, dim in enumerate(port.shape)])
        names = listed(port.name for port, _ in places)
        return f"pinned the batch of {names} to 1, because this target needs static shapes"


@dataclass(frozen=True)
class _InFloat32(Repair[Translation, str]):
    types: tuple[str, ...]

    def find(self, translation: Translation) -> list[str]:
        return sorted(set(self.types).intersection(folder.computed_types(translation.model)))

    def rewrite(self, translation: Translation, types: Sequence[str]) -> str:
        translation.substitutes |= dict.fromkeys(types, "float32")
        return f"computes in float32 what the source computes in {' and '.join(types)}"


@dataclass(frozen=True)
class MixedFloat16(_InFloat32):
    """CPUs have few 16-bit kernels, and onnxruntime computes in float32 too. Ports keep their types.

    Before: x float16 -> Conv(float16)
    After:  x float16 -> Cast -> Conv(float32) -> Cast
    """

    name = "mixed_float16"
    types: tuple[str, ...] = ("bfloat16", "float16")


@dataclass(frozen=True)
class NarrowedFloat64(_InFloat32):
    """For the need `float32`. Ports keep their types.

    Before: Cast(x, double) -> Pow(double)
    After:  x -> Pow(float32)
    """

    name = "narrowed_float64"
    types: tuple[str, ...] = ("float64",)


class UnrolledRnn(Repair[Translation, str]):
    """For the need `no_loops`.

    Before: LSTM over [3, 1, 4]
    After:  three cells, one after another
    """

    name = "unrolled_rnn"

    def find(self, translation: Translation) -> list[str]:
        ops = (node.op_type for node in files.nodes(translation.model))
        return [op for op in ops if op in ("GRU", "LSTM", "Loop", "RNN", "Scan")]

    def rewrite(self, translation: Translation, ops: Sequence[str]) -> str:
        translation.loops = Loops(unroll=True, static_lists=translation.loops.static_lists)
        return f"unrolled each {listed(ops, form='{}')} whose length is known"
