"""A checked TFLite build against a stock converter script, which checks nothing.

Prints wall time on MobileNetV2, cold and after retraining, and peak memory on DistilBERT. Linux only.
"""

import argparse
import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from large_models import ensure

STOCK_SCRIPT = """
import sys, tensorflow as tf
source = sys.argv[1]
if source.endswith(".keras"):
    converter = tf.lite.TFLiteConverter.from_keras_model(tf.keras.models.load_model(source))
else:
    converter = tf.lite.TFLiteConverter.from_saved_model(source)
open("stock.tflite", "wb").write(converter.convert())
"""

# Writes copies in which every weight has moved, as it would have after more training.
RETRAIN_SCRIPT = """
import shutil, sys, tensorflow as tf
source, *copies = sys.argv[1:]
if source.endswith(".keras"):
    model = tf.keras.models.load_model(source)
    for copy in copies:
        model.set_weights([weight * 1.001 for weight in model.get_weights()])
        model.save(copy)
else:
    reader = tf.train.load_checkpoint(f"{source}/variables/variables")
    names = sorted(reader.get_variable_to_shape_map())
    values = [tf.constant(reader.get_tensor(name)) for name in names]
    for copy in copies:
        values = [value * 1.001 if value.dtype.is_floating else value for value in values]
        shutil.copytree(source, copy)
        prefix, slices = f"{copy}/variables/variables", [""] * len(names)
        tf.raw_ops.SaveV2(prefix=prefix, tensor_names=names, shape_and_slices=slices, tensors=values)
"""


class Project:
    """A workspace with one target, and a cache and workers of its own."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.environment = {
            **os.environ,
            "MODELBUILD_CACHE_DIR": str(folder / "cache"),
            "MODELBUILD_WORKERS_DIR": str(folder / "workers"),
        }
        self.environment.pop("PYTHONDONTWRITEBYTECODE", None)

    def stock(self, source: Path, watch_memory: bool = False) -> float:
        return self.run(["-c", STOCK_SCRIPT, source], watch_memory)

    def build(self, source: Path, *flags: str, watch_memory: bool = False) -> float:
        target = {"source": str(source), "backend": "tflite"}
        (self.folder / "BUILD.yaml").write_text(json.dumps({"workspace": {}, "targets": {"model": target}}))
        # With --strict, a build whose check did not run and pass is an error.
        return self.run(["-m", "modelbuild", "//:model", "--strict", *flags], watch_memory)

    def forget(self) -> None:
        self.run(["-m", "modelbuild", "shutdown"])
        for name in ("cache", "build-out"):
            shutil.rmtree(self.folder / name, ignore_errors=True)

    def run(self, arguments: list, watch_memory: bool = False) -> float:
        """Run Python, and return its seconds or else the peak bytes of all its processes together."""
        log = self.folder / "log"
        with log.open("w") as output:
            start = time.perf_counter()
            process = psutil.Popen(
                [sys.executable, *arguments],
                cwd=self.folder,
                env=self.environment,
                stdout=output,
                stderr=subprocess.STDOUT,
            )
            peak = 0
            while watch_memory and process.poll() is None:
                peak = max(peak, memory_in_use(process))
                time.sleep(0.02)
            if process.wait():
                sys.exit(log.read_text())
        return peak if watch_memory else time.perf_counter() - start


def memory_in_use(root: psutil.Process) -> int:
    """The proportional set size, which counts a page that forked processes share only once."""
    total = 0
    with contextlib.suppress(psutil.Error):
        for process in (root, *root.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total


def time_rows(project: Project, title: str, source: Path, rounds: int) -> list[str]:
    retrained = [project.folder / f"retrained_{index}{source.suffix}" for index in range(rounds)]
    project.run(["-c", RETRAIN_SCRIPT, source, *retrained])
    times = []
    for copy in retrained:
        project.forget()
        times.append((project.stock(source), project.build(source), project.build(copy)))
    stock, cold, warm = map(statistics.median, zip(*times, strict=True))
    return [
        row(f"{title}, cold", f"{stock:.1f} s", f"{cold:.1f} s", cold / stock, 0.9),
        row(f"{title}, retrained, warm workers", f"{stock:.1f} s", f"{warm:.1f} s", warm / stock, 0.4),
    ]


def memory_row(project: Project, source: Path) -> str:
    project.forget()
    stock = project.stock(source, watch_memory=True)
    ours = project.build(source, "--no-warm-workers", watch_memory=True)
    return row("DistilBERT, peak memory", f"{stock / 1e6:.0f} MB", f"{ours / 1e6:.0f} MB", ours / stock, 1.25)


def row(case: str, stock: str, ours: str, ratio: float, goal: float) -> str:
    return f"| {case} | {stock} | {ours} | {ratio:.2f} | {goal} |"


def main() -> None:
    cases = ("saved_model", "keras", "memory")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="times are the median of this many")
    parser.add_argument("--only", choices=cases)
    arguments = parser.parse_args()
    chosen = [arguments.only] if arguments.only else cases
    mobilenet = ensure("mobilenet_v2")
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        try:
            if "saved_model" in chosen:
                rows += time_rows(project, "MobileNetV2 SavedModel", mobilenet, arguments.rounds)
            if "keras" in chosen:
                rows += time_rows(
                    project, "MobileNetV2 `.keras`", mobilenet.with_suffix(".keras"), arguments.rounds
                )
            if "memory" in chosen:
                rows.append(memory_row(project, ensure("distilbert")))
        finally:
            project.forget()
    print(
        "| Case | Stock script | `build`, with its check | Ratio | Goal |",
        "|---|---|---|---|---|",
        *rows,
        sep="\n",
    )


if __name__ == "__main__":
    main()
