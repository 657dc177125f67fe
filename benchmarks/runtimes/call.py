"""Runs each case of a folder on this Python's TFLite runtime, and prints those that it gets wrong as JSON.

    python call.py FOLDER

It must work on Python 3.9, with NumPy and the runtime alone.
"""

import json
import os
import signal
import sys
from pathlib import Path

import numpy as np

try:
    from tflite_runtime.interpreter import Interpreter, OpResolverType
except ImportError:
    from tensorflow.lite.python.interpreter import Interpreter, OpResolverType

KERNELS = {"default": OpResolverType.AUTO, "builtin": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES}
VERDICTS = {0: None, 1: "wrong", 2: "refused"}


def is_right(model, kernels):
    case = np.load(model.with_suffix(".npz"))
    # XNNPACK takes an op on constants only as part of the op that uses its result.
    kernels = kernels if "in0" in case else KERNELS["builtin"]
    interpreter = Interpreter(str(model), num_threads=1, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    for number, port in enumerate(interpreter.get_input_details()):
        interpreter.set_tensor(port["index"], case[f"in{number}"])
    interpreter.invoke()
    for number, port in enumerate(interpreter.get_output_details()):
        got, wanted = interpreter.get_tensor(port["index"]).astype(float), case[f"out{number}"].astype(float)
        # Integer kernels round differently from release to release.
        allowed = case["tolerance"] * np.abs(wanted).max() + 2 * bool(port["quantization"][0])
        if got.shape != wanted.shape or not np.abs(got - wanted).max() <= allowed:
            return False
    return True


def faults(cases):
    """Cases run in a child, since some abort it or hang. A new child then goes on with the rest."""
    cases = list(cases)
    while cases:
        reader, writer = os.pipe()
        if not (child := os.fork()):
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            for case in cases:
                signal.alarm(20)
                try:
                    verdict = 0 if is_right(*case) else 1
                except (RuntimeError, ValueError):
                    verdict = 2
                os.write(writer, bytes([verdict]))
            os._exit(0)
        os.close(writer)
        with open(reader, "rb") as pipe:
            verdicts = [VERDICTS[code] for code in pipe.read()] + ["aborts"]
        os.waitpid(child, 0)
        yield from ((case[0].stem, verdict) for case, verdict in zip(cases, verdicts) if verdict)  # noqa: B905
        cases = cases[len(verdicts) :]


if __name__ == "__main__":
    models = sorted(Path(sys.argv[1]).glob("*.tflite"))
    found = {name: dict(faults((model, kernels) for model in models)) for name, kernels in KERNELS.items()}
    print(json.dumps(found))
