"""From a `tf.model` to the keyed module, in a folder that is a bundle but for its bytecode."""

from __future__ import annotations

import dataclasses
import hashlib
import zlib
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from modelbuild import BuildError, Context
from modelbuild_formats import Interface
from modelbuild_mlrt import bundle, pipeline
from modelbuild_mlrt.backend_compilers import BackendCompiler
from modelbuild_mlrt.dialects import print_module, tf
from modelbuild_mlrt.functions import functions, integer, items, reachable
from modelbuild_mlrt.graph import grappler
from modelbuild_mlrt.graph.entries import load_entries
from modelbuild_mlrt.graph.fold_batch_norm import fold_batch_norm
from modelbuild_mlrt.graph.fold_padding import fold_padding
from modelbuild_mlrt.loop_forms.offering import offer_forms
from modelbuild_mlrt.options import Batching
from modelbuild_mlrt.passes.assign_op_keys import AssignOpKeys
from modelbuild_mlrt.passes.outline_modules import OutlineModules
from modelbuild_mlrt.passes.remove_dead_symbols import RemoveDeadSymbols
from modelbuild_mlrt.translate.from_graphs import Imported, import_graphs
from modelbuild_mlrt.translate.to_library import export_functions, export_library, library_references
from modelbuild_mlrt.weights import write_weights
from modelbuild_tf.toolkit import Graph


def compile_model(context: Context, compiler: BackendCompiler | None, batching: Batching | None) -> None:
    passes = pipeline.Pipeline(context.dump_dir)
    interface, entries = load_entries(context.input)
    aliases = _aliases(interface)
    interface = dataclasses.replace(interface, details={}, landmarks=())
    signatures = tuple(signature.name for signature in interface.signatures if signature.name not in aliases)
    entries = {name: graph for name, graph in entries.items() if name not in aliases}
    if batching:
        _require_batchable(interface)
    _optimize(entries, signatures, passes, fuse=compiler is None or compiler.takes_fused_ops)

    imported = import_graphs(entries, aliases)
    entries.clear()
    module = imported.module
    passes.run(pipeline.simplification(signatures, batching, len(imported.weights)), module)
    ops = _count_ops(module, signatures)
    forms, library_of_forms = offer_forms(module, compiler) if compiler else (ModuleOp([]), {})
    if compiler:
        passes.run(pipeline.before_backend_compiler(), module)
        compiler.compile(passes.context, module)
        passes.dump(f"backend-compiler-{compiler.name}", lambda: module)
    library = export_library(module, imported.library)
    passes.run(pipeline.after_backend_compiler(), module)
    AssignOpKeys(first=sum(tf.KEY in op.attributes for op in module.walk())).apply(passes.context, forms)
    passes.dump("loop-forms", lambda: forms)

    # What recorded costs name. All else follows from it, and keeps its keys.
    text = print_module(module).encode()
    digest = hashlib.sha256(text + library.SerializeToString(deterministic=True)).hexdigest()
    passes.run([OutlineModules()], module)
    modules = export_functions(module, library_references(module))
    passes.run([RemoveDeadSymbols()], module)
    library.function.extend([*modules.values(), *library_of_forms.values()])
    library_bytes = library.SerializeToString(deterministic=True)
    (context.output / bundle.KEYED_MODULE).write_bytes(print_module(module).encode())
    (context.output / bundle.LOOP_FORMS).write_bytes(print_module(forms).encode())
    (context.output / bundle.LIBRARY).write_bytes(library_bytes)
    summary = {"cluster": compiler.name if compiler else "none", "batching": batching is not None, "ops": ops}
    weights = _write_weights(context.output, imported, signatures)
    checksums = {bundle.LIBRARY: zlib.crc32(library_bytes)}
    bundle.Manifest(interface, weights, digest, summary, checksums).write(context.output)
    interface.write(context.output)


def _aliases(interface: Interface) -> dict[str, str]:
    """Of the signatures that are one function, the first is compiled. Recorded costs rest on that order."""
    firsts: dict[str, str] = {}
    aliases = {}
    for name in (signature.name for signature in interface.signatures):
        if (first := firsts.setdefault(interface.aliases.get(name, name), name)) != name:
            aliases[name] = first
    return aliases


def _optimize(
    entries: dict[str, Graph], signatures: tuple[str, ...], passes: pipeline.Pipeline, fuse: bool
) -> None:
    steps: dict[str, Callable[[Graph], Graph]] = {
        "fold-constants": grappler.fold_constants,
        "fold-padding": fold_padding,
        "fold-batch-norm": fold_batch_norm,
        "grappler": partial(grappler.optimize, fuse=fuse),
    }
    passes.dump("freeze", lambda: import_graphs(entries, {}).module)
    for name, step in steps.items():
        for signature in signatures:
            entries[signature] = step(entries[signature])
        passes.dump(name, lambda: import_graphs(entries, {}).module)


def _require_batchable(interface: Interface) -> None:
    def refuse(reason: str, fix: str) -> BuildError:
        message = f"calls cannot be batched: {reason}"
        return BuildError(
            message, hint=f"{fix}, or remove `batching`", code="cannot_batch", key="options.batching"
        )

    if interface.state:
        raise refuse(
            f"they write the variable `{interface.state[0].name}`", "pass state as inputs and outputs"
        )
    for signature in interface.signatures:
        if not signature.inputs:
            raise refuse(f"`{signature.name}` has no inputs", "leave it out of `source.signatures`")
        for tensor in (*signature.inputs, *signature.outputs):
            if tensor.shape is not None and tensor.shape[:1] != (None,):
                reason = f"`{tensor.name}` of `{signature.name}` has the shape {list(tensor.shape)}"
                raise refuse(reason, "give every input and output a first dimension of unknown size")


def _count_ops(module: ModuleOp, signatures: tuple[str, ...]) -> Mapping[str, int]:
    """The ops that calls run."""
    by_name = functions(module)
    ops = (op for name in reachable(module, signatures) for op in by_name[name].body.ops)
    return dict(
        sorted(Counter(tf.kind_of(op) for op in ops if tf.kind_of(op) and not tf.is_constant(op)).items())
    )


def _write_weights(
    folder: Path, imported: Imported, signatures: tuple[str, ...]
) -> tuple[bundle.Weight, ...]:
    by_name = functions(imported.module)

    def slots_read_by(roots: list[str]) -> set[int]:
        ops = (op for name in reachable(imported.module, roots) for op in by_name[name].body.ops)
        reads = [op for op in ops if tf.kind_of(op) == tf.GET_RESOURCE]
        return {integer(slot) for op in reads for slot in items(op.attributes["indices"])}

    used = slots_read_by(list(by_name))
    # `Model.reset` initializes the variables again.
    kept = slots_read_by([name for name in by_name if name in (*signatures, bundle.INITIALIZE_VARIABLES)])
    return write_weights(
        folder, {slot: imported.weights[slot] for slot in used & {*imported.weights}}, used - kept
    )
