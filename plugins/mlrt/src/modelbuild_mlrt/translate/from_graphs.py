"""Graphs to a module of the `tf` dialect."""

from __future__ import annotations

import dataclasses
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import tensorflow
from numpy.typing import NDArray
from xdsl.dialects.builtin import ArrayAttr, ModuleOp, StringAttr, SymbolRefAttr, UnitAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, SSAValue

from modelbuild_mlrt.dialects import tf
from modelbuild_mlrt.functions import new_function, symbol
from modelbuild_mlrt.tf_internals import FunctionDef
from modelbuild_mlrt.translate.attributes import from_attr_value, tensor_type
from modelbuild_mlrt.weights import weight_bytes
from modelbuild_tf.toolkit import BRANCHES, CALLS, LOOPS, Graph, GraphWriter, Names, Node, Value

NO_INLINE = "tf._noinline"

_LARGEST_INLINE_CONSTANT_BYTES = 256
_INTERPRETED = {*BRANCHES, *CALLS, *LOOPS, "BatchFunction"}


@dataclass(frozen=True)
class Imported:
    module: ModuleOp
    #: The large constants, which stay out of the IR, by their slots in the resource array.
    weights: dict[int, NDArray[Any]]
    #: The functions that TensorFlow's kernels call, such as a dataset's, by name.
    library: dict[str, FunctionDef]


def import_graphs(entries: Mapping[str, Graph], aliases: Mapping[str, str]) -> Imported:
    """Each entry becomes a public function of that name, and each alias one that calls its entry."""
    importer = _Importer(Names([*entries, *aliases]))
    public = {name: importer.add_function(name, graph, visibility=None) for name, graph in entries.items()}
    importer.functions += [_forwarding(alias, public[name]) for alias, name in aliases.items()]
    library = {function.signature.name: function for function in importer.library.graph_def.library.function}
    return Imported(ModuleOp([*importer.functions]), importer.weights, library)


def _forwarding(name: str, callee: FuncOp) -> FuncOp:
    block = Block(arg_types=callee.function_type.inputs)
    block.add_op(
        call := tf.make("PartitionedCall", block.args, callee.function_type.outputs.data, f=symbol(callee))
    )
    return new_function(name, block, call.results, visibility=None)


class _Importer:
    def __init__(self, names: Names) -> None:
        self.functions: list[FuncOp] = []
        self.weights: dict[int, NDArray[Any]] = {}
        self.library = GraphWriter()
        self._names = names
        self._slots: dict[tuple[Any, ...], int] = {}

    def add_function(self, name: str, graph: Graph, visibility: str | None) -> FuncOp:
        block = Block(arg_types=[_type(node.output) for node in graph.arguments])
        values: dict[Value, SSAValue] = {
            node.output: argument for node, argument in zip(graph.arguments, block.args, strict=True)
        }
        for node in graph.nodes():
            if node.output not in values:
                block.add_op(op := self._operation(node, [values[value] for value in node.inputs]))
                values.update(zip(node.outputs, op.results, strict=True))
        function = new_function(name, block, [values[value] for value in graph.results], visibility)
        if "_noinline" in graph.attrs and graph.attrs["_noinline"].b:
            function.attributes[NO_INLINE] = UnitAttr()
        self.functions.append(function)
        return function

    def _operation(self, node: Node, operands: list[SSAValue]) -> Operation:
        if node.op == "Const" and _is_weight(node):
            return tf.get_resource(self._slot(node.array), _type(node.output))
        attrs = {name: value for name, value in node.attrs.items() if not name.startswith("_")}
        attributes = {name: from_attr_value(value) for name, value in attrs.items()} | self._functions_of(
            node
        )
        if node.op in tf.HANDLES and not attrs["shared_name"].s:
            # Signatures find the resource by this name.
            attributes["shared_name"] = StringAttr(node.name)
        attributes = {**dict(sorted(attributes.items())), tf.NODE: StringAttr(node.name)}
        return tf.make(node.op, operands, [_type(value) for value in node.outputs], **attributes)

    def _functions_of(self, node: Node) -> dict[str, Attribute]:
        if node.bodies and node.op not in _INTERPRETED:
            self.library.add([dataclasses.replace(node, inputs=[], after=[])])
            return {name: from_attr_value(self.library.graph_def.node[-1].attr[name]) for name in node.bodies}
        attributes: dict[str, Attribute] = {}
        for name, graphs in sorted(node.bodies.items()):
            symbols: list[SymbolRefAttr] = [
                symbol(self.add_function(self._names.claim(f"{node.name}/{name}"), graph, "private"))
                for graph in graphs
            ]
            attributes[name] = ArrayAttr(symbols) if name == "branches" else symbols[0]
        return attributes

    def _slot(self, array: NDArray[Any]) -> int:
        identity = (array.dtype, array.shape, hashlib.sha256(weight_bytes(array)).digest())
        slot = self._slots.setdefault(identity, len(self._slots))
        self.weights.setdefault(slot, array)
        return slot


def _is_weight(constant: Node) -> bool:
    dtype = constant.output.dtype
    is_plain = dtype.is_numeric and not dtype.is_quantized
    is_large: bool = constant.attrs["value"].ByteSize() > _LARGEST_INLINE_CONSTANT_BYTES
    return is_large and (is_plain or dtype in (tensorflow.string, tensorflow.bool))


def _type(value: Value) -> Attribute:
    return tensor_type(value.dtype, value.shape)
