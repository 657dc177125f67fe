"""The MLRT runtime against the same SavedModel. Prints a Markdown table.

    python benchmarks/mlrt.py

`kws_savedmodel` is taken from MODELBUILD_TEST_DATA, and left out without it. oneDNN is off unless
TF_ENABLE_ONEDNN_OPTS says otherwise.
"""

from __future__ import annotations

import gc
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from large_models import ensure
from timing import Call, Time, cells, in_turns, median, timed, turn_of

T = TypeVar("T")

CLIENTS = 32
#: The rows that each loop is given. Other unknown sizes are 1.
STEPS = {"map_fn": 2000, "while_cond": 2000, "while_guard": 2000, "heavy_steps": 16}
LOADED = ("mlp", "lstm", "mobilenet_v2", "kws_savedmodel")
WITH_STREAMS = ("mlp", "mobilenet_v2", "branches", "heavy_steps")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        made = ["mlp", "branches", "lstm", *STEPS]
        sources = {**{name: folder / name for name in made}, "mobilenet_v2": ensure("mobilenet_v2")}
        if data := os.environ.get("MODELBUILD_TEST_DATA"):
            sources["kws_savedmodel"] = Path(data, "corpus/kws_savedmodel/saved_model")
        (folder / "sources.json").write_text(json.dumps({key: str(path) for key, path in sources.items()}))
        child("save", folder, *made)
        build(folder, sources)
        child("measure", folder)


def child(*arguments: object) -> None:
    environment = {"TF_ENABLE_ONEDNN_OPTS": "0", **os.environ, "TF_CPP_MIN_LOG_LEVEL": "3"}
    subprocess.run([sys.executable, __file__, *map(str, arguments)], env=environment, check=True)


def build(folder: Path, sources: dict[str, Path]) -> None:
    targets: dict[str, Any] = {name: {"source": str(path)} for name, path in sources.items()}
    targets["mlp_batched"] = {**targets["mlp"], "options": {"batching": {"max_batch_size": CLIENTS}}}
    for name in WITH_STREAMS:
        targets[f"{name}_serial"] = {**targets[name], "options": {"streams": False}}
    content = {"workspace": {}, "defaults": {"backend": "mlrt"}, "targets": targets}
    (folder / "BUILD.yaml").write_text(json.dumps(content))
    subprocess.run([sys.executable, "-m", "modelbuild", "//..."], cwd=folder, check=True, stdout=sys.stderr)


def save(folder: Path, names: list[str]) -> None:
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
            return tf.while_loop(lambda i, _: i < tf.shape(x)[0], lambda i, y: (i + 1, step(x, i, y)), start)[
                1
            ]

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


def measure(folder: Path) -> Iterator[str]:
    import modelbuild_mlrt.runtime.model  # noqa: F401  (imports are not timed)

    sources = {name: Path(path) for name, path in json.loads((folder / "sources.json").read_text()).items()}
    bundles = folder / "build-out"
    # Forking is safe only before TensorFlow has run anything.
    for name in (name for name in LOADED if name in sources):
        loads = [(saved_model, sources[name]), (bundle, bundles / f"{name}.mlrt")]
        peer, ours = zip(*([forked(first_call, *load) for load in loads] for _ in range(5)), strict=True)
        yield f"Load and first call | {name} | {cells(median(list(peer)), median(list(ours)))}"
    for name in (name for name in sources if name not in ("branches", "heavy_steps")):
        rows = STEPS.get(name, 1)
        pair = saved_model(sources[name], rows), bundle(bundles / f"{name}.mlrt", rows)
        yield f"Latency | {name} | {latencies(*pair)}"
    servers = saved_model(sources["mlp"]), bundle(bundles / "mlp_batched.mlrt")
    times = in_turns(*(partial(time_per_call, call) for call in servers))
    yield f"Time per call, {CLIENTS} clients, batched | mlp | {cells(*times)}"
    for name in WITH_STREAMS:
        calls = (bundle(bundles / f"{name}{suffix}.mlrt", STEPS.get(name, 1)) for suffix in ("_serial", ""))
        yield f"Latency with streams | {name} | {latencies(*calls)}"
    yield f"Memory kept by each load and unload | lstm | | {leak(bundles / 'lstm.mlrt'):.4f} MB | |"


def saved_model(path: Path, rows: int = 1) -> Call:
    """From arrays to arrays, as the bundle's signature is."""
    import tensorflow as tf

    model = tf.saved_model.load(str(path))
    signature = model.signatures["serving_default"]
    inputs = {
        name: sample(spec.shape, rows) for name, spec in signature.structured_input_signature[1].items()
    }

    def call(model: object = model) -> object:
        outputs = signature(**{name: tf.convert_to_tensor(array) for name, array in inputs.items()})
        return {name: tensor.numpy() for name, tensor in outputs.items()}

    return call


def bundle(path: Path, rows: int = 1) -> Call:
    import modelbuild_mlrt

    signature = modelbuild_mlrt.load(path).signatures["serving_default"]
    inputs = {spec.name: sample(spec.shape, rows) for spec in signature.inputs}
    return lambda: signature(**inputs)


def sample(shape: Any, rows: int = 1) -> Any:
    import numpy as np

    return np.random.default_rng(0).uniform(-1, 1, [size or rows for size in shape]).astype(np.float32)


def forked(function: Callable[..., T], *arguments: object) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        return process.submit(function, *arguments).result()


def first_call(load: Callable[[Path], Call], path: Path) -> Time:
    import tensorflow as tf

    tf.add(1.0, 1.0)  # TensorFlow finishes starting on its first op.
    loaded: list[Call] = []  # Unloading is not timed.
    return timed(lambda: loaded.append(load(path)) or loaded[0]())


def latencies(peer: Call, ours: Call) -> str:
    return cells(*in_turns(partial(turn_of, peer), partial(turn_of, ours)))


def leak(path: Path, loads: int = 80) -> float:
    """Megabytes of resident memory, once the first loads have filled the allocator's pools."""

    def resident_after_loading() -> int:
        for _ in range(loads):
            bundle(path)()
        gc.collect()
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    before = resident_after_loading()
    return (resident_after_loading() - before) / loads / 1e6


def time_per_call(call: Call, seconds: float = 0.5) -> Time:
    call()
    counts = [0] * CLIENTS
    start, cpu = time.perf_counter(), time.process_time()

    def client(number: int) -> None:
        while time.perf_counter() < start + seconds:
            call()
            counts[number] += 1

    threads = [threading.Thread(target=client, args=(number,)) for number in range(CLIENTS)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    spent = time.perf_counter() - start, time.process_time() - cpu
    return Time(*(each / sum(counts) * 1e3 for each in spent))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["save", workspace, *names]:
            save(Path(workspace), names)
        case ["measure", workspace]:
            print("| Measure | Model | Peer | MLRT | Ratio | Ratio of CPU time |\n" + "|---" * 6 + "|")
            for row in measure(Path(workspace)):
                print(f"| {row} |", flush=True)
        case _:
            main()
