"""Reading a user's ONNX file."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError

from modelbuild import BuildError, File
from modelbuild_formats import gist
from modelbuild_onnx_source.recognition import missing_weights

NEWEST_OPSET = 29


def gather(model: Path, external_data: Mapping[str, File]) -> Path:
    """Put a stage's copies of a model and its weights in a folder that holds nothing else."""
    folder = Path(tempfile.mkdtemp(dir=Path.cwd()))
    for name, file in external_data.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file.path, folder / name)
    return Path(shutil.copyfile(model, folder / f"{folder.name}.onnx"))


def read(file: Path) -> ir.Model:
    """A model whose nodes are in order, and whose weights are all at hand."""
    try:
        model = ir.load(file, format="protobuf")
        if not model.graph.outputs or not model.opset_imports:
            raise ValueError("it ends before its outputs and opsets")
        for graph in (model.graph, *model.functions.values()):
            graph.sort()
    except (DecodeError, ValueError, ir.serde.SerdeError) as error:
        raise _damaged(gist(error.__cause__ or error)) from error
    if (opset := model.opset_imports.get("", 0)) > min(NEWEST_OPSET, onnx.defs.onnx_opset_version()):
        raise BuildError(
            f"the model has opset {opset}, and the newest that is known here is {NEWEST_OPSET}",
            hint="export it with an older opset",
            code="unsupported_opset",
            key="source",
        )
    for node in nodes(model):
        for value in filter(None, node.inputs):
            if not (value.producer() or value.is_graph_input() or value.is_initializer()):
                raise _damaged(
                    f"node `{node.name or node.op_type}` reads `{value.name}`, which nothing gives"
                )
    for tensor in tensors(model):
        if isinstance(tensor, ir.ExternalTensor):
            _require_stored(tensor, file.parent)
    return model


def op_name(node: ir.Node) -> str:
    return f"{node.domain}.{node.op_type}" if node.domain else str(node.op_type)


def nodes(model: ir.Model) -> Iterator[ir.Node]:
    """Those of subgraphs and functions too."""
    for graph in (model.graph, *model.functions.values()):
        yield from graph.all_nodes()


def tensors(model: ir.Model) -> Iterator[Any]:
    """The initializers, and the tensors in attributes."""
    in_functions = (graph for function in model.functions.values() for graph in function.subgraphs())
    for graph in (*model.graphs(), *in_functions):
        yield from (value.const_value for value in graph.initializers.values())
    for node in nodes(model):
        attributes = node.attributes.values()
        yield from (
            each.value
            for each in attributes
            if each.type == ir.AttributeType.TENSOR and each.value is not None
        )


def _require_stored(tensor: ir.ExternalTensor, folder: Path) -> None:
    tensor.base_dir, file = folder, (folder / tensor.location).resolve()
    if not file.is_relative_to(folder.resolve()) or not file.is_file():
        raise missing_weights(str(tensor.location))
    if (tensor.offset or 0) + tensor.nbytes > file.stat().st_size:
        raise _damaged(f"{str(tensor.location)!r} ends before the weights `{tensor.name}`")


def _damaged(cause: str) -> BuildError:
    return BuildError(
        f"the ONNX model is cut short or damaged: {cause}",
        hint="download or export it again",
        code="truncated_source",
        key="source",
    )
