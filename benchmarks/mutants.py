"""How many damaged models the default check catches, and whether it fails any sound one.

Builds the models of MODELBUILD_TEST_DATA as they are, in float and quantized. Then damages each artifact
in every way of `mutations.py`, and judges it on that build's own samples. A mutant counts if it changes an
answer by over a thousandth, on inputs that are drawn apart from the check's.
"""

import argparse
import collections
import contextlib
import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from in_process import default_verdict, run
from mutations import MUTATIONS, mutant

from modelbuild_formats import Call, Interface
from modelbuild_tflite.stages import Run
from modelbuild_tflite.toolkit import flatbuffer, read_model, run_calls

# Publishes what the check was given, as `<name>.kept/`.
PLUGIN = """
import shutil
from dataclasses import dataclass
from modelbuild import Stage, hookimpl

@dataclass(frozen=True)
class Keep(Stage):
    name = "benchmark.keep"
    writes = ("model.kept",)

    def run(self, context):
        for name, folder in context.inputs.items():
            shutil.copytree(folder, context.output / "model.kept" / name)

@hookimpl(trylast=True)
def modelbuild_plan_check(plan):
    samples = next(each for each in plan.outputs if each.stage.name == "check.samples")
    models = [each for each in plan.chain if each.format == "tflite.model"]
    inputs = {"samples": samples, "reference": plan.run_reference(samples), "first": models[0]}
    plan.publish(plan.add(Keep(), last=models[-1], **inputs))
"""

#: Where the damage is done, by the kind of target.
PLACES = {
    "float": ("in a float model",),
    "dynamic": ("before the quantizer", "after the quantizer"),
    "int8": ("before the quantizer", "after the quantizer", "inside the quantizer"),
}


def sources(data: Path) -> dict[str, tuple[Path, dict]]:
    found = {folder.name: (folder, {"source": "saved_model"}) for folder in (data / "cases/twins").iterdir()}
    for group in (data / "corpus", data / "cases/models"):
        for name, row in json.loads((group / "models.json").read_text()).items():
            if row["expect"].get("tflite") == "match" and "int8_tflite" not in name:
                found[name] = group / name, row
    return dict(sorted(found.items()))


def build(root: Path, models: dict[str, tuple[Path, dict]]) -> list[dict]:
    (root / "keep.py").write_text(PLUGIN)
    (root / "BUILD.yaml").write_text("workspace: {plugins: [keep.py]}")
    for name, (folder, row) in models.items():
        targets = {
            "float": {},
            "dynamic": {"quantization": "dynamic"},
            "float16": {"quantization": "float16"},
        }
        if (folder / "calibration.npz").exists():
            targets["int8"] = {"quantization": {"mode": "int8", "calibration": "calibration.npz"}}
        (root / name).mkdir(exist_ok=True)
        for file in folder.iterdir():
            with contextlib.suppress(FileExistsError):
                (root / name / file.name).symlink_to(file)
        defaults = {"source": row["source"], "backend": "tflite"}
        (root / name / "BUILD.yaml").write_text(json.dumps({"defaults": defaults, "targets": targets}))
    command = [sys.executable, "-m", "modelbuild", *(f"//{name}:all" for name in models), "-k", "--json"]
    return json.loads(subprocess.run(command, cwd=root, capture_output=True).stdout)["targets"]


def other_calls(interface: Interface, folder: Path) -> list[Call]:
    """The model's recorded input, its real data, and random values of several magnitudes."""
    generator = np.random.default_rng(99)
    recorded = dict(np.load(folder / "expected.npz")) if (folder / "expected.npz").exists() else {}
    data = dict(np.load(folder / "test.npz")) if (folder / "test.npz").exists() else {}
    calls = []
    for signature in interface.signatures:
        ports = signature.inputs
        if all(f"in/{port.name}" in recorded for port in ports):
            calls.append(Call(signature.name, {port.name: recorded[f"in/{port.name}"] for port in ports}))
        if all(port.name in data for port in ports) and data:
            rows = generator.integers(len(data["labels"]), size=100)
            calls += [
                Call(signature.name, {port.name: data[port.name][[row]] for port in ports}) for row in rows
            ]
        for turn, scale in enumerate((0.1, 1, 1, 5, 20, 128) * 4):
            inputs = {}
            for port in ports:
                shape = [size or (48 if axis else 1) for axis, size in enumerate(port.shape or ())]
                if port.dtype == "float32" and not port.bounds:
                    inputs[port.name] = generator.normal(scale * (turn // 12), scale, shape)
                else:
                    inputs[port.name] = generator.integers(*port.bounds or (0, 1), shape, endpoint=True)
            calls.append(Call(signature.name, inputs))
    return calls


def answers(model: Path, sound: Path, folder: Path) -> Iterator[np.ndarray]:
    interface = Interface.read(sound)
    results = run_calls(model / "model.tflite", interface, other_calls(interface, folder))
    return (np.asarray(tensor, np.float64) for call in results for tensor in call.tensors.values())


@functools.lru_cache(2)
def sound_answers(sound: Path, folder: Path) -> list[np.ndarray]:
    return list(answers(sound, sound, folder))


def changes_an_answer(sound: Path, damaged: Path, folder: Path) -> bool:
    pairs = zip(sound_answers(sound, folder), answers(damaged, sound, folder), strict=True)
    return any(
        old.shape != new.shape or not np.allclose(old, new, 0, 1e-3 * np.abs(old).max(initial=0), True)
        for old, new in pairs
    )


def outcomes(
    kept: Path, folder: Path, places: tuple[str, ...], index: int, seed: int, sound_run: Path
) -> dict[str, str]:
    """What becomes of one kind of damage in each place."""
    found = {}
    with tempfile.TemporaryDirectory() as temporary:
        scratch, given = Path(temporary), {name: kept / name for name in ("samples", "reference")}
        for place in places:
            sound = kept / ("first" if place.startswith("before") else "last")
            generator = np.random.default_rng([seed, index, zlib.crc32(folder.name.encode())])
            if (model := mutant(read_model(sound), MUTATIONS[index], generator)) is None:
                continue
            damaged = Path(shutil.copytree(sound, scratch / place))
            (damaged / "model.tflite").unlink()
            flatbuffer.save(model, damaged / "model.tflite")
            try:
                counts = changes_an_answer(sound, damaged, folder)
            except (RuntimeError, ValueError):
                found[place] = "does not run"
                continue
            if not counts:
                found[place] = "changes nothing"
                continue
            results = run(Run(), scratch, model=damaged, **given)
            runs = {
                "in a float model": {"results": results},
                # The quantizer's output stays sound here, so that only the earlier fault can fail it.
                "before the quantizer": {"unquantized": results, "results": sound_run},
                "after the quantizer": {"quantized": sound_run, "later": results, "results": results},
                "inside the quantizer": {"results": results},
            }[place]
            verdict = default_verdict(scratch, model=kept / "last", **given, **runs)
            found[place] = "caught" if verdict.status == "failed" else "missed"
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", type=lambda text: Path(text).resolve(), help="for the workspace, which later runs reuse"
    )
    parser.add_argument("models", nargs="*", help="default: all")
    parser.add_argument("--seeds", type=int, default=1, help="mutants of each kind for each model")
    arguments = parser.parse_args()
    models = sources(Path(os.environ["MODELBUILD_TEST_DATA"]).resolve())
    models = {name: models[name] for name in arguments.models or models}
    arguments.folder.mkdir(parents=True, exist_ok=True)
    targets = build(arguments.folder, models)
    sound = [target for target in targets if target["check"]["status"] == "passed"]
    for target in (target for target in targets if target not in sound):
        print(f"{target['label']}: {(target['error'] or {}).get('message') or target['check']}")
    print(f"{len(sound)} of {len(targets)} undamaged targets pass", flush=True)

    counts: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    worker = None
    for target in sorted(sound, key=lambda target: target["size"]):
        name, kind = target["label"].removeprefix("//").split(":")
        if kind not in PLACES:
            continue
        kept = arguments.folder / "build-out" / name / f"{kind}.kept"
        given = {name: kept / name for name in ("samples", "reference")}
        sound_run = run(Run(), arguments.folder, model=kept / "last", **given)
        for index, seed in np.ndindex(len(MUTATIONS), arguments.seeds):
            worker = worker or ProcessPoolExecutor(1, get_context("spawn"))
            try:
                found = worker.submit(
                    outcomes, kept, models[name][0], PLACES[kind], index, seed, sound_run
                ).result()
            except BrokenProcessPool:
                found, worker = {PLACES[kind][0]: "does not run"}, None
            for place, outcome in found.items():
                counts[place][outcome] += 1
                if outcome == "missed":
                    print(f"missed {place}: {MUTATIONS[index].__name__} in {target['label']}", flush=True)
        shutil.rmtree(sound_run)
        print(target["label"], {place: dict(tally) for place, tally in counts.items()}, file=sys.stderr)
    for place, tally in counts.items():
        total = tally["caught"] + tally["missed"]
        rest = f"{tally['changes nothing']} more change nothing, and {tally['does not run']} do not run"
        print(f"{place}: {tally['caught']} of {total} caught ({tally['caught'] / max(total, 1):.1%}); {rest}")


if __name__ == "__main__":
    main()
