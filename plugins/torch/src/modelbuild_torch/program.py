"""The format `torch.program`: `model.pt2`, which takes and gives flat tuples, and `interface.json`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind, TensorArgument

from modelbuild import BuildError
from modelbuild_formats import InputLandmarks, Interface, Landmarks, Signature, Tensor
from modelbuild_torch.archive.signatures import PortNames
from modelbuild_torch.errors import described

FILE = "model.pt2"
#: The attribute under which a wrapper holds the user's model. It is no part of the names that users see.
WRAPPED = "wrapped_model"


def load(path: Path, shown_as: Path | str) -> ExportedProgram:
    """Load a file that `copy_vetted` wrote."""
    from torch.export.pt2_archive._package import (
        load_pt2,
    )  # `torch.export.load` only logs the cause of a failure.

    try:
        program: ExportedProgram = load_pt2(str(path)).exported_programs["model"]
    except Exception as error:
        raise BuildError(
            f"PyTorch {torch.__version__} cannot load {shown_as}: {described(error.__cause__ or error)}",
            hint="export the model again with this version",
            code="unsupported_format",
            key="source",
        ) from error
    return program


def describe(program: ExportedProgram, names: PortNames) -> Interface:
    inputs = tuple(map(_tensor, names.inputs, input_values(program)))
    outputs = tuple(map(_tensor, names.outputs, _values(program, program.graph_signature.output_specs)))
    buffers = dict(program.named_buffers())
    written = program.graph_signature.buffers_to_mutate.values()
    state = tuple(_tensor(users_name(name), buffers[name]) for name in written)
    types = {dtype_name(tensor.dtype) for tensor in program.parameters()} | {each.dtype for each in inputs}
    precision = next((name for name in ("bfloat16", "float16") if name in types), "float32")
    examples = tuple(
        InputLandmarks(port.name, example=tuple(map(traced_size, value.shape)))
        for port, value in zip(inputs, input_values(program), strict=True)
        if None in (port.shape or ())
    )
    landmarks = (Landmarks("serving_default", examples),) if examples else ()
    return Interface((Signature("serving_default", inputs, outputs),), state, precision, landmarks=landmarks)


def traced_size(size: Any) -> int:
    return size if isinstance(size, int) else int(size.node.hint or 2)


def input_values(program: ExportedProgram) -> list[torch.Tensor]:
    """Stand-ins for the input tensors, whose unknown sizes are symbols."""
    return _values(program, program.graph_signature.input_specs)


def nodes(program: ExportedProgram) -> Iterator[torch.fx.Node]:
    """Those of branches and loops too."""
    for module in program.graph_module.modules():
        if isinstance(module, torch.fx.GraphModule):
            yield from module.graph.nodes


def replace(program: ExportedProgram, old: torch.fx.Node, new: torch.fx.Node) -> None:
    """Make all that used `old` use `new`, which may itself use `old`."""
    new.meta.update(old.meta)
    old.replace_all_uses_with(new, delete_user_cb=lambda user: user is not new)
    if old.graph is program.graph:
        program.graph_signature.replace_all_uses(old.name, new.name)
    if not old.users:
        old.graph.erase_node(old)
    new.graph.owning_module.recompile()


def may_write_buffers(program: ExportedProgram) -> bool:
    """Whether an operator that works in place may write one. Finding out for sure takes seconds."""
    schemas = {node: getattr(node.target, "_schema", None) for node in nodes(program)}
    buffers = (node for node in program.graph.nodes if node.name in program.graph_signature.inputs_to_buffers)
    users = (schemas[user] for buffer in buffers for user in buffer.users)
    return any(schema and schema.is_mutable for schema in schemas.values()) and any(
        schema is None or any(argument.alias_info for argument in schema.arguments) for schema in users
    )


def is_training(program: ExportedProgram) -> bool:
    for node in nodes(program):
        name = str(node.target)
        if name.startswith("aten.batch_norm.") and node.args[5] and node.args[3] is not None:
            return True
        if name.startswith(("aten.dropout", "aten.feature_dropout")) and node.args[1] and node.args[2]:
            return True
    return False


def users_name(attribute_path: str) -> str:
    return ".".join(part for part in attribute_path.split(".") if part != WRAPPED)


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _values(program: ExportedProgram, specs: Sequence[Any]) -> list[torch.Tensor]:
    by_name = {node.name: node for node in program.graph.nodes}
    return [
        by_name[spec.arg.name].meta["val"]
        for spec in specs
        if spec.kind in (InputKind.USER_INPUT, OutputKind.USER_OUTPUT)
        and isinstance(spec.arg, TensorArgument)
    ]


def _tensor(name: str, value: torch.Tensor) -> Tensor:
    shape = tuple(size if isinstance(size, int) else None for size in value.shape)
    return Tensor(name, dtype_name(value.dtype), shape)
