"""The cold time to build and check four variants of a model, against stock converter scripts.

    MODELBUILD_TEST_DATA=... python benchmarks/variants.py [MODEL...]

`build` starts with an empty cache and no warm worker, and does not refine. The stock scripts run in turn, and
check nothing.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from large_models import ensure

MODES = ("none", "float16", "dynamic", "int8")
SAMPLES = 100
MODELS = ("kws_savedmodel", "mobilenet_v2", "mobilenet_v2.keras")


def source_and_input(model: str) -> tuple[Path, str, tuple[int, ...]]:
    if model == "kws_savedmodel":
        corpus = Path(os.environ["MODELBUILD_TEST_DATA"], "corpus")
        return corpus / model / "saved_model", "input_1", (49, 10, 1)
    name = "input_layer" if model.endswith(".keras") else "image"
    return ensure("mobilenet_v2").with_name(model), name, (224, 224, 3)


def seconds(folder: Path, *command: str | Path) -> float:
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *command], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - start


def compare(model: str, folder: Path) -> list[str]:
    source, name, shape = source_and_input(model)
    source = source.resolve()
    samples = np.random.default_rng(0).uniform(-1, 1, (SAMPLES, *shape)).astype(np.float32)
    np.savez(folder / "samples.npz", allow_pickle=False, **{name: samples})
    targets = {mode: {"quantization": {"mode": mode}} for mode in MODES}
    targets["int8"]["quantization"] |= {"calibration": "samples.npz", "refine": False}
    defaults = {"source": str(source), "backend": "tflite"}
    (folder / "BUILD.yaml").write_text(
        json.dumps({"workspace": {}, "defaults": defaults, "targets": targets})
    )

    stock = (Path(__file__).resolve().with_name("stock_converter.py"), source, "samples.npz", ".")
    four = sum(seconds(folder, *stock, mode) for mode in MODES)
    one = seconds(folder, *stock, *MODES)
    # With --strict, a target that could not be checked fails the benchmark.
    flags = ("--strict", "--no-warm-workers", "--cache-dir", "cache")
    ours = seconds(folder, "-m", "modelbuild", "//:all", *flags)
    times = (f"{figure:.1f} s" for figure in (ours, four, one))
    return [model, *times, f"{ours / four:.2f}", f"{ours / one:.2f}"]


def main() -> None:
    print("| Model | `build` | Four scripts | One script | Ratio to four | Ratio to one |")
    print("|---" * 6 + "|")
    for model in sys.argv[1:] or MODELS:
        with tempfile.TemporaryDirectory() as folder:
            print("| " + " | ".join(compare(model, Path(folder))) + " |", flush=True)


if __name__ == "__main__":
    main()
