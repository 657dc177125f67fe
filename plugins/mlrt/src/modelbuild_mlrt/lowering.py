"""From the keyed module to a bundle. With recorded costs, only this runs again."""

from __future__ import annotations

import dataclasses
import shutil
import zlib
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from modelbuild import Context
from modelbuild_mlrt import bundle, nodes, pipeline
from modelbuild_mlrt.bytecode import write_executable
from modelbuild_mlrt.dialects import mlrt, parse_module, tf_mlrt
from modelbuild_mlrt.loop_forms.choosing import choose_forms
from modelbuild_mlrt.recorded_costs import RecordedCosts, read_costs
from modelbuild_mlrt.tf_internals import FunctionDefLibrary
from modelbuild_mlrt.translate.encoders import default_registry
from modelbuild_mlrt.translate.to_bytecode import emit_executable
from modelbuild_mlrt.translate.to_library import library_references


def lower_model(context: Context, folder: Path, costs: Path | None, cost_threshold: int | None) -> None:
    manifest, passes = bundle.Manifest.read(context.input), pipeline.Pipeline(context.dump_dir)
    recorded = RecordedCosts() if costs is None else read_costs(costs, manifest.module)
    module, forms = (
        parse_module((context.input / name).read_text(encoding="utf-8"))
        for name in (bundle.KEYED_MODULE, bundle.LOOP_FORMS)
    )
    loops = choose_forms(module, forms, recorded, cost_threshold)
    passes.dump("choose-loop-forms", lambda: module)
    library = _used_part(
        FunctionDefLibrary.FromString(manifest.read_file(context.input, bundle.LIBRARY)), module
    )
    passes.run(pipeline.lowering(recorded.ops, cost_threshold), module)
    files = {
        bundle.LIBRARY: library.SerializeToString(deterministic=True),
        bundle.BYTECODE: write_executable(emit_executable(module, default_registry())),
    }

    folder.mkdir()
    for name, content in files.items():
        (folder / name).write_bytes(content)
    shutil.copyfile(context.input / bundle.WEIGHTS, folder / bundle.WEIGHTS)
    summary = {
        **manifest.summary,
        "library_functions": len(library.function),
        "xla_functions": [each.signature.name for each in library.function if "_XlaMustCompile" in each.attr],
        "costs": "estimated" if costs is None else "recorded",
        "streams": _count_streams(module),
        "loops": [dataclasses.asdict(loop) for loop in loops],
    }
    checksums = {name: zlib.crc32(content) for name, content in files.items()}
    dataclasses.replace(manifest, summary=summary, checksums=checksums).write(folder)
    manifest.interface.write(context.output)
    context.record("mlrt", summary)


def _used_part(library: FunctionDefLibrary, module: ModuleOp) -> FunctionDefLibrary:
    by_name = {function.signature.name: function for function in library.function}
    return FunctionDefLibrary(function=nodes.reachable_functions(library_references(module), by_name))


def _count_streams(module: ModuleOp) -> int:
    functions = {op.callee for op in module.walk() if isinstance(op, mlrt.AsyncOp)}
    return len(functions) + len({op.op_key for op in module.walk() if isinstance(op, tf_mlrt.AsyncExecuteOp)})
