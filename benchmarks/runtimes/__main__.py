"""Holds `min_runtime` to real runtimes, one op at a time.

    python benchmarks/runtimes FOLDER 2.14=/path/to/python 2.19=/path/to/python...

Each Python has that release of tflite-runtime or tensorflow-cpu. Every op is rewritten for the release, as
an export would. Unless it is then refused, it must give what today's LiteRT gave, with and without XNNPACK.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from cases import build, describe, single_ops

from modelbuild_formats import Repairs
from modelbuild_tflite import Release
from modelbuild_tflite.export.runtime_version import oldest_runtime
from modelbuild_tflite.repairs.old_runtime import OldRuntime
from modelbuild_tflite.toolkit import flatbuffer


def write_cases(folder):
    cases = folder / "cases"
    if not cases.exists():
        cases.mkdir(parents=True)
        for artifact, samples in build(folder / "workspace"):
            for model, arrays in single_ops(artifact, samples):
                name = describe(model)[:200]
                flatbuffer.save(model, cases / f"{name}.tflite")
                np.savez(cases / f"{name}.npz", **arrays)
    return sorted(cases.glob("*.tflite"))


def try_on(release, python, cases, folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    rewritten = refused = 0
    for case in cases:
        model = flatbuffer.load(case)
        changed = Repairs().apply(OldRuntime(release, may_use_floats=True), model)
        if oldest_runtime(model) > release:
            refused += 1
            continue
        rewritten += changed
        flatbuffer.compact(model)
        flatbuffer.save(model, folder / case.name)
        shutil.copy(case.with_suffix(".npz"), folder)
    command = [python, Path(__file__).with_name("call.py"), folder]
    faults = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    wrong = {name for found in faults.values() for name in found}
    print(f"{release}: of {len(cases)}, {rewritten} rewritten, {refused} refused, {len(wrong)} not right")
    for kernels, found in faults.items():
        for name, verdict in found.items():
            print(f"  {name}: {verdict} with the {kernels} kernels")
    return not wrong


if __name__ == "__main__":
    folder = Path(sys.argv[1]).absolute()
    cases = write_cases(folder)
    runtimes = dict(argument.split("=") for argument in sys.argv[2:])
    results = [try_on(Release.from_text(name), runtimes[name], cases, folder / name[2:]) for name in runtimes]
    sys.exit(not all(results))
