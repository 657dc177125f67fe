"""What takes the artifacts: MediaPipe, a Vulkan driver, and firmware."""

import ctypes
import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

LAVAPIPE = Path.home() / ".cache/modelbuild-tests/lavapipe"

# Stands in for Micro's C++ interpreter, which has no headers here. `invoke` leads to the real one.
FIRMWARE = """
#include "%(name)s.h"
using namespace %(namespace)s;

struct Tensor { union { void* data; } data; };
struct Interpreter {
  Tensor in, out;
  int (*Invoke)();
  Tensor* input(size_t) { return &in; }
  Tensor* output(size_t) { return &out; }
};

extern "C" const unsigned char* model_data() { return kData; }
extern "C" size_t model_size() { return kDataSize; }
extern "C" size_t arena_size() { return kArenaSize; }
extern "C" bool self_test(void* input, void* output, int (*invoke)()) {
  Interpreter interpreter = {{{input}}, {{output}}, invoke};
  return SelfTest(interpreter);
}
"""


def run_mediapipe(installed_apart, jobs):
    """Each job is a task, a model, and the files to give it."""
    command = [
        installed_apart("mediapipe", "mediapipe==1.5.*"),
        Path(__file__).with_name("mediapipe_tasks.py"),
    ]
    done = subprocess.run(command, input=json.dumps(jobs, default=str), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def lavapipe():
    """The variables that choose the driver which `.ci/run` installs."""
    if not (drivers := list(LAVAPIPE.glob("share/vulkan/icd.d/lvp_*.json"))):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"lavapipe is not installed in {LAVAPIPE}")
    return {"VK_DRIVER_FILES": str(drivers[0]), "LD_LIBRARY_PATH": str(LAVAPIPE / "lib")}


def compile_with(source, *arguments):
    if not (compiler := shutil.which("c++")):
        pytest.skip("there is no C++ compiler")
    warnings = ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Wdouble-promotion", "-Werror"]
    subprocess.run([compiler, "-std=c++11", *warnings, f"-I{source.parent}", source, *arguments], check=True)


class Firmware:
    """The C bundle of a model with one input and one output, compiled and loaded."""

    def __init__(self, model, namespace, folder):
        main, library = folder / f"{namespace}.cc", folder / f"{namespace}.so"
        main.write_text(FIRMWARE % {"name": model.stem, "namespace": namespace})
        compile_with(model.with_suffix(".cc"), main, "-shared", "-fPIC", "-o", library)
        self._library = ctypes.CDLL(str(library))
        self._library.model_data.restype, self._library.self_test.restype = ctypes.c_void_p, ctypes.c_bool
        self.content = ctypes.string_at(self._library.model_data(), self._library.model_size())
        self.arena_size = self._library.arena_size()

    def self_test(self, content=None):
        """On the real Micro interpreter, with the bundle's own model and arena unless `content` is given."""
        runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")
        size = 2**20 if content else self.arena_size
        micro = runtime.Interpreter.from_bytes(content or self.content, arena_size=size)
        x, y = (
            np.zeros(d["shape"], d["dtype"])
            for d in (micro.get_input_details(0), micro.get_output_details(0))
        )

        def invoke():
            micro.set_input(x, 0)
            status = micro.invoke()
            y[...] = micro.get_output(0)
            return status

        pointers = (ctypes.c_void_p(each.ctypes.data) for each in (x, y))
        return self._library.self_test(*pointers, ctypes.CFUNCTYPE(ctypes.c_int)(invoke))
