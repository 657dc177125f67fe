"""Refuses a model that would not run on the GPU, and reports on one that would."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from modelbuild import BuildError, Context
from modelbuild_formats import Interface, listed
from modelbuild_tflite.flatbuffer import Model
from modelbuild_tflite.gpu.rules import CpuOp, known_cpu_ops
from modelbuild_tflite.options import AppOptions


def verify_for_gpu(
    model: Model, interface: Interface, path: Path, options: AppOptions, context: Context
) -> Interface | None:
    """Returns the interface with the GPU's precision if the check can run there, and otherwise None."""
    # This takes over half a second, which no other export should pay.
    from modelbuild_tflite.gpu.accelerator import PORT_TYPES, GpuInterpreter, NoDriver

    on_gpu = dataclasses.replace(interface, precision=options.gpu_precision)
    cpu_ops, device = list(known_cpu_ops(model)), None
    try:
        accelerator = GpuInterpreter(path, on_gpu)
    except NoDriver:
        context.warn(
            "the GPU accelerator was not run, since no Vulkan driver was found: only its known rules were "
            "applied, and the check runs on the CPU. Mesa's lavapipe is a driver that needs no GPU"
        )
    except BuildError:
        # The rules name the op at fault, and a refusal of the whole model does not.
        refuse_cpu_ops(cpu_ops, options)
        raise
    else:
        cpu_ops, device = _with_nodes(accelerator.cpu_ops, cpu_ops), accelerator.device
    refuse_cpu_ops(cpu_ops, options)
    if cpu_ops:
        context.warn(f"these ops fall back to the CPU: {_listed_by_type(cpu_ops)}")

    ports = (port for each in interface.signatures for port in each.inputs + each.outputs)
    unfit = [port.name for port in ports if port.dtype not in PORT_TYPES]
    if device and unfit:
        context.warn(f"the check runs on the CPU: Python cannot hand the GPU the type of {listed(unfit)}")
    elif device:
        context.remark(f"the accelerator ran on {device}, which is evidence for a phone, and no guarantee")
    facts = {"device": device, "precision": options.gpu_precision}
    context.record("gpu", {**facts, "cpu_ops": [dataclasses.asdict(op) for op in cpu_ops]})
    return on_gpu if device and not unfit else None


def refuse_cpu_ops(cpu_ops: Sequence[CpuOp], options: AppOptions) -> None:
    if cpu_ops and not options.cpu_fallback:
        raise BuildError(
            f"these ops would fall back from the GPU to the CPU: {_listed_by_type(cpu_ops)}",
            hint="replace those layers, or set `options: {cpu_fallback: true}` to accept the slower model",
            code="gpu_unsupported",
            key="options.accelerator",
        )


def _with_nodes(refused: Sequence[CpuOp], known: Sequence[CpuOp]) -> list[CpuOp]:
    """The accelerator decides, but it names only types of op."""
    placed = [op for op in known if any(op.op == each.op for each in refused)]
    return placed + [op for op in refused if not any(op.op == each.op for each in placed)]


def _listed_by_type(cpu_ops: Sequence[CpuOp]) -> str:
    firsts = {op.op: op for op in reversed(cpu_ops)}
    return listed((firsts[op.op] for op in cpu_ops), len(firsts), form="{}")
