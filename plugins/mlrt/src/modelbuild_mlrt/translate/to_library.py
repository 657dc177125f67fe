"""Functions of the `tf` dialect to FunctionDefs, which TensorFlow runs itself."""

from __future__ import annotations

from xdsl.dialects.builtin import ArrayAttr, ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from modelbuild import BuildError
from modelbuild_mlrt import nodes
from modelbuild_mlrt.analysis.effects import Effect, Effects
from modelbuild_mlrt.dialects import tf
from modelbuild_mlrt.functions import body, functions, reachable, terminator
from modelbuild_mlrt.tf_internals import FunctionDef, FunctionDefLibrary
from modelbuild_mlrt.translate.attributes import dtype_of, node_def, to_attr_value
from modelbuild_tf.toolkit import Names

ORIGINAL_NAME = "tf._original_func_name"
MUST_COMPILE = "tf._XlaMustCompile"


def export_library(module: ModuleOp, older: dict[str, FunctionDef]) -> FunctionDefLibrary:
    """The library that the module's kernels need.

    A function of the module is exported if a kernel refers to it or it has an original name. It
    goes by that name, and replaces any older function that does too.
    """
    library, originals = older | export_functions(module, library_references(module)), _original_names(module)
    roots = [originals.get(name, name) for name in library_references(module)]
    for op in module.walk():
        for key, attribute in op.attributes.items():
            if isinstance(attribute, tf.LibraryFunction) and attribute.function.data in originals:
                op.attributes[key] = tf.LibraryFunction(StringAttr(originals[attribute.function.data]))
    return FunctionDefLibrary(function=nodes.reachable_functions(roots, library))


def export_functions(module: ModuleOp, wanted: list[str]) -> dict[str, FunctionDef]:
    """Those of these that the module has, those with an original name, and all that they call."""
    by_name, originals, effects = functions(module), _original_names(module), Effects(module)
    library = {}
    exported = reachable(module, [name for name in wanted if name in by_name] + list(originals))
    # Those with an original name come last, so that they win.
    for name in sorted(exported, key=lambda name: (name in originals, name)):
        function = _function_def(by_name[name], effects)
        function.signature.name = originals.get(name, name)
        for reference in (each for node in function.node_def for each in nodes.function_references(node)):
            reference.name = originals.get(reference.name, reference.name)
        library[function.signature.name] = function
    return library


def library_references(module: ModuleOp) -> list[str]:
    """The names of the library's functions that the module's kernels call."""
    return [
        item.function.data
        for op in module.walk()
        for attribute in op.attributes.values()
        for item in (attribute.data if isinstance(attribute, ArrayAttr) else [attribute])
        if isinstance(item, tf.LibraryFunction)
    ]


def _original_names(module: ModuleOp) -> dict[str, str]:
    return {
        name: original.data
        for name, function in functions(module).items()
        if isinstance(original := function.attributes.get(ORIGINAL_NAME), StringAttr)
    }


def _function_def(function: FuncOp, effects: Effects) -> FunctionDef:
    result = FunctionDef()
    signature, names = result.signature, Names()
    tensors: dict[SSAValue, str] = {}
    for index, argument in enumerate(function.args):
        tensors[argument] = names.claim(f"input{index}")
        signature.input_arg.add(name=tensors[argument], type=dtype_of(argument.type).as_datatype_enum)
    node_names: dict[Operation, str] = {}
    waits = effects.order(body(function))
    for op in body(function):
        if tf.kind_of(op) in ("", tf.GET_RESOURCE, tf.SET_RESOURCE):
            raise BuildError(
                f"the function `{function.sym_name.data}` holds {op.name}, which TensorFlow cannot run",
                hint="a backend compiler must leave that operation in the bytecode",
                key="options.cluster",
            )
        node_names[op] = name = names.claim_for_node(tf.node_name(op))
        node = node_def(name, tf.kind_of(op), tf.graph_attributes(op))
        node.input.extend(
            [*(tensors[value] for value in op.operands), *(f"^{node_names[x]}" for x in waits[op])]
        )
        result.node_def.append(node)
        for value, port in zip(op.results, nodes.output_ports(node), strict=True):
            tensors[value] = f"{name}:{port.label}"
        if effects.of(op) & (Effect.WRITE | Effect.CHECK):
            signature.control_output.append(name)
            result.control_ret[name] = name
    for index, returned in enumerate(terminator(function).operands):
        signature.output_arg.add(name=f"output{index}", type=dtype_of(returned.type).as_datatype_enum)
        result.ret[f"output{index}"] = tensors[returned]
    signature.is_stateful = bool(effects.of_function(function))
    if MUST_COMPILE in function.attributes:
        result.attr["_XlaMustCompile"].CopyFrom(to_attr_value(function.attributes[MUST_COMPILE]))
    return result
