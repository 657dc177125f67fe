"""From TensorFlow's MLIR dialects to StableHLO, by the passes of TensorFlow's own bridge."""

from __future__ import annotations

import re
from collections.abc import Sequence

from modelbuild import BuildError, UsageError
from modelbuild_formats import listed, shape_text
from modelbuild_tf.toolkit import generic_form
from modelbuild_xla import jaxlib_api, modules
from modelbuild_xla.dtypes import BY_ENUM
from modelbuild_xla.jaxlib_api import Module, Operation, Type, Value, ir, stablehlo
from modelbuild_xla.sharding import check_shardings
from modelbuild_xla.translate.arguments import Argument
from modelbuild_xla.translate.defaults import state_defaults

_PREPARATION = (
    "tf-shape-inference",
    # Control flow becomes regions, through which shapes and constants travel.
    "tf-functional-control-flow-to-regions",
    "inline",
    "func.func(tf-drop-while-shape-invariant,tf-replicate-tensor-list-init-ops,canonicalize)",
    "sccp",
    "tf-guarantee-all-funcs-one-use",
    "tf-shape-inference",
    "sccp",
    # Lists, stacks and variables become plain tensors.
    "tf-tensor-list-ops-decomposition",
    "tf-stack-ops-decomposition",
    "tf-tensor-array-ops-decomposition",
    "func.func(tf-device-decompose-resource-ops)",
    "tf-resource-op-lifting-for-main-function",
    "tf-promote-resources-to-args",
    "symbol-dce",
    "func.func(mhlo-sink-constants-to-control-flow)",
    "tf-shape-inference",
)
# Ops become HLO's, by a pattern or else by their tf2xla kernel.
_LEGALIZATION = (
    "stablehlo-legalize-to-hlo",
    "func.func(tf-lower-quantized,convert-tf-quant-types)",
    "xla-legalize-tf{device-type=XLA_CPU_JIT legalize-chlo=true use-tf2xla-fallback=true}",
    "func.func(canonicalize)",
    "tf-shape-inference",
    "func.func(canonicalize)",
    "xla-legalize-tf-communication",
    "hlo-legalize-to-stablehlo",
)
_CHECK_SHAPES = "check that the shapes in -tf-input-shapes suit this op"
_HLO_DIALECTS = ("func", "stablehlo", "mhlo")
# In a location, a file is followed by its line, and an op's type ends in a colon.
_QUOTED = re.compile(r'"([^"]*)"(:?)')
_RESOURCE = re.compile(r"!tf_type\.resource(?:<(.*)>)?")


def legalize(text: str, arguments: Sequence[Argument], source: str) -> Module:
    """A module of StableHLO with static arguments and no locations."""
    module = modules.parse(generic_form(text, name=source), source)
    check_shardings(module)
    state_defaults(module)
    if "tf.versions" not in module.operation.attributes:
        # Without a version, shape inference silently does nothing.
        versions = ir.Attribute.parse("{producer = 1000 : i32}", module.context)
        module.operation.attributes["tf.versions"] = versions
    if any(op.name == "tf_executor.graph" for op in modules.operations(module.operation)):
        # First, because a graph's ops insist on the very types that its arguments were declared with.
        module = _run_passes(module, ["tf-standard-pipeline"], source)
    with modules.editing(module):
        _set_argument_types(modules.main_of(module), arguments)
    module = _run_passes(module, _PREPARATION, source)
    _check_products(module, source)
    module = _run_passes(module, _LEGALIZATION, source)
    with modules.editing(module):
        _replace_upstream_ops(module)
    _require_only_hlo(module, source)
    _check_updates(modules.main_of(module))
    jaxlib_api.run_passes(module, "strip-debuginfo")
    return module


def _run_passes(module: Module, passes: Sequence[str], source: str) -> Module:
    try:
        text = generic_form(modules.with_locations(module), ",".join(passes), name=source)
        return modules.parse(text, source)
    except BuildError as error:
        # Where shape inference gives up, the verifier lists every type that the op could have had.
        cause = re.sub(r"(op (result|operand) #\d+) must be .*", r"\1 has no static shape", error.message)
        raise BuildError(f"XLA cannot compile {cause}", hint=_CHECK_SHAPES, code="xla_failed") from error


def _set_argument_types(main: Operation, arguments: Sequence[Argument]) -> None:
    # TensorFlow's own tests pass `:` to a function that takes nothing.
    if arguments and main.arguments and len(arguments) != len(main.arguments):
        raise UsageError(
            f"the lists must be of the same length as the arguments of `main`, but got {len(arguments)} for "
            f"{len(main.arguments)}",
            hint="give one entry per argument; `:` separates shapes, and an empty entry is a scalar",
        )
    for index, value in enumerate(main.arguments):
        refined = _argument_type(index, value.type, arguments[index] if arguments else None)
        if refined != value.type:
            _retype(value, refined)
    modules.update_type(main)


def _retype(argument: Value, refined: Type) -> None:
    """TensorFlow's ops take the new type. Others, such as a call, get a cast that shape inference removes."""
    for use in list(argument.uses):
        if not use.owner.operation.name.startswith(("tf.", "func.return")):
            with ir.InsertionPoint(use.owner):
                cast = ir.Operation.create("tf.Cast", [argument.type], [argument])
            use.owner.operands[use.operand_number] = cast.result
    argument.set_type(refined)


def _argument_type(index: int, declared: Type, argument: Argument | None) -> Type:
    resource = _RESOURCE.fullmatch(str(getattr(declared, "element_type", "")))
    if not resource:
        if argument and argument.is_resource:
            message = f"argument {index} is given as a resource, but `main` takes {declared}"
            raise UsageError(message, hint="write `parameter` for it in -tf-xla-input-types")
        return _refined(index, declared, argument)

    if resource[1]:
        value = ir.Type.parse(resource[1])
        # TensorFlow's tool takes an empty shape here as that of the handle.
        is_of_handle = argument and not argument.is_resource and not argument.shape
        value = _refined(index, value, None if is_of_handle else argument)
    elif argument and argument.dtype:
        value = modules.tensor_type(argument.shape, ir.Type.parse(BY_ENUM[argument.dtype].mlir))
    else:
        hint = "give its dtype in -tf-input-data-types, and `resource` in -tf-xla-input-types"
        raise UsageError(f"argument {index} is a resource whose value has no type", hint=hint)
    return ir.Type.parse(f"tensor<!tf_type.resource<{value}>>")


def _refined(index: int, declared: Type, argument: Argument | None) -> Type:
    dtype, shape = modules.dtype_of(declared), modules.shape_of(declared)
    if argument is None:
        if modules.is_static(shape):
            return declared
        message = f"argument {index} is {declared}, and XLA needs the size of every dimension"
        raise UsageError(message, hint="give the shapes, as in -tf-input-shapes=2,3:4")
    if argument.dtype not in ("", dtype.enum):
        message = f"argument {index} is given as {argument.dtype}, but `main` takes {declared}"
        raise UsageError(message, hint=f"write {dtype.enum} for it in -tf-input-data-types")
    if not modules.fits(argument.shape, shape):
        message = (
            f"argument {index} is given the shape {shape_text(argument.shape)}, but `main` takes {declared}"
        )
        raise UsageError(
            message, hint="give a shape in -tf-input-shapes that agrees with the known dimensions"
        )
    return modules.tensor_type(argument.shape, declared.element_type)


def _check_products(module: Module, source: str) -> None:
    """TensorFlow does not verify a MatMul's ranks, and crashes when it lowers a wrong one."""
    for op in modules.operations(module.operation):
        operands = [modules.shape_of(value.type) for value in op.operands] if op.name == "tf.MatMul" else []
        if wrong := [shape for shape in operands if shape is not None and len(shape) != 2]:
            raise BuildError(
                f"XLA cannot compile tf.MatMul ({_node(op, source)}): it takes matrices, "
                f"not the shape {shape_text(wrong[0])}",
                hint=_CHECK_SHAPES,
                code="xla_failed",
            )


def _replace_upstream_ops(module: Module) -> None:
    """The passes leave MLIR's own constants, and casts that forget what is known of a result's shape."""
    main = modules.main_of(module)
    for op in list(modules.operations(module.operation)):
        if op.name == "arith.constant" and isinstance(op.result.type, ir.RankedTensorType):
            with ir.InsertionPoint(op):
                modules.replace(op, [stablehlo.constant(op.attributes["value"])])
    returned = main.entry_block.operations[-1]
    for position, value in enumerate(returned.operands):
        if isinstance(value, ir.OpResult) and value.owner.name == "tensor.cast":
            returned.operands[position] = value.owner.operands[0]
    modules.update_type(main)
    jaxlib_api.run_passes(module, "cse")


def _check_updates(main: Operation) -> None:
    """A variable's new value takes over its buffer."""
    for result, argument in modules.aliases_of(main).items():
        if (held := main.type.inputs[argument]) != (written := main.type.results[result]):
            raise UsageError(
                f"argument {argument} is a resource that holds {held}, but `main` writes {written} to it",
                hint="give it that shape and dtype in -tf-input-shapes and -tf-input-data-types",
            )


def _require_only_hlo(module: Module, source: str) -> None:
    """The passes leave what they cannot compile in place."""
    left = [
        op for op in modules.operations(module.operation) if op.name.partition(".")[0] not in _HLO_DIALECTS
    ]
    # Casts and constants stay only because the op beside them did.
    causes = [
        op for op in left if op.name.startswith("tf.") and op.name not in ("tf.Const", "tf.Cast")
    ] or left
    if causes:
        described = (f"{op.name} ({_node(op, source)})" for op in causes)
        raise BuildError(
            f"XLA cannot compile {listed(described, 6, form='{}')}",
            hint="an op needs an XLA kernel for its types, and constants for its shapes and axes",
            code="unsupported_op",
        )


def _node(op: Operation, source: str) -> str:
    """The node that an op came from if its location names one, and else its line."""
    names = [
        name for name, after in _QUOTED.findall(str(op.location)) if not after and not name.endswith(":")
    ]
    return f"node {names[0].partition('@')[0]}" if names else modules.place_of(op, source)
