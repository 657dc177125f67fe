"""Finds the smallest arena in which the Micro interpreter runs a model."""

from __future__ import annotations

import faulthandler
import os
import signal

import numpy as np

from modelbuild_formats import Interface
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.micro.interpreter import MicroInterpreter, ample_arena, refusal
from modelbuild_tflite.native_output import captured_stderr

_ALIGNMENT = 16


def measure_arena(content: bytes, interface: Interface) -> int:
    """Also refuses a model that does not run in any arena. Most kernels judge types only when called."""
    ample = ample_arena(content)
    with captured_stderr() as printed:
        exit_code = _try_arena(content, interface, ample)
    if exit_code:
        raise refusal(
            printed,
            f"it ends with {signal.Signals(-exit_code).name}" if exit_code < 0 else "it gives no reason",
        )
    # The interpreter's own figure is only a floor: it leaves out what planning takes for a moment.
    too_small = MicroInterpreter(content, interface, ample).used_arena_bytes() // _ALIGNMENT - 1
    enough, step = ample // _ALIGNMENT, 1
    while enough - too_small > 1:
        size = min(too_small + step, (too_small + enough) // 2)
        if _try_arena(content, interface, size * _ALIGNMENT):
            too_small, step = size, 4 * step
        else:
            enough = size
    return enough * _ALIGNMENT


def _try_arena(content: bytes, interface: Interface, size: int) -> int:
    """Call the model once and return an exit code. Micro may crash, so this happens in a child process."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        faulthandler.disable()
        signature = interface.signature()
        # Ones, since zeros can end in a division by zero.
        inputs = {port.name: np.ones(flatbuffer.indices(port.shape), port.dtype) for port in signature.inputs}
        MicroInterpreter(content, interface, size).call(signature.name, inputs)
        os._exit(0)
    finally:
        os._exit(1)
