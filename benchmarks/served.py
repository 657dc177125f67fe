"""What the two benchmarks of serving share: their flags, their models, and building them."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from large_models import ensure, models_folder


def flags(description: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--prepare", action="store_true", help="make and build the models, and time nothing")
    parser.add_argument("--only", default="", metavar="REGEX", help="the rows to measure")
    return parser.parse_args()


def find_sources(names: Iterable[str]) -> dict[str, Path]:
    """SavedModels, made if they are missing. `kws_savedmodel` is left out without MODELBUILD_TEST_DATA."""
    sources = {}
    for name in names:
        if name == "mobilenet_v2":
            sources[name] = ensure(name)
        elif name != "kws_savedmodel":
            sources[name] = models_folder() / "served" / name
        elif data := os.environ.get("MODELBUILD_TEST_DATA"):
            sources[name] = Path(data, "corpus", name, "saved_model")
    if missing := [name for name, path in sources.items() if not path.exists()]:
        subprocess.run([sys.executable, __file__, *missing], check=True)
    return sources


def build(backend: str, targets: dict[str, Any]) -> Path:
    """The folder of the artifacts."""
    (folder := models_folder() / f"served-by-{backend}").mkdir(exist_ok=True)
    content = {"workspace": {}, "defaults": {"backend": backend}, "targets": targets}
    (folder / "BUILD.yaml").write_text(json.dumps(content, default=str))
    subprocess.run([sys.executable, "-m", "modelbuild", "//..."], cwd=folder, check=True, stdout=sys.stderr)
    return folder / "build-out"


def sample(shape: Any, rows: int = 1) -> Any:
    import numpy as np

    return np.random.default_rng(0).uniform(-1, 1, [size or rows for size in shape]).astype(np.float32)


def _save(folder: Path, names: list[str]) -> None:
    import keras
    import tensorflow as tf

    keras.utils.set_random_seed(0)

    def dense(units: int, activation: str | None = "relu") -> Any:
        # Zero biases would be folded away, and flatter the compiler.
        return keras.layers.Dense(units, activation, bias_initializer="random_normal")

    mlp = keras.Sequential(
        [keras.Input((64,), name="x"), dense(128), dense(128), dense(128), dense(10, None)]
    )
    lstm = keras.Sequential([keras.Input((100, 32), name="x"), keras.layers.LSTM(64), dense(10, None)])
    x = keras.Input((1024,), name="x")
    towers = [keras.Sequential([dense(1024) for _ in range(4)])(x) for _ in range(2)]
    branches = keras.Model(x, dense(10, None)(keras.layers.Concatenate()(towers)))
    models = {"mlp": mlp, "lstm": lstm, "branches": branches}
    wide = tf.constant(sample([8, 400_000]))

    def loop(step: Callable[..., Any]) -> Callable[[Any], Any]:
        def run(x: Any) -> Any:
            start = 0, tf.zeros(8)
            _, y = tf.while_loop(lambda i, _: i < tf.shape(x)[0], lambda i, y: (i + 1, step(x, i, y)), start)
            return y

        return run

    loops = {
        "map_fn": lambda x: tf.map_fn(lambda row: tf.tanh(row) * 2 + tf.reduce_sum(row), x),
        "while_cond": loop(
            lambda x, i, y: tf.cond(tf.reduce_sum(y) > 0, lambda: y + x[i], lambda: y / 2 - x[i])
        ),
        # Only one side reads a row, so both cannot be computed.
        "while_guard": loop(
            lambda x, i, y: tf.cond(tf.reduce_sum(y) > 0, lambda: y + x[i], lambda: y / 2 + 1)
        ),
        "heavy_steps": loop(lambda x, i, y: y / 2 + tf.reduce_mean(tf.sort(x[i][None] @ wide)[0, :8])),
    }
    for name in names:
        if name in models:
            models[name].export(folder / name, verbose=False)
        else:
            specs = [tf.TensorSpec([None, 8], name="x")]
            function = tf.function(
                lambda x, f=loops[name]: {"y": f(x)}, input_signature=specs, autograph=False
            )
            tf.saved_model.save(tf.Module(), str(folder / name), signatures=function)


if __name__ == "__main__":
    _save(models_folder() / "served", sys.argv[1:])
