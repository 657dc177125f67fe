"""LiteRT's GPU accelerator, on whichever Vulkan driver is installed. It explains itself only on stderr."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from pathlib import Path

from ai_edge_litert.compiled_model import CompiledModel, GpuOptions, HardwareAccelerator, Options

from modelbuild import BuildError
from modelbuild_formats import CannotRun, Interface, gist
from modelbuild_tflite.gpu.rules import CpuOp
from modelbuild_tflite.native_output import captured_stderr
from modelbuild_tflite.running import Tensors

#: The types that the accelerator's Python binding can pass in and out.
PORT_TYPES = ("bool", "float16", "float32", "int8", "int32", "uint8")

_NO_DRIVER = re.compile("No adapters found|Failed to initialize WebGPU|GPU accelerator could not be loaded")
_REFUSED = re.compile(r"not supported by GPU delegate:\n(.*?)\n[^\n]*operations will run on the", re.DOTALL)


class NoDriver(CannotRun):
    """This machine has no Vulkan driver that the accelerator can use."""

    def __init__(self) -> None:
        super().__init__("no Vulkan driver was found for the GPU accelerator")


class GpuInterpreter:
    """A model compiled for the GPU. Any ops that are refused run on the CPU."""

    def __init__(self, model: Path, interface: Interface) -> None:
        """It computes in the interface's `precision`."""
        options = Options(
            hardware_accelerators=HardwareAccelerator.GPU | HardwareAccelerator.CPU,
            gpu_options=GpuOptions(enforce_f32=interface.precision == "float32"),
        )
        try:
            with captured_stderr() as printed:
                self._model = CompiledModel.from_file(str(model), options=options)
        except RuntimeError as error:
            if any(map(_NO_DRIVER.search, printed)):
                raise NoDriver from error
            raise _failure("refuses the model", printed, error) from error
        log = "\n".join(printed)
        if _NO_DRIVER.search(log):
            raise NoDriver
        self._interface = interface
        #: The driver's name for its device.
        self.device = next(iter(re.findall(r"Selected adapter: (.*?), arch=", log)), "a GPU")
        # `is_fully_accelerated` would not do: it counts XNNPACK, on the CPU, as an accelerator.
        lines = (line.partition(": ") for found in _REFUSED.findall(log) for line in found.splitlines())
        self.cpu_ops = [CpuOp(op, reason.strip(" .")) for op, _, reason in lines if reason]

    def call(self, signature: str, inputs: Tensors) -> Tensors:
        ports = self._interface.signature(signature).outputs
        try:
            with captured_stderr() as printed:
                given = {name: self._model.create_input_buffer_by_name(signature, name) for name in inputs}
                taken = {
                    port.name: self._model.create_output_buffer_by_name(signature, port.name)
                    for port in ports
                }
                for name, buffer in given.items():
                    buffer.write(inputs[name])
                self._model.run_by_name(signature, given, taken)
                outputs = {}
                for port in ports:
                    shape = taken[port.name].get_tensor_details()["shape"]
                    outputs[port.name] = taken[port.name].read(math.prod(shape), port.dtype).reshape(shape)
        except RuntimeError as error:
            raise _failure("failed", printed, error) from error
        # After such an error it skips the work, and returns as if all was well.
        if errors := [line for line in printed if "Validation error" in line]:
            raise _failure("failed", errors, "")
        return outputs


def _failure(what: str, printed: Sequence[str], fallback: str | Exception) -> BuildError:
    found = (re.match(r"(?:ERROR: (?:\[.*?\] )?|E\d{4} .*?\] )([^\[{].*)", line) for line in printed)
    causes = [match[1] for match in found if match and "not supported by GPU delegate" not in match[1]]
    return BuildError(
        f"the GPU accelerator {what}: {gist(causes[0] if causes else fallback)}",
        hint="change the layer that causes it, or remove `accelerator: gpu`",
        code="gpu_unsupported",
        key="options.accelerator",
    )
