"""The MLRT runtime against the same SavedModel. Prints a Markdown table.

oneDNN is off unless TF_ENABLE_ONEDNN_OPTS says otherwise.
"""

from __future__ import annotations

import gc
import multiprocessing
import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from served import build, find_sources, flags, sample
from timing import Call, Time, cells, in_turns, timed, turn_of

T = TypeVar("T")

CLIENTS = 32
#: The rows that each loop is given. Other unknown sizes are 1.
STEPS = {"map_fn": 2000, "while_cond": 2000, "while_guard": 2000, "heavy_steps": 16}
LOADED = ("mlp", "lstm", "mobilenet_v2", "kws_savedmodel")
WITH_STREAMS = ("mlp", "mobilenet_v2", "branches", "heavy_steps")


def main() -> None:
    asked = flags(__doc__)
    sources = find_sources([*LOADED, *STEPS, "branches"])
    targets: dict[str, Any] = {name: {"source": path} for name, path in sources.items()}
    targets["mlp_batched"] = {**targets["mlp"], "options": {"batching": {"max_batch_size": CLIENTS}}}
    for name in WITH_STREAMS:
        targets[f"{name}_serial"] = {**targets[name], "options": {"streams": False}}
    built = build("mlrt", targets)
    if asked.prepare:
        return
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    import modelbuild_mlrt.runtime.model  # noqa: F401  (imports are not timed)

    print("| Measure | Model | Peer | MLRT | Ratio | Ratio of CPU time |\n" + "|---" * 6 + "|")
    for title, measure in rows(sources, {name: built / f"{name}.mlrt" for name in targets}):
        if re.search(asked.only, title):
            print(f"| {title} | {measure()} |", flush=True)


def rows(sources: dict[str, Path], bundles: dict[str, Path]) -> Iterator[tuple[str, Callable[[], str]]]:
    def beside_source(name: str, target: str) -> tuple[Call, Call]:
        return partial(saved_model, sources[name], STEPS.get(name, 1)), loader(name, target)

    def loader(name: str, target: str) -> Call:
        return partial(bundle, bundles[target], STEPS.get(name, 1))

    # These come first, because forking is safe only before TensorFlow has run anything.
    for name in (name for name in LOADED if name in sources):
        yield f"Load and first call | {name}", partial(first_calls, *beside_source(name, name))
    yield "Memory kept by each load and unload | lstm", partial(forked, leak, bundles["lstm"])
    for name in (name for name in sources if name not in ("branches", "heavy_steps")):
        yield f"Latency | {name}", partial(later_calls, turn_of, *beside_source(name, name))
    batched = beside_source("mlp", "mlp_batched")
    yield f"Time per call, {CLIENTS} clients, batched | mlp", partial(later_calls, time_per_call, *batched)
    for name in WITH_STREAMS:
        loaders = loader(name, f"{name}_serial"), loader(name, name)
        yield f"Latency with streams | {name}", partial(later_calls, turn_of, *loaders)


def first_calls(*loaders: Callable[[], Call]) -> str:
    return cells(*in_turns(*(partial(forked, first_call, load) for load in loaders)))


def later_calls(turn: Callable[[Call], Time], *loaders: Callable[[], Call]) -> str:
    return cells(*in_turns(*(partial(turn, load()) for load in loaders)))


def saved_model(path: Path, rows: int) -> Call:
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


def bundle(path: Path, rows: int) -> Call:
    import modelbuild_mlrt

    signature = modelbuild_mlrt.load(path).signatures["serving_default"]
    inputs = {spec.name: sample(spec.shape, rows) for spec in signature.inputs}
    return lambda: signature(**inputs)


def forked(function: Callable[..., T], *arguments: object) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        return process.submit(function, *arguments).result()


def first_call(load: Callable[[], Call]) -> Time:
    import tensorflow as tf

    tf.add(1.0, 1.0)  # TensorFlow finishes starting on its first op.
    loaded: list[Call] = []  # Unloading is not timed.
    return timed(lambda: loaded.append(load()) or loaded[0]())


def leak(path: Path, loads: int = 80) -> str:
    """Resident memory, once the first loads have filled the allocator's pools."""

    def resident_after_loading() -> int:
        for _ in range(loads):
            bundle(path, 1)()
        gc.collect()
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    before = resident_after_loading()
    return f"| {(resident_after_loading() - before) / loads:,.0f} bytes | |"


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
    main()
