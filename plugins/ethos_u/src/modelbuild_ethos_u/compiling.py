"""`ethos_u.compile`."""

from __future__ import annotations

import dataclasses
import shutil
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from modelbuild import BuildError, Context, size_text
from modelbuild_ethos_u.options import QUANTIZATION_HINT, VelaOptions
from modelbuild_ethos_u.vela import Compiled, run_vela
from modelbuild_formats import Interface, counted, listed
from modelbuild_tflite import MODEL_FILE, Export, TfliteDetails
from modelbuild_tflite.toolkit import Model, flatbuffer, footprint, read_model

#: The custom op that holds a run of ops for the NPU.
_NPU_OP = "ethos-u"


@dataclass(frozen=True)
class CpuOp:
    op: str
    node: str
    #: In Vela's words.
    reason: str


def compile_model(options: VelaOptions, context: Context) -> None:
    source, interface = read_model(context.input), Interface.read(context.input)
    if _NPU_OP in flatbuffer.custom_ops(source):
        hint = "start from the model that Vela was given"
        raise BuildError("Vela has compiled this model already", hint=hint, code="vela_failed", key="source")
    compiled = run_vela(context.input / MODEL_FILE, options, Path(tempfile.mkdtemp(dir=Path.cwd())))
    model = flatbuffer.load(compiled.model)
    cpu_ops = _cpu_ops(model, compiled)
    if _NPU_OP not in flatbuffer.custom_ops(model):
        is_integer = interface.quantization in ("int8", "int16x8")
        raise BuildError(
            f"Vela placed no op on the NPU: {_explained(cpu_ops[::-1], 3) or 'the model has none'}",
            hint="replace those layers, or use `backend: tflite`" if is_integer else QUANTIZATION_HINT,
            code="nothing_on_npu",
        )
    shutil.copyfile(compiled.model, context.output / MODEL_FILE)
    arena = _arena(model, interface)
    details = dataclasses.replace(interface.details_as(TfliteDetails), arena_bytes=arena)
    interface.with_details(details).write(context.output)
    npu_ops = Counter(flatbuffer.op_counts(source)) - Counter(each.op for each in cpu_ops)
    _report(context, options, compiled, npu_ops, cpu_ops, arena)


def _cpu_ops(model: Model, compiled: Compiled) -> list[CpuOp]:
    found = []
    for subgraph, op in flatbuffer.operators(model):
        if (name := flatbuffer.op_name(model, op)) != _NPU_OP:
            results = flatbuffer.tensors_at(subgraph, op.outputs)
            reasons = (compiled.reasons.get(flatbuffer.tensor_name(tensor)) for tensor in results)
            node = next(map(flatbuffer.node_name, results), "")
            found.append(CpuOp(name, node, next(filter(None, reasons), "Vela gives no reason")))
    return found


def _explained(cpu_ops: list[CpuOp], limit: int) -> str:
    firsts = {each.op: each for each in reversed(cpu_ops)}.values()
    texts = (f"{each.op} (at {each.node}: {each.reason.partition('; ')[0]})" for each in firsts)
    return listed(texts, limit, form="{}")


def _arena(compiled: Model, interface: Interface) -> int | None:
    """Measured on the host, where an idle op holds each of the NPU's tensors at Vela's offset."""
    model = flatbuffer.clone(compiled)
    for subgraph in model.subgraphs:
        ops, subgraph.operators = subgraph.operators, []
        for op in ops:
            if flatbuffer.op_name(model, op) != _NPU_OP:
                subgraph.operators.append(op)
                continue
            for index in dict.fromkeys(op.inputs + op.outputs):
                if index >= 0 and not flatbuffer.is_constant(model, subgraph.tensors[index]):
                    subgraph.operators.append(flatbuffer.new_op(model, "RESHAPE", 1, [index], [index]))
    return footprint(model, interface, Export(runtime="micro")).arena


def _report(
    context: Context,
    options: VelaOptions,
    compiled: Compiled,
    npu_ops: Counter[str],
    cpu_ops: list[CpuOp],
    arena: int | None,
) -> None:
    seconds = compiled.cycles / compiled.clock_hz
    facts = {
        "accelerator": options.accelerator,
        "system_config": compiled.system_config,
        "memory_mode": compiled.memory_mode,
        "npu_ops": dict(npu_ops.most_common()),
        "cpu_ops": [dataclasses.asdict(each) for each in cpu_ops],
        "memory_bytes": compiled.memory,
        "arena_bytes": arena,
        "estimate": {"cycles": compiled.cycles, "clock_hz": compiled.clock_hz, "seconds": seconds},
    }
    context.record("ethos_u", facts)
    memory = f", with an arena of {size_text(arena)}" if arena else ""
    context.remark(
        f"{counted(npu_ops.total(), 'op')} on the {options.accelerator} and {len(cpu_ops)} on the CPU"
        f"{memory}. Vela estimates {compiled.cycles:,} cycles for the NPU's part: "
        f"{1000 * seconds:.3g} ms at {compiled.clock_hz / 1e6:g} MHz"
    )
    context.remark("the check ran before Vela, whose output only the NPU can run; `SelfTest` tests it there")
    if cpu_ops:
        context.warn(f"these ops stay on the CPU: {_explained(cpu_ops, 6)}")
