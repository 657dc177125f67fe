"""How often the default check fails a sound conversion: small graphs of one op each, converted to TFLite.

Prints each graph that does not pass, and the counts. Name graphs to run only those.
"""

import argparse
import collections
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context
from pathlib import Path

from modelbuild_tf import ENVIRONMENT

os.environ.update(ENVIRONMENT, TF_CPP_MIN_LOG_LEVEL="3")

import tensorflow as tf
from in_process import default_verdict, run
from single_op_graphs import GRAPHS, WRONG

from modelbuild import BuildError
from modelbuild_check.stages import Samples
from modelbuild_tf.stages import ImportModel
from modelbuild_tflite.stages import Convert, Export, Run


def outcome(name: str) -> tuple[str, str]:
    function, *inputs = GRAPHS[name]
    specs = [tf.TensorSpec(shape, dtype, f"x{index}") for index, (shape, dtype) in enumerate(inputs)]
    traced = tf.function(lambda *x: tf.nest.flatten(function(*x)), input_signature=specs, autograph=False)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        source = scratch / "saved_model"
        tf.saved_model.save(tf.Module(), source, signatures=traced)
        importer = ImportModel(format="saved_model", static_loops=True, float32=True)
        try:
            imported = run(importer, scratch, model=source)
            model = run(Export(), scratch, model=run(Convert(), scratch, model=imported))
        except BuildError as error:
            return "not converted", error.message
        samples = run(Samples(), scratch, interface=imported)
        reference = run(importer.reference(), scratch, model=source, samples=samples)
        results = run(Run(), scratch, model=model, samples=samples, reference=reference)
        verdict = default_verdict(scratch, model=model, samples=samples, reference=reference, results=results)
    return verdict.status, verdict.reason or ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", default=list(GRAPHS))
    counts: collections.Counter[str] = collections.Counter()
    worker = None
    for name in parser.parse_args().graphs:
        worker = worker or ProcessPoolExecutor(1, get_context("fork"))
        try:
            status, reason = worker.submit(outcome, name).result()
        except BrokenProcessPool:
            status, reason, worker = "crashed", "", None
        if name in WRONG:
            status = "wrong, and failed" if status == "failed" else f"wrong, but {status}"
        counts[status] += 1
        if status != "passed":
            print(f"{name}: {status}: {reason.partition(chr(10))[0][:200]}", flush=True)
    print(", ".join(f"{count} {status}" for status, count in counts.most_common()))


if __name__ == "__main__":
    main()
