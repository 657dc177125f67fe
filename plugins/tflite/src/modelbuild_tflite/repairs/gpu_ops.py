"""An op that the GPU accelerator lacks, or computes wrongly, is written with ops that it has.

before: LOG_SOFTMAX(x)
after:  y - LOG(SUM(EXP(y))), where y = x - REDUCE_MAX(x)
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from modelbuild_formats import Repair, listed
from modelbuild_tflite.flatbuffer import Model, schema
from modelbuild_tflite.flatbuffer.replacement import Replacement, static_ops


class GpuOps(Repair[Model, Replacement]):
    name = "gpu_ops"

    def find(self, model: Model) -> list[Replacement]:
        return [new for new in static_ops(model) if new.op_name in _RULES and _RULES[new.op_name][0](new)]

    def rewrite(self, model: Model, places: Sequence[Replacement]) -> str:
        for new in places:
            _RULES[new.op_name][1](new)
            new.finish()
        return f"wrote {listed((new.op_name for new in places), form='{}')} in forms that the GPU runs"


def _is_float(new: Replacement) -> bool:
    return new.dtype(new.old.inputs[0]) == "float32"


def _over_channels(new: Replacement, name: str, x: int) -> int:
    *others, _ = new.shape(x)
    return new.add(name, [x, new.constant([len(others)])], schema.ReducerOptionsT(True), shape=[*others, 1])


def _at_least(new: Replacement, x: int, least: float) -> int:
    return new.add("MAXIMUM", [x, new.constant(np.array(least, np.float32))])


def _log_softmax(new: Replacement) -> None:
    (x,) = new.old.inputs
    shifted = new.add("SUB", [x, _over_channels(new, "REDUCE_MAX", x)], schema.SubOptionsT())
    total = _over_channels(new, "SUM", new.add("EXP", [shifted]))
    new.add("SUB", [shifted, new.add("LOG", [total])], schema.SubOptionsT())


def _l2_normalization(new: Replacement) -> None:
    # Squares overflow half precision from 256, so they are taken of x / max(|x|). The two floors
    # multiply to the builtin's own.
    (x,) = new.old.inputs
    largest = _at_least(new, _over_channels(new, "REDUCE_MAX", new.add("ABS", [x])), 1e-4)
    scaled = new.add("DIV", [x, largest], schema.DivOptionsT())
    norm = new.add("SQRT", [_over_channels(new, "SUM", new.add("SQUARE", [scaled]))])
    new.add("DIV", [scaled, _at_least(new, norm, 1e-2)], schema.DivOptionsT())


def _add_n(new: Replacement) -> None:
    total, *others = new.old.inputs
    for other in others:
        total = new.add("ADD", [total, other], schema.AddOptionsT())


def _arg_min(new: Replacement) -> None:
    x, axis = new.old.inputs
    options = schema.ArgMaxOptionsT(new.old.builtinOptions.outputType)
    new.add("ARG_MAX", [new.add("NEG", [x]), axis], options, like=new.old.outputs[0])


def _broadcast_to(new: Replacement) -> None:
    x, shape = new.old.inputs[0], new.shape(new.old.outputs[0])
    aligned = [1] * (len(shape) - len(new.shape(x))) + new.shape(x)
    multiples = [size // max(old, 1) for size, old in zip(shape, aligned, strict=True)]
    new.add("TILE", [new.reshaped(x, aligned), new.constant(multiples)], shape=shape)


def _has_shaped_indices(new: Replacement) -> bool:
    options = new.old.builtinOptions
    return len(new.shape(new.old.inputs[1])) != 1 and bool(options) and not options.batchDims


def _gather(new: Replacement) -> None:
    table, ids = new.old.inputs
    count, shape = math.prod(new.shape(ids)), new.shape(table)
    shape[new.old.builtinOptions.axis] = count
    version = new.model.operatorCodes[new.old.opcodeIndex].version
    operands = [table, new.reshaped(ids, [count])]
    new.add("GATHER", operands, new.old.builtinOptions, like=new.old.outputs[0], shape=shape, version=version)


def _has_ragged_groups(new: Replacement) -> bool:
    """The GPU holds channels in fours. It accepts groups of other sizes, and then gives wrong results."""
    x, kernel, *bias = new.old.inputs
    filters, _, _, depth = new.shape(kernel)
    groups = new.shape(x)[-1] // depth
    is_stored = all(new.values(each) is not None and new.dtype(each) == "float32" for each in (kernel, *bias))
    return groups > 1 and is_stored and bool(depth % 4 or filters // groups % 4)


def _grouped_convolution(new: Replacement) -> None:
    x, *weights = new.old.inputs
    *size, channels = new.shape(x)
    *result_size, filters = new.shape(new.old.outputs[0])
    depth = new.shape(weights[0])[-1]
    groups, parts = channels // depth, []
    for group in range(groups):
        bounds = [new.constant([0, 0, 0, group * depth]), new.constant([*size, depth])]
        operands = [new.add("SLICE", [x, *bounds], shape=[*size, depth])]
        operands += [new.constant(np.split(np.asarray(new.values(each)), groups)[group]) for each in weights]
        shape = [*result_size, filters // groups]
        parts.append(new.add("CONV_2D", operands, new.old.builtinOptions, shape=shape))
    new.add("CONCATENATION", parts, schema.ConcatenationOptionsT(3), like=new.old.outputs[0])


#: By op: whether one needs rewriting, and how.
_RULES: dict[str, tuple[Callable[[Replacement], bool], Callable[[Replacement], None]]] = {
    "ADD_N": (lambda new: _is_float(new) and len(new.old.inputs) > 2, _add_n),
    "ARG_MIN": (_is_float, _arg_min),
    "BROADCAST_TO": (_is_float, _broadcast_to),
    "CONV_2D": (_has_ragged_groups, _grouped_convolution),
    "GATHER": (_has_shaped_indices, _gather),
    "L2_NORMALIZATION": (_is_float, _l2_normalization),
    "LOG_SOFTMAX": (_is_float, _log_softmax),
}
