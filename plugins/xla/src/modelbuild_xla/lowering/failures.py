"""What XLA cannot compile, said with the op, the node and the fix."""

from __future__ import annotations

import re
from collections.abc import Mapping

from modelbuild import BuildError, Context
from modelbuild_tf.toolkit import Graph, Node, through_identities

_NO_KERNEL = re.compile(r"(\w+) \(No registered '\w+' OpKernel for XLA_CPU_JIT")
_NODE = re.compile(r"\{\{node ([^}]+)\}\}|node `([^`]+)`")
_OTHER_BACKEND = "use `backend: mlrt`, which runs TensorFlow's own kernels"


def describe(node: Node) -> str:
    place = ", {}:{}".format(*node.location) if node.location else ""
    return f"{node.op} (node {node.name}{place})"


def check_growing_lists(graph: Graph, context: Context) -> None:
    """XLA gives a TensorArray its first size for good, and silently drops what is written past it."""
    nodes = list(graph.walk())
    writes = [node for node in nodes if node.op == "TensorListSetItem"]
    resizing = [node for node in writes if node.attrs["resize_if_index_out_of_bounds"].b]
    if not resizing:
        return
    for node in (node for node in nodes if node.op == "TensorListReserve"):
        size = through_identities(node.inputs[1]).node
        if size.op == "Const" and size.array == 0:
            raise BuildError(
                f"XLA cannot compile {describe(node)}: the TensorArray starts empty and grows",
                hint=f"give it its full `size`, or {_OTHER_BACKEND}",
                code="unsupported_op",
            )
    context.warn(
        f"{describe(resizing[0])} writes a TensorArray with `dynamic_size`, which cannot grow under XLA, so "
        f"a write past its `size` gives wrong results; give it its full size, or {_OTHER_BACKEND}"
    )


def compile_error(report: str, nodes: Mapping[str, str], signature: str, batch: int) -> BuildError:
    """`nodes` describes each by its name. Only a dynamic batch is compiled with `batch` other than 1."""
    report = report.removeprefix("Failed getting HLO text: '")
    named = (quoted or braced for braced, quoted in _NODE.findall(report))
    place = next((nodes[name] for name in named if name in nodes), f"`{signature}`")
    if _NO_KERNEL.search(report):
        types = " for these types" if "attributes didn't match" in report else ""
        return BuildError(
            f"XLA cannot compile {place}: it has no kernel{types}",
            hint=f"end the model before it with `source.outputs`, or {_OTHER_BACKEND}",
            code="unsupported_op",
        )
    if "must be a compile-time constant" in report:
        return BuildError(
            f"XLA cannot compile {place}: a shape or an axis depends on the values of the inputs",
            hint=f"bind that input with `value` under `source.inputs`, or {_OTHER_BACKEND}",
            code="not_constant",
        )
    cause = report.partition("\n")[0].removesuffix("'")
    if batch != 1:
        return BuildError(
            f"XLA cannot compile {place} for a batch of {batch}: {cause}",
            hint="remove `options.dynamic_batch`",
            code="static_batch",
        )
    hint = f"check the shapes under `source.inputs`, or {_OTHER_BACKEND}"
    return BuildError(f"XLA cannot compile {place}: {cause}", hint=hint, code="xla_failed")
