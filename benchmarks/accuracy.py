"""What quantization costs pretrained classifiers: top-1, size, latency and build time, beside the stock int8.

    MODELBUILD_TEST_DATA=... python benchmarks/accuracy.py [--keep FOLDER] [MODEL...]

A model is one of the names below, or the path of another ImageNet classifier: a `.keras` file that takes
`image`, [batch, 224, 224, 3] in RGB from 0 to 1. Both tools calibrate on the same samples, on which the
timed build is also checked. Top-1 is counted here, on other samples.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray
from PIL import Image

Inputs = dict[str, NDArray[Any]]

CLASSIFIERS = ("mobilenet_v2", "mobilenet_v3_small", "efficientnet_b0")
DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
TOKENS = 64
LATENCY_ROUNDS = 30


class Task(NamedTuple):
    """The keys that all targets share, each target's `quantization`, and the test samples."""

    keys: dict[str, Any]
    modes: dict[str, dict[str, Any]]
    inputs: Inputs
    labels: NDArray[Any]


def data() -> Path:
    return Path(os.environ["MODELBUILD_TEST_DATA"], "data").resolve()


def images(split: str) -> tuple[Inputs, NDArray[Any]]:
    names = (data() / "imagenet/labels.txt").read_text().split()
    paths = sorted((data() / "imagenet" / split).glob("*/*"))
    pixels = np.stack([np.asarray(Image.open(path).convert("RGB")) for path in paths])
    return {"image": pixels / np.float32(255)}, np.array([names.index(path.parent.name) for path in paths])


def classifier(model: str, folder: Path) -> Task:
    source = Path(model).resolve() if model.endswith(".keras") else folder / f"{model}.keras"
    if not source.exists():
        run(folder, data() / "pretrained.py", folder, model)
    np.savez(folder / "calibration.npz", allow_pickle=False, **images("calibration")[0])
    keys = {
        "source": str(source),
        "preprocessing": {"std": 255},
        "labels": str(data() / "imagenet/labels.txt"),
    }
    samples = {"calibration": str(data() / "imagenet/calibration")}
    modes: dict[str, dict[str, Any]] = {"int8": {"require_integer": True, **samples}, "weight_int4": samples}
    return Task(keys, modes, *images("test"))


def distilbert(folder: Path) -> Task:
    from huggingface_hub import snapshot_download
    from transformers import AutoTokenizer

    files = ["config.json", "model.safetensors", "vocab.txt", "tokenizer_config.json"]
    tokenizer = AutoTokenizer.from_pretrained(
        snapshot_download(DISTILBERT, allow_patterns=files, local_dir=folder / "model")
    )

    def sentences(split: str) -> tuple[Inputs, NDArray[Any]]:
        rows = [line.rsplit("\t", 1) for line in (data() / f"sst2/{split}.tsv").read_text().splitlines()]
        tokens = tokenizer(
            [text for text, _ in rows], padding="max_length", truncation=True, max_length=TOKENS
        )
        inputs = {name: np.array(tokens[name]) for name in ("input_ids", "attention_mask")}
        return inputs, np.array([int(label) for _, label in rows])

    calibration, _ = sentences("calibration")
    np.savez(folder / "calibration.npz", allow_pickle=False, **calibration)
    source = {"path": "model", "inputs": {name: {"shape": [1, TOKENS]} for name in calibration}}
    modes = {mode: {"calibration": "calibration.npz"} for mode in ("dynamic", "int8", "weight_int4")}
    return Task({"source": source, "check": False}, modes, *sentences("test"))


def run(folder: Path, *command: str | Path) -> float:
    """Returns the seconds that it took."""
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *command], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - start


def top_1(runner: Any, task: Task) -> float:
    results = (
        runner(**{name: values[index : index + 1] for name, values in task.inputs.items()})
        for index in range(len(task.labels))
    )
    return 100 * float(np.mean([result.popitem()[1].argmax() for result in results] == task.labels))


def latencies(runners: dict[str, Any], task: Task) -> dict[str, float]:
    """Median CPU seconds of a call on one thread, taking the models in turn."""
    inputs = {name: values[:1] for name, values in task.inputs.items()}
    times: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(LATENCY_ROUNDS):
        for name, runner in runners.items():
            runner(**inputs)  # Brings its weights back into the caches.
            start = time.process_time()
            runner(**inputs)
            times[name].append(time.process_time() - start)
    return {name: statistics.median(each) for name, each in times.items()}


def compare(model: str, folder: Path) -> Iterator[list[str]]:
    folder.mkdir(parents=True, exist_ok=True)
    task = distilbert(folder) if model == "distilbert" else classifier(model, folder)
    targets = {mode: {"quantization": {"mode": mode, **keys}} for mode, keys in task.modes.items()}
    workspace = {"workspace": {}, "defaults": {"backend": "tflite", **task.keys}}
    unchecked = {name: keys | {"check": False} for name, keys in {"float": {}, **targets}.items()}
    (folder / "BUILD.yaml").write_text(
        json.dumps(workspace | {"targets": unchecked | {"int8": targets["int8"]}})
    )
    paths, builds = {name: folder / f"build-out/{name}.tflite" for name in unchecked}, {}
    with tempfile.TemporaryDirectory() as cache:
        build = ("-m", "modelbuild", "--no-warm-workers", "--cache-dir", cache)
        if model != "distilbert":
            script = Path(__file__).resolve().with_name("stock_converter.py")
            builds["stock int8"] = run(folder, script, task.keys["source"], "calibration.npz", ".", "int8")
            builds["int8"] = run(folder, *build, "//:int8")
            paths["stock int8"] = folder / "int8.tflite"
        run(folder, *build, "//:all")

    runners = {
        name: Interpreter(str(path)).get_signature_runner("serving_default") for name, path in paths.items()
    }
    times = latencies(runners, task)
    for name, path in paths.items():
        peer = "stock int8" if name == "int8" and builds else "float"
        seconds = f"{builds[name]:.0f} s" if name in builds else ""
        yield [
            Path(model).stem,
            name,
            f"{top_1(runners[name], task):.1f}",
            f"{path.stat().st_size / paths['float'].stat().st_size:.3f}",
            f"{times[name] / times[peer]:.2f} of {peer}",
            seconds,
        ]


def main() -> None:
    models = (*CLASSIFIERS, "distilbert")
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", default=models, metavar="MODEL", help=", ".join(models))
    parser.add_argument("--keep", metavar="FOLDER", help="keep the models and the artifacts here")
    arguments = parser.parse_args()
    print("| Model | Variant | Top-1 | Size / float | Latency | Cold build |\n" + "|---" * 6 + "|")
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as scratch:
            for row in compare(model, Path(arguments.keep or scratch, Path(model).stem).resolve()):
                print("| " + " | ".join(row) + " |", flush=True)


if __name__ == "__main__":
    main()
