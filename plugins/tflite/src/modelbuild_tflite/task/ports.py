"""The ports that a task describes, and how it refuses those that do not suit it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from modelbuild import BuildError
from modelbuild_formats import Tensor, shape_text
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.flatbuffer import Model

#: Ops that change only the type, the layout or the resolution of their operand.
_CARRIERS = (
    "CAST", "DEQUANTIZE", "QUANTIZE", "RESHAPE", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "TRANSPOSE",
)  # fmt: skip


@dataclass(frozen=True)
class Port:
    """An input or an output of subgraph 0, which is the one that tasks run."""

    model: Model
    index: int
    spec: Tensor

    @property
    def tensor(self) -> Any:
        return self.model.subgraphs[0].tensors[self.index]

    @property
    def shape(self) -> tuple[int | None, ...]:
        """An unknown batch counts as 1."""
        shape = self.spec.shape or ()
        return (shape[0] or 1, *shape[1:]) if len(shape) > 1 else shape

    def maker(self) -> tuple[str, int]:
        """The op that computes its values, and which of that op's results they are."""
        index = self.index
        for op in reversed(self.model.subgraphs[0].operators):
            if index in op.outputs:
                if (name := flatbuffer.op_name(self.model, op)) not in _CARRIERS:
                    return name, op.outputs.index(index)
                index = op.inputs[0]
        return "", 0

    def require_type(self, types: Sequence[str]) -> None:
        if self.spec.dtype not in types:
            hint = f"set `quantization.io` to {' or '.join(types)}"
            raise refusal(
                f"takes {' or '.join(types)} ports, and `{self.spec.name}` is {self.spec.dtype}",
                hint if self.spec.scale else "cast it inside the model",
            )

    def wrong_shape(self, wanted: str) -> BuildError:
        is_unsized = self.spec.shape is None or None in self.shape
        return refusal(
            f"needs {wanted}, and `{self.spec.name}` is {shape_text(self.spec.shape)}",
            "give the inputs' sizes under `source.inputs`" if is_unsized else "reshape it inside the model",
        )


def main_ports(model: Model) -> tuple[list[Port], list[Port]]:
    """The inputs and the outputs of a model that has one signature, in the subgraph's order."""
    subgraph, (signature,) = model.subgraphs[0], flatbuffer.describe(model).signatures
    counts = len(signature.inputs), len(signature.outputs)
    if model.signatureDefs[0].subgraphIndex or counts != (len(subgraph.inputs), len(subgraph.outputs)):
        hint = "build from the model that this file came from"
        raise refusal("runs the model's first graph, whose ports are not the signature's", hint)
    return (
        [Port(model, *each) for each in zip(subgraph.inputs, signature.inputs, strict=True)],
        [Port(model, *each) for each in zip(subgraph.outputs, signature.outputs, strict=True)],
    )


def refusal(cause: str, hint: str, key: str = "options.task") -> BuildError:
    return BuildError(f"this `task` {cause}", hint=hint, code="task_unsupported", key=key)
