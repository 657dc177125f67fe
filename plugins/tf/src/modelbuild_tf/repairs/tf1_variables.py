"""TensorFlow 1's reference variables become resource variables, which converters understand.

Before: AssignAdd(VariableV2, x) -> user
After:  AssignAddVariableOp(VarHandleOp, x), then ReadVariableOp -> user
"""

from __future__ import annotations

from collections.abc import Sequence

import tensorflow as tf

from modelbuild import BuildError
from modelbuild_formats import Repair, counted, listed
from modelbuild_tf.graph import Node, Value
from modelbuild_tf.graph.nodes import op_def
from modelbuild_tf.graph.ops import REFERENCE_VARIABLES
from modelbuild_tf.program import Program

_CARRIERS = {"RefIdentity": "Identity", "RefSwitch": "Switch", "RefEnter": "Enter"}
_ASSIGNMENTS = {"Assign", "AssignAdd", "AssignSub"}
_SCATTERS = {f"Scatter{kind}" for kind in ("Update", "Add", "Sub", "Mul", "Div", "Min", "Max")}


class Tf1Variables(Repair[Program, Node]):
    name = "tf1_variables"
    required_because = "the model has TensorFlow 1 reference variables"

    def find(self, program: Program) -> list[Node]:
        return [node for node in program.nodes() if node.op in REFERENCE_VARIABLES]

    def problem(self, variables: Sequence[Node]) -> str:
        return f"{self.required_because}: {listed((node.name for node in variables), 3)}"

    def rewrite(self, program: Program, variables: Sequence[Node]) -> str:
        # Each node whose outputs are now handles, with the type of the variable's value.
        handles = {variable: variable.output.dtype for variable in variables}
        for variable, dtype in handles.items():
            shared_name = variable.attrs["shared_name"].s or variable.name
            shape = variable.attrs["shape"].shape
            variable.become("VarHandleOp", [], dtype=dtype, shape=shape, shared_name=shared_name)
        for graph in program.graphs:
            for node in graph.nodes():
                _rewrite(node, handles)
            graph.results = [_read(value, handles, []) for value in graph.results]
        return f"replaced {counted(len(variables), 'reference variable')} of TensorFlow 1"


def _rewrite(node: Node, handles: dict[Node, tf.DType]) -> None:
    if not (node.inputs and node.inputs[0].node in handles and op_def(node.op).input_arg[0].is_ref):
        node.inputs = [_read(value, handles, node.after) for value in node.inputs]
        return
    reference = node.inputs[0]
    values = [_read(value, handles, node.after) for value in node.inputs[1:]]
    dtype = handles[reference.node]
    if node.op == "IsVariableInitialized":
        node.become("VarIsInitializedOp", [reference])
        return
    if node.op in _CARRIERS:
        node.op, node.inputs = _CARRIERS[node.op], [reference, *values]
        node.set(T=tf.resource, _output_shapes=[])
    elif node.op in _ASSIGNMENTS | _SCATTERS:
        op = f"{node.op}VariableOp" if node.op in _ASSIGNMENTS else f"Resource{node.op}"
        write = Node.make(f"{node.name}/write", op, [reference, *values], node.after, dtype=dtype)
        if node.op in _SCATTERS:
            write.set(Tindices=values[0].dtype)
        node.forward(reference)
        node.after = [write]
    else:
        raise BuildError(
            f"node `{node.name}` changes a variable with {node.op}, which has no place in an inference graph",
            hint="choose `source.signatures` or `source.outputs` that do not train the model",
            code="unsupported_op",
        )
    handles[node] = dtype


def _read(value: Value, handles: dict[Node, tf.DType], after: list[Node]) -> Value:
    if value.node not in handles:
        return value
    return Node.make(
        f"{value.node.name}/value", "ReadVariableOp", [value], after, dtype=handles[value.node]
    ).output
