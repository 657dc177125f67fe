"""ONNX's own node tests, through the stages of a build and the backend's runtime.

    python benchmarks/onnx_node_tests.py [--backend tflite|xla|mlrt|tf] [PATTERN]

It takes the cases whose ports are all tensors of the usual types, except those with random results and
those that only repeat another with its op expanded. A case is first tried as it is. If an op needs a
constant, as for its axes, the inputs after the first are bound as `source.inputs` would bind them.

A result other than the expected one is set beside onnxruntime's, the reference of every build.
"""

import argparse
import multiprocessing
import os
import re
import tempfile
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from modelbuild_tf import ENVIRONMENT, InputSpec

os.environ.update(ENVIRONMENT, TF_CPP_MIN_LOG_LEVEL="3")

import numpy as np
import onnx
import tensorflow  # noqa: F401  Imported once, before the workers are forked.
from onnx.backend.test.case.node import collect_testcases

from modelbuild import BuildError, Context
from modelbuild_formats import CallWriter, CannotRun, gist
from modelbuild_mlrt import stages as mlrt
from modelbuild_onnx_source.stages import ConvertOnnx, ImportOnnx
from modelbuild_tf.stages import RunModel
from modelbuild_tflite import stages as tflite
from modelbuild_xla import stages as xla

USUAL_TYPES = {"bool", "float32", "int8", "int32", "int64", "uint8"}
RANDOM = re.compile("bernoulli|random|multinomial|training_dropout(?!_zero)")
#: The stages after the import, and the runner.
BACKENDS = {
    "tflite": (
        [ConvertOnnx(static_loops=True, float32=True), tflite.Convert(), tflite.Export()],
        tflite.Run(),
    ),
    "xla": ([ConvertOnnx(static_batch=True), xla.Lower(), xla.Export()], xla.RunArtifact()),
    "mlrt": ([ConvertOnnx(), mlrt.Compile(), mlrt.Lower()], mlrt.Run()),
    "tf": ([ConvertOnnx()], RunModel()),
}
PASSED = ("right", "right with constant parameters")


def is_usual(case) -> bool:
    ports = (*case.model.graph.input, *case.model.graph.output)
    codes = [port.type.tensor_type.elem_type for port in ports]
    is_typed = all(code and onnx.helper.tensor_dtype_to_np_dtype(code).name in USUAL_TYPES for code in codes)
    return is_typed and "_expanded" not in case.name and not RANDOM.search(case.name)


def named(ports, tensors) -> dict[str, np.ndarray]:
    arrays = (onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in tensors)
    return {port.name: np.asarray(array) for port, array in zip(ports, arrays, strict=True)}


def outputs(source: Path, importer, stages, runner, feeds):
    for stage in stages:
        output = Path(tempfile.mkdtemp(dir="."))
        stage.run(Context({"model": source.resolve()}, output.resolve(), on_progress=lambda text: None))
        source = output
    given = {name: array for name, array in feeds.items() if name not in importer.inputs}
    samples = Path(tempfile.mkdtemp(dir="."))
    with CallWriter(samples):  # Runners read their settings from the header.
        pass
    model = runner.load(Context({"model": source.resolve(), "samples": samples}, Path()))
    return model.call("serving_default", given)


def agree(found, expected, rtol: float) -> bool:
    def is_close(x: np.ndarray, wanted: np.ndarray) -> bool:
        if (x.shape, x.dtype) != (wanted.shape, wanted.dtype):
            return False
        if wanted.dtype.kind != "f":
            return np.array_equal(x, wanted)
        largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        return np.allclose(x, wanted, rtol, atol=1e-5 * min(largest, 100) + 1e-7, equal_nan=True)

    return all(is_close(np.asarray(found[name]), wanted) for name, wanted in expected.items())


def judge(case, backend: str) -> tuple[str, str]:
    """The outcome, and why."""
    (given, wanted), graph, source = case.data_sets[0], case.model.graph, Path("case.onnx")
    feeds, expected = named(graph.input, given), named(graph.output, wanted)
    onnx.save(case.model, source)
    parameters = {name: InputSpec(value=x.tolist()) for name, x in list(feeds.items())[1:] if x.size <= 16}
    stages, runner = BACKENDS[backend]
    for importer, outcome in zip((ImportOnnx(), ImportOnnx(inputs=parameters)), PASSED, strict=True):
        try:
            found = outputs(source, importer, [importer, *stages], runner, feeds)
        except BuildError as error:
            reason = gist(error.message)
            if parameters and re.search("constant|ahead of time|static|known", reason):
                continue
            return "refused", reason
        except Exception as error:
            return "fails when run", gist(f"{type(error).__name__}: {error}")
        if agree(found, expected, case.rtol):
            return outcome, ""
        try:
            reference = outputs(source, importer, [], importer.reference(), feeds)
        except CannotRun as error:
            return "silently wrong", gist(error)
        return "as onnxruntime" if agree(found, reference, case.rtol) else "caught by the check", ""
    return "refused", reason


def work(judge, case, backend: str) -> tuple[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        return judge(case, backend)


def measure(cases: dict, judge, backend: str, quiet) -> Counter:
    """In one worker, which is replaced if a runtime ends it. Outcomes that are not `quiet` are printed."""
    counts, pool = Counter(), None
    for name, case in cases.items():
        pool = pool or ProcessPoolExecutor(1, multiprocessing.get_context("fork"))
        try:
            outcome, reason = pool.submit(work, judge, case, backend).result()
        except BrokenProcessPool:
            outcome, reason, pool = "fails when run", "the process ended", None
        counts[outcome] += 1
        if outcome not in quiet:
            print(f"{name}: {outcome}. {reason}", flush=True)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backend", choices=BACKENDS, default="tflite")
    parser.add_argument("pattern", nargs="?", default="", help="only cases whose names match")
    arguments = parser.parse_args()
    with warnings.catch_warnings(action="ignore"):
        cases = [each for each in collect_testcases() if is_usual(each)]
    cases = {each.name: each for each in cases if re.search(arguments.pattern, each.name)}
    counts = measure(cases, judge, arguments.backend, PASSED)
    print(f"\nonnx {onnx.__version__}, {arguments.backend}, {len(cases)} cases")
    for outcome in (
        *PASSED,
        "refused",
        "fails when run",
        "as onnxruntime",
        "caught by the check",
        "silently wrong",
    ):
        print(f"{outcome:32}{counts[outcome]:5}{counts[outcome] / len(cases):8.1%}")


if __name__ == "__main__":
    main()
