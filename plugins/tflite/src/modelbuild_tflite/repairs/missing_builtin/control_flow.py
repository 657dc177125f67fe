"""Branches, calls, the lists that loops fill, and what is left over from debugging."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from modelbuild_tf.toolkit import CALLS, Expansion, Graph, Node, Value, constant, inline_call, placeholder


def _case_as_ifs(node: Node) -> bool:
    node.forward(*_choose(node.name, node.inputs, node.graphs, node.after, first=0).outputs)
    return True


def _choose(name: str, inputs: list[Value], branches: list[Graph], after: list[Node], first: int) -> Node:
    """An If that takes the branch `first` or chooses among the later ones. The last is the default."""
    then, otherwise = branches[first], branches[-1].copy()
    if branches[first + 2 :]:
        arguments = [placeholder("operand", value.dtype, value.shape) for value in inputs]
        inner = _choose(name, [argument.output for argument in arguments], branches, [], first + 1)
        otherwise = Graph(arguments, inner.outputs, [inner])
    else:
        otherwise.arguments.insert(0, placeholder("index", tf.int32, []))
    then.arguments.insert(0, placeholder("index", tf.int32, []))
    place = constant(f"{name}/place", first, tf.int32).output
    test = Node.make(f"{name}/test", "Equal", [inputs[0], place], T=tf.int32)
    types = {"Tin": [value.dtype for value in inputs], "Tout": [value.dtype for value in then.results]}
    choice = Node.make(f"{name}/if", "If", [test.output, *inputs], after, Tcond=tf.bool, **types)
    choice.bodies = {"then_branch": [then], "else_branch": [otherwise]}
    return choice


def _inline(node: Node) -> bool:
    if "_noinline" not in node.graphs[0].attrs:
        return False
    inline_call(node)
    return True


def _gather(attrs: Any, items: tf.Tensor, indices: Any, element_shape: Any) -> tf.Tensor:
    dtype = attrs["element_dtype"].type
    stacked = tf.raw_ops.TensorListStack(input_handle=items, element_shape=element_shape, element_dtype=dtype)
    return tf.gather(stacked, indices)


EXPANSIONS: dict[str, Expansion] = {
    "Print": lambda attrs, x, *shown: x,
    "PrintV2": lambda attrs, text: None,
    "TensorListGather": _gather,
}
REWRITES: dict[str, Callable[[Node], bool]] = {
    **dict.fromkeys(("Case", "StatelessCase"), _case_as_ifs),
    **dict.fromkeys(CALLS, _inline),
}
