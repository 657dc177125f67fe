"""TFLite Micro and the GPU accelerator plan their memory once, so no shape may wait for run time.

This is for a `.tflite` or a label as the source. Any other has its batch pinned before conversion.

before: x [?, 8, 8] -> RESHAPE(x, PACK(STRIDED_SLICE(SHAPE(x)), 64)) [?, 64]
after:  x [1, 8, 8] -> RESHAPE(x, [1, 64])
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelbuild_formats import CannotRun, Repair, Signature, listed
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.flatbuffer import Model, schema
from modelbuild_tflite.flatbuffer.compaction import drop_unused_ops
from modelbuild_tflite.litert import LiteRtInterpreter

#: Ops with an operand whose values decide the shape of the result, and its places.
_SHAPED_BY = {
    **dict.fromkeys(("BROADCAST_TO", "EXPAND_DIMS", "MIRROR_PAD", "ONE_HOT", "PAD", "PADV2"), (1,)),
    **dict.fromkeys(("RESHAPE", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "SEGMENT_SUM"), (1,)),
    **dict.fromkeys(("SPARSE_TO_DENSE", "SPLIT_V", "TILE", "TOPK_V2"), (1,)),
    **dict.fromkeys(("FILL", "RANDOM_STANDARD_NORMAL", "RANDOM_UNIFORM", "TRANSPOSE_CONV"), (0,)),
    **dict.fromkeys(("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5", "SCATTER_ND", "SLICE"), (2,)),
    **dict.fromkeys(("UNIQUE", "WHERE"), (0,)),
    **{f"UNSORTED_SEGMENT_{kind}": (2,) for kind in ("MAX", "MIN", "PROD", "SUM")},
    "RANGE": (0, 1, 2),
    "STRIDED_SLICE": (1, 2, 3),
}
#: Their results can differ from call to call although their operands do not.
_VARYING = ("IF", "MULTINOMIAL", "RANDOM_STANDARD_NORMAL", "RANDOM_UNIFORM", "WHILE")


class StaticBatch(Repair[Model, str]):
    name = "static_batch"

    def find(self, model: Model) -> list[str]:
        inputs = (port for signature in flatbuffer.describe(model).signatures for port in signature.inputs)
        return [port.name for port in inputs if port.shape and port.shape[0] is None]

    def rewrite(self, model: Model, inputs: Sequence[str]) -> str:
        for subgraph in model.subgraphs:
            for tensor in subgraph.tensors:
                if -1 not in flatbuffer.indices(tensor.shapeSignature)[1:]:
                    tensor.shapeSignature = None
        for place, signature in enumerate(flatbuffer.describe(model).signatures):
            subgraph = model.subgraphs[model.signatureDefs[place].subgraphIndex]
            if (known := _computed_shapes(model, subgraph)) and (values := _run(model, place, signature)):
                _fold(model, subgraph, values, known)
        return f"pinned the batch of {listed(inputs)} to 1, because the runtime needs static shapes"


def _computed_shapes(model: Model, subgraph: Any) -> set[int]:
    """The tensors that depend on shapes alone. Empty if some shape depends on the data."""
    constants = {i for i, tensor in enumerate(subgraph.tensors) if flatbuffer.is_constant(model, tensor)}
    known: set[int] = set()
    for op in subgraph.operators:
        name = flatbuffer.op_name(model, op)
        is_known = [index < 0 or index in known or index in constants for index in op.inputs]
        deciding = (is_known[place] for place in _SHAPED_BY.get(name, ()) if place < len(is_known))
        if name in _VARYING or not all(deciding):
            return set()
        if name == "SHAPE" or (all(is_known) and known.intersection(op.inputs)):
            known.update(op.outputs)
    return known


def _run(model: Model, place: int, signature: Signature) -> dict[int, NDArray[Any]]:
    """Each op's results for inputs of zeros, by tensor index. Empty if the model cannot be run so."""
    if any(port.shape is None or None in port.shape for port in signature.inputs):
        return {}
    model = flatbuffer.clone(model)
    definition = model.signatureDefs[place]
    subgraph = model.subgraphs[definition.subgraphIndex]
    results = (index for op in subgraph.operators for index in op.outputs)
    subgraph.outputs = [i for i in results if flatbuffer.dtype_name(subgraph.tensors[i]) != "resource"]
    definition.outputs = [schema.TensorMapT(b"%d" % index, index) for index in subgraph.outputs]
    model.signatureDefs = [definition]
    try:
        inputs = {
            port.name: np.zeros(flatbuffer.indices(port.shape), port.dtype) for port in signature.inputs
        }
        outputs = LiteRtInterpreter(flatbuffer.to_bytes(model)).call(signature.name, inputs)
    except (CannotRun, RuntimeError, TypeError, ValueError):
        return {}
    return {int(index): values for index, values in outputs.items()}


def _fold(model: Model, subgraph: Any, values: Mapping[int, NDArray[Any]], known: set[int]) -> None:
    for index, result in values.items():
        subgraph.tensors[index].shape, subgraph.tensors[index].shapeSignature = list(result.shape), None
    # An output needs an op to fill it, and a constant cannot be empty.
    foldable = {index for index in known if index not in subgraph.outputs and values[index].size}
    for op in [op for op in subgraph.operators if op.outputs and foldable.issuperset(op.outputs)]:
        subgraph.operators.remove(op)
        for index in op.outputs:
            subgraph.tensors[index].buffer = flatbuffer.add_buffer(model, values[index])
    drop_unused_ops(subgraph)
