"""Size and output error of each quantization mode without refinements, as ratios to the stock converter's.

    MODELBUILD_TEST_DATA=... python benchmarks/quantization.py [--recipes] [--keep FOLDER] [MODEL...]

Both tools calibrate on the same samples. The error is the root-mean-square difference from the float
model on other samples. `--recipes` adds ai-edge-quantizer's figures, by which it was not chosen.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from large_models import ensure
from numpy.typing import NDArray

Samples = dict[str, NDArray[Any]]

MODES = ("float16", "dynamic", "int8", "int16x8")
#: Below this, an error is float rounding: nothing was quantized.
ERROR_FLOOR = 1e-5


class Signal(NamedTuple):
    """Made-up samples for a model that comes with none."""

    name: str
    shape: tuple[int, ...]
    low: float
    high: float
    number: int = 200

    def samples(self) -> Samples:
        """Noise at several scales and strengths, which drives a network harder than white noise does."""
        random = np.random.default_rng(0)
        noise = random.normal(size=(self.number, *self.shape))
        for axis, length in enumerate(self.shape[:-1], 1):
            noise += random.uniform(0, 1) * noise.cumsum(axis) / np.sqrt(length) * 4
        strengths = random.uniform(0.1, 0.6, (self.number, *[1] * len(self.shape)))
        unit = (1 + np.tanh(noise * strengths)) / 2
        return {self.name: (self.low + (self.high - self.low) * unit).astype(np.float32)}


#: The corpus's trained models that the stock converter takes. None stands for a model's own data.
CORPUS = {
    "hand_keypoint_h5": None,
    "point_history_h5": None,
    "mnist_fc_frozen": Signal("X", (784,), 0, 1),
    "kws_savedmodel": Signal("input_1", (49, 10, 1), -20, 20),
    "resnet8_h5": Signal("input_1", (32, 32, 3), 0, 255),
    "vww_h5": Signal("input_1", (96, 96, 3), 0, 1),
    "basic_pitch": Signal("input_2", (43844, 1), -1, 1, 8),
}
MODELS = (*CORPUS, "mobilenet_v2", "resnet18", "distilbert")


class Figures(NamedTuple):
    size: int
    error: float


def source_and_samples(model: str) -> tuple[dict[str, Any], Samples]:
    """The target's `source`, and samples of which the first half calibrates and the second half tests."""
    if model in ("mobilenet_v2", "resnet18"):
        return {"path": str(ensure(model))}, Signal("image", (224, 224, 3), -2, 2, 16).samples()
    if model == "distilbert":
        random = np.random.default_rng(0)
        mask = (np.arange(128) < random.integers(32, 129, (8, 1))).astype(np.int32)
        ids = random.integers(1000, 20000, mask.shape, np.int32) * mask
        return {"path": str(ensure(model))}, {"token_ids": ids, "padding_mask": mask}
    folder = Path(os.environ["MODELBUILD_TEST_DATA"], "corpus", model).resolve()
    source = json.loads((folder.parent / "models.json").read_text())[model]["source"]
    source = {"path": source} if isinstance(source, str) else source
    source["path"] = str(folder / source["path"])
    if signal := CORPUS[model]:
        return source, signal.samples()
    halves = [np.load(folder / name)["input_1"][:500] for name in ("calibration.npz", "test.npz")]
    return source, {"input_1": np.concatenate(halves)}


def recipes() -> dict[str, Any]:
    from ai_edge_quantizer import recipe

    halves = {"num_bits": 16, "dtype": "FLOAT"}
    config = {"weight_tensor_config": halves, "compute_precision": "FLOAT", "explicit_dequantize": True}
    return {
        "float16": [{"regex": ".*", "operation": "*", "algorithm_key": "float_casting", "op_config": config}],
        "dynamic": recipe.dynamic_wi8_afp32(),
        "int8": recipe.static_wi8_ai8(),
        "int16x8": recipe.static_wi8_ai16(),
    }


def run_stock_converter(folder: Path, source: str) -> None:
    """A mode that fails or crashes leaves an empty file, and the next ones get a new process."""
    script = Path(__file__).resolve().with_name("stock_converter.py")
    while missing := [mode for mode in MODES if not (folder / f"{mode}.tflite").exists()]:
        with (folder / "stock.log").open("ab") as log:
            command = [sys.executable, str(script), source, "samples.npz", ".", *missing]
            subprocess.run(command, cwd=folder, stdout=log, stderr=log, check=False)
        if failed := [mode for mode in missing if not (folder / f"{mode}.tflite").exists()]:
            (folder / f"{failed[0]}.tflite").touch()


def build(folder: Path, source: dict[str, Any], with_recipes: bool) -> None:
    quantizations: dict[str, dict[str, Any]] = {
        mode: {"mode": mode, "refine": False} for mode in ("none", *MODES)
    }
    for mode, rules in recipes().items() if with_recipes else ():
        (folder / f"{mode}.json").write_text(json.dumps(rules))
        quantizations[f"recipe_{mode}"] = {"recipe": f"{mode}.json"}
    targets = {
        name: {"quantization": keys | {"calibration": "samples.npz"}} for name, keys in quantizations.items()
    }
    defaults = {"source": source, "backend": "tflite", "check": False}
    (folder / "BUILD.yaml").write_text(
        json.dumps({"workspace": {}, "defaults": defaults, "targets": targets})
    )
    with (folder / "build.log").open("wb") as log:
        command = [sys.executable, "-m", "modelbuild", "//:all", "--keep-going", "--cache-dir", "cache"]
        subprocess.run(command, cwd=folder, stdout=log, stderr=log, check=False)


def outputs(path: Path, samples: Samples) -> NDArray[Any]:
    """All outputs for all samples, as one vector of real values."""
    interpreter = Interpreter(str(path))
    # The stock converter may rename a single input, and gives a frozen graph no signature.
    if interpreter.get_signature_list():
        runner = interpreter.get_signature_runner("serving_default")
        inputs, results = runner.get_input_details(), runner.get_output_details()
        del runner  # The interpreter refuses to allocate while it lives.
    else:
        inputs, results = (
            {port["name"]: port for port in ports}
            for ports in (interpreter.get_input_details(), interpreter.get_output_details())
        )
    interpreter.allocate_tensors()
    values = []
    for index in range(len(next(iter(samples.values())))):
        for name, port in inputs.items():
            given = samples[name] if len(samples) > 1 else next(iter(samples.values()))
            interpreter.set_tensor(port["index"], stored(given[index : index + 1], port))
        interpreter.invoke()
        values += [
            real(interpreter.get_tensor(results[name]["index"]), results[name]) for name in sorted(results)
        ]
    return np.concatenate(values, axis=None)


def stored(values: NDArray[Any], port: dict[str, Any]) -> NDArray[Any]:
    scale, zero_point = port["quantization"]
    if not scale:
        return values
    limits = np.iinfo(port["dtype"])
    return np.asarray(np.rint(values / scale + zero_point).clip(limits.min, limits.max), port["dtype"])


def real(values: NDArray[Any], port: dict[str, Any]) -> NDArray[Any]:
    scale, zero_point = port["quantization"]
    return np.asarray((values.astype(np.float32) - zero_point) * scale) if scale else values


def measure(path: Path, samples: Samples, expected: NDArray[Any]) -> Figures | None:
    """None if the tool made nothing that runs."""
    try:
        error = float(np.linalg.norm(outputs(path, samples) - expected) / np.linalg.norm(expected))
    except (RuntimeError, ValueError):
        return None
    return Figures(path.stat().st_size, error) if np.isfinite(error) else None


def ratios(figures: Figures | None, stock: Figures | None) -> list[str]:
    if figures is None or stock is None:
        return ["fails" if figures is None else "stock fails"] * 2
    errors = max(figures.error, ERROR_FLOOR) / max(stock.error, ERROR_FLOOR)
    return [f"{figures.size / stock.size:.3f}", f"{errors:.2f}"]


def compare(model: str, folder: Path, with_recipes: bool) -> Iterator[list[str]]:
    source, samples = source_and_samples(model)
    calibration, test = ({name: np.split(x, 2)[half] for name, x in samples.items()} for half in (0, 1))
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / "samples.npz", allow_pickle=False, **calibration)
    run_stock_converter(folder, source["path"])
    build(folder, source, with_recipes)
    expected = outputs(folder / "build-out/none.tflite", test)
    for mode in MODES:
        stock, ours, recipe = (
            measure(folder / f"{name}.tflite", test, expected)
            for name in (mode, f"build-out/{mode}", f"build-out/recipe_{mode}")
        )
        figures = [f"{ours.size:,}", f"{ours.error:.2g}"] if ours else ["fails"] * 2
        yield [model, mode, *figures, *ratios(ours, stock), *(ratios(recipe, stock) if with_recipes else ())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", default=MODELS, metavar="MODEL", help=", ".join(MODELS))
    parser.add_argument("--recipes", action="store_true", help="also measure ai-edge-quantizer")
    parser.add_argument("--keep", metavar="FOLDER", help="keep all results and logs here, and reuse them")
    arguments = parser.parse_args()
    header = ["Model", "Mode", "Bytes", "Error", "Size / stock", "Error / stock"]
    header += ["Recipe size / stock", "Recipe error / stock"] if arguments.recipes else []
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as scratch:
            for row in compare(model, Path(arguments.keep or scratch, model), arguments.recipes):
                print("| " + " | ".join(row) + " |", flush=True)


if __name__ == "__main__":
    main()
