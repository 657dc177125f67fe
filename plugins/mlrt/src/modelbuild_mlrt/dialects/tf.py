"""TensorFlow's ops, one for one: `"tf.AddV2"(%a, %b) {T = f32, _node = "add"}`.

Attributes that start with an underscore are the compiler's own. A function attribute is either a
symbol, `@f`, which becomes bytecode, or `#tf_type.func<"f">`, which TensorFlow runs from the library.
"""

from __future__ import annotations

from collections.abc import Sequence, Set
from functools import cache
from typing import ClassVar

from xdsl.dialects.builtin import (
    ArrayAttr,
    BytesAttr,
    IntegerAttr,
    StringAttr,
    SymbolRefAttr,
    i64,
)
from xdsl.ir import (
    Attribute,
    Data,
    Dialect,
    Operation,
    OpTraits,
    ParametrizedAttribute,
    SSAValue,
    TypeAttribute,
)
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.traits import EffectInstance, MemoryEffect

from modelbuild_mlrt.dialects.inlining import Inlinable
from modelbuild_mlrt.tf_internals import op_def
from modelbuild_tf.toolkit import BRANCHES, CALLS, LOOPS, TABLES

#: The name of the graph node that an op came from.
NODE = "_node"
KEY = "__op_key"
COST = "_tfrt_cost"

GET_RESOURCE = "_TfrtGetResource"
SET_RESOURCE = "_TfrtSetResource"
#: These look a resource up by name, and so give the same handle every time.
HANDLES = {"VarHandleOp", *TABLES}


@irdl_attr_definition
class StringType(ParametrizedAttribute, TypeAttribute):
    name = "tf_type.string"


@irdl_attr_definition
class ResourceType(ParametrizedAttribute, TypeAttribute):
    name = "tf_type.resource"


@irdl_attr_definition
class VariantType(ParametrizedAttribute, TypeAttribute):
    name = "tf_type.variant"


@irdl_attr_definition
class OtherType(ParametrizedAttribute, TypeAttribute):
    """An element type that MLIR lacks, by TensorFlow's name: `!tf_type.dtype<"qint8">`."""

    name = "tf_type.dtype"
    dtype: StringAttr


@irdl_attr_definition
class ShapeAttr(Data[tuple[int, ...] | None]):
    """`#tf_type.shape<-1, 3>`, with -1 for an unknown size, or `#tf_type.shape<*>` for an unknown rank."""

    name = "tf_type.shape"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[int, ...] | None:
        with parser.in_angle_brackets():
            if parser.parse_optional_punctuation("*"):
                return None
            sizes = parser.parse_optional_undelimited_comma_separated_list(
                parser.parse_optional_integer, parser.parse_integer
            )
            return tuple(sizes or ())

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{'*' if self.data is None else ', '.join(map(str, self.data))}>")


@irdl_attr_definition
class LibraryFunction(ParametrizedAttribute):
    name = "tf_type.func"
    function: StringAttr


@irdl_attr_definition
class TensorProtoAttr(Data[bytes]):
    """A serialized TensorProto, in hexadecimal, for a value that `dense<...>` cannot hold exactly."""

    name = "tf_type.tensor_proto"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> bytes:
        with parser.in_angle_brackets():
            return bytes.fromhex(parser.parse_str_literal())

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f'<"{self.data.hex()}">')


class _EffectsOfOpDef(MemoryEffect):
    """Lets xDSL's own passes erase and merge the ops that are surely pure."""

    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance] | None:
        assert isinstance(op, TFOp)
        if op.kind == GET_RESOURCE or op.kind in HANDLES:
            return frozenset()
        definition = op_def(op.kind)
        if (
            definition is None
            or definition.is_stateful
            or any("func" in entry.type for entry in definition.attr)
        ):
            return None
        return frozenset()


class TFOp(Operation):
    """The base of one class for each op, which `op_class` makes on demand."""

    #: TensorFlow's name for the op.
    kind: ClassVar[str]
    traits = OpTraits(lambda: (_EffectsOfOpDef(),))


@cache
def op_class(kind: str) -> type[TFOp]:
    return type(f"{kind}Op", (TFOp,), {"name": f"tf.{kind}", "kind": kind})


def make(
    kind: str, operands: Sequence[SSAValue], result_types: Sequence[Attribute], /, **attributes: Attribute
) -> TFOp:
    return op_class(kind).create(operands=operands, result_types=result_types, attributes=attributes)


def get_resource(slot: int, result_type: Attribute) -> TFOp:
    return make(GET_RESOURCE, [], [result_type], indices=ArrayAttr([IntegerAttr(slot, i64)]))


def kind_of(owner: object) -> str:
    """TensorFlow's name for an op, or "" for any other operation or a block."""
    return owner.kind if isinstance(owner, TFOp) else ""


def is_constant(owner: object) -> bool:
    """Whether it only names a value that exists before any call, and so costs nothing to repeat."""
    return kind_of(owner) in ("Const", GET_RESOURCE)


def is_call(op: Operation) -> bool:
    return kind_of(op) in CALLS and isinstance(op.attributes["f"], SymbolRefAttr)


def has_kernel(op: Operation) -> bool:
    """Whether TensorFlow implements this op, and not the bytecode."""
    interpreted = {"", GET_RESOURCE, SET_RESOURCE, "BatchFunction", *BRANCHES, *LOOPS}
    return kind_of(op) not in interpreted and not is_call(op)


def node_name(op: Operation) -> str:
    name = op.attributes.get(NODE)
    return name.data if isinstance(name, StringAttr) else kind_of(op)


def graph_attributes(op: Operation) -> dict[str, Attribute]:
    """The attributes that TensorFlow knows."""
    return {name: value for name, value in sorted(op.attributes.items()) if not name.startswith("_")}


def string_attr(data: bytes) -> StringAttr | BytesAttr:
    return StringAttr(data.decode()) if data.isascii() else BytesAttr(data)


def bytes_of(attribute: Attribute) -> bytes:
    assert isinstance(attribute, StringAttr | BytesAttr)
    return attribute.data.encode() if isinstance(attribute, StringAttr) else attribute.data


DIALECTS = (
    Dialect("tf", [], [], [Inlinable()]),
    Dialect(
        "tf_type",
        [],
        [StringType, ResourceType, VariantType, OtherType, ShapeAttr, LibraryFunction, TensorProtoAttr],
    ),
)
