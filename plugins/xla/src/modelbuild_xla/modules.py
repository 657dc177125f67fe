"""Reading and editing MLIR modules and their `main` function."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelbuild import BuildError
from modelbuild_formats import listed
from modelbuild_xla.dtypes import BY_MLIR, BY_NUMPY, DType
from modelbuild_xla.jaxlib_api import Module, Operation, Type, Value, func, ir, new_context

Shape = tuple[int | None, ...]

#: On an argument: the position of the result that takes over its buffer.
ALIAS = "tf.aliasing_output"
#: What MLIR prints in place of a constant that it leaves out.
ELIDED = "dense_resource<__elided__>"
#: As many elements as XLA prints of a constant when it elides the large ones.
_SMALL_CONSTANT = 10


def parse(source: str | bytes, name: str = "the module", context: Any = None) -> Module:
    try:
        return ir.Module.parse(source, context or new_context())
    except ir.MLIRError as error:
        first = error.error_diagnostics[0]
        raise BuildError(
            f"{name}{_line_and_column(first.location)}: {first.message}",
            hint="fix the MLIR at that place, or export it again",
            code="mlir_syntax",
        ) from error


def to_text(module: Module, *, elide: bool) -> str:
    """With the locations that it has, since they hold the names of the arguments."""
    limit = _SMALL_CONSTANT if elide else None
    text: str = module.operation.get_asm(
        large_elements_limit=limit, enable_debug_info=True, use_local_scope=True
    )
    return text.replace(" loc(unknown)", "").rstrip() + "\n"


def with_locations(module: Module) -> str:
    """Text for TensorFlow to parse, whose errors then point where ours would. It is not verified."""
    text: str = module.operation.get_asm(enable_debug_info=True, print_generic_op_form=True)
    return text


@contextmanager
def editing(module: Module) -> Iterator[None]:
    """New ops, types and attributes belong to this module's context."""
    with module.context, ir.Location.unknown():
        yield


def main_of(module: Module) -> Operation:
    """The entry function."""
    functions = {
        op.name.value: op for op in module.body if isinstance(op, func.FuncOp) and not op.is_external
    }
    if "main" not in functions:
        found = listed(functions, form="@{}") or "no function"
        raise BuildError(
            f"the module has no `main` function; it defines {found}",
            hint="rename the entry function to @main",
            code="no_main",
        )
    return functions["main"]


def operations(parent: Operation) -> Iterator[Operation]:
    """Every op inside this one, each before those nested in it."""
    for region in parent.regions:
        for block in region.blocks:
            for op in list(block.operations):
                yield op.operation
                yield from operations(op)


def place_of(op: Operation, name: str) -> str:
    """`name`, with the op's line and column if it was parsed from text."""
    return name + _line_and_column(op.location)


def _line_and_column(location: Any) -> str:
    found = re.search(r'"-"(:\d+:\d+)', str(location))
    return found[1] if found else ""


def dense(array: NDArray[Any]) -> Any:
    element = ir.Type.parse(BY_NUMPY[array.dtype.name].mlir)
    # The buffer protocol has no code for bfloat16, so the bits go as integers.
    bits = array if array.dtype.isbuiltin == 1 else array.view(f"u{array.itemsize}")
    return ir.DenseElementsAttr.get(np.require(bits, requirements="C"), type=element, shape=list(array.shape))


def array_of(constant: Operation) -> NDArray[Any]:
    """The value of a `stablehlo.constant`. One that repeats a number takes no memory."""
    shape, dtype = constant.result.type.shape, np.dtype(dtype_of(constant.result.type).numpy)
    if dtype.kind in "biuf" and dtype.isbuiltin == 1 and 0 not in shape:
        return np.asarray(constant.attributes["value"]).view(dtype)
    # The bindings give the other types only as text: a string of bytes, or numbers, some as their bits.
    text = constant.get_asm(use_local_scope=True).partition("dense<")[2].partition(">")[0]
    part = np.empty(0, dtype).real.dtype
    if text.startswith('"'):
        values = np.frombuffer(bytes.fromhex(text[3:-1]), dtype)
    else:
        numbers = [
            np.array(int(word, 16), f"u{part.itemsize}").view(part) if "x" in word else float(word)
            for word in re.findall(r"[\w.+-]+", text)
        ]
        values = np.array(numbers, part).view(dtype)
    return np.broadcast_to(values, shape) if values.size == 1 and shape else values.reshape(shape)


def shape_of(tensor_type: Type) -> Shape | None:
    if not isinstance(tensor_type, ir.RankedTensorType):
        return None
    return tuple(None if size < 0 else size for size in tensor_type.shape)


def dtype_of(tensor_type: Type) -> DType:
    element = str(getattr(tensor_type, "element_type", tensor_type))
    if not isinstance(tensor_type, ir.ShapedType) or element not in BY_MLIR:
        raise BuildError(
            f"`main` takes or returns {tensor_type}, which is not a tensor of numbers",
            hint="cut the model where its values are numeric tensors",
            code="unsupported_dtype",
        )
    return BY_MLIR[element]


def tensor_type(shape: Shape, element: Type) -> Type:
    dynamic = ir.ShapedType.get_dynamic_size()
    return ir.RankedTensorType.get([dynamic if size is None else size for size in shape], element)


def is_static(shape: Shape | None) -> bool:
    return shape is not None and None not in shape


def fits(shape: Shape, declared: Shape | None) -> bool:
    """Whether `shape` says all that `declared` does."""
    if declared is None:
        return True
    return len(shape) == len(declared) and all(
        old in (None, new) for new, old in zip(shape, declared, strict=True)
    )


def update_type(function: Operation) -> None:
    """Make a function's type follow its arguments and what it returns."""
    returned = function.body.blocks[-1].operations[-1].operands
    new_type = ir.FunctionType.get(list(function.arguments.types), [value.type for value in returned])
    function.attributes["function_type"] = ir.TypeAttr.get(new_type)


def argument_attributes(function: Operation) -> list[dict[str, Any]]:
    return _dictionaries(function, "arg_attrs", len(function.type.inputs))


def result_attributes(function: Operation) -> list[dict[str, Any]]:
    return _dictionaries(function, "res_attrs", len(function.type.results))


def _dictionaries(function: Operation, key: str, count: int) -> list[dict[str, Any]]:
    if key not in function.attributes:
        return [{} for _ in range(count)]
    return [{named.name: named.attr for named in entry} for entry in function.attributes[key]]


def set_port_attributes(
    function: Operation, arguments: Sequence[Mapping[str, Any]], results: Sequence[Mapping[str, Any]]
) -> None:
    for key, entries in (("arg_attrs", arguments), ("res_attrs", results)):
        function.attributes[key] = ir.ArrayAttr.get([ir.DictAttr.get(dict(entry)) for entry in entries])


def aliases_of(function: Operation) -> dict[int, int]:
    """For each result that aliases an argument, that argument's position."""
    entries = enumerate(argument_attributes(function))
    return {entry[ALIAS].value: position for position, entry in entries if ALIAS in entry}


def set_aliases(function: Operation, aliases: Mapping[int, int]) -> None:
    arguments = argument_attributes(function)
    for entry in arguments:
        entry.pop(ALIAS, None)
    for result, argument in aliases.items():
        arguments[argument][ALIAS] = ir.IntegerAttr.get(ir.IntegerType.get_signless(64), result)
    set_port_attributes(function, arguments, result_attributes(function))


def replace(op: Operation, values: Iterable[Value]) -> None:
    """Erase an op, and give the users of its results these values."""
    for result, value in zip(op.results, values, strict=True):
        result.replace_all_uses_with(value)
    op.erase()
