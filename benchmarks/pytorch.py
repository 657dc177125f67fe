"""Real models from the Hugging Face hub, built and checked, and set against litert-torch.

    python benchmarks/pytorch.py check [NAME...]                 # in float and `dynamic`
    python benchmarks/pytorch.py versus --peer PYTHON [NAME...]  # PYTHON has litert-torch installed

A build is cold: it has an empty cache and no warm worker. The peer converts, and checks nothing. Linux only.
"""

import argparse
import contextlib
import ctypes
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from huggingface_hub import snapshot_download
from timing import Time, in_turns

IMAGE = {"pixel_values": [1, 3, 224, 224]}
TOKENS = {"input_ids": [1, 64], "attention_mask": [1, 64]}
MODELS = {
    "resnet18": ("timm/resnet18.a1_in1k", IMAGE),
    "vit": ("google/vit-base-patch16-224", IMAGE),
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", TOKENS),
    "distilbert": ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", TOKENS),
    "whisper": ("openai/whisper-tiny", {"input_features": [1, 80, 3000]}),
    "distilgpt2": ("distilbert/distilgpt2", TOKENS),
}

# timm's folder names an architecture that transformers lacks, so it is built here.
RESNET = """
from torch import nn

class Block(nn.Module):
    def __init__(self, before, after):
        super().__init__()
        stride = after // before
        self.conv1, self.bn1 = nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after)
        self.conv2, self.bn2 = nn.Conv2d(after, after, 3, 1, 1, bias=False), nn.BatchNorm2d(after)
        narrowing = [nn.Conv2d(before, after, 1, stride, bias=False), nn.BatchNorm2d(after)]
        self.downsample = nn.Sequential(*narrowing * (stride > 1))

    def forward(self, x):
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()

class ResNet18(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        for index, width in enumerate((64, 128, 256, 512), 1):
            blocks = Block(max(width // 2, 64), width), Block(width, width)
            self.add_module(f"layer{index}", nn.Sequential(*blocks))
        self.fc = nn.Linear(512, 1000)

    def forward(self, pixel_values):
        x = nn.functional.max_pool2d(self.bn1(self.conv1(pixel_values)).relu(), 3, 2, 1)
        return self.fc(self.layer4(self.layer3(self.layer2(self.layer1(x)))).mean((2, 3)))
"""

PEER = """
import json, sys, litert_torch, torch
name, folder, shapes = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
if name == "resnet18":
    from resnet import ResNet18
    from safetensors.torch import load_file
    model = ResNet18()
    model.load_state_dict(load_file(f"{folder}/model.safetensors"))
else:
    import transformers
    config = transformers.AutoConfig.from_pretrained(folder)
    config.use_cache = False
    model = getattr(transformers, config.architectures[0]).from_pretrained(folder, config=config)
    model = model.get_encoder() if config.is_encoder_decoder else model
dtype = torch.int64 if "input_ids" in shapes else torch.float32
inputs = {name: torch.ones(shape, dtype=dtype) for name, shape in shapes.items()}
litert_torch.convert(model.eval(), sample_kwargs=inputs).export("peer.tflite")
"""


def declare(name: str, folder: Path, downloads: Path) -> Path:
    """Write a workspace with the targets `float` and `dynamic`, and give the model's own folder."""
    repository, shapes = MODELS[name]
    model = downloads / repository.partition("/")[2]
    if not (model / "model.safetensors").exists():
        snapshot_download(repository, local_dir=model, allow_patterns=["config.json", "model.safetensors"])
    source = {"path": str(model), "inputs": shapes}
    if name == "resnet18":
        (folder / "resnet.py").write_text(RESNET)
        source["module"] = "resnet.py:ResNet18"
    targets = {"float": {}, "dynamic": {"quantization": "dynamic"}}
    content = {"workspace": {}, "defaults": {"source": source, "backend": "tflite"}, "targets": targets}
    (folder / "BUILD.yaml").write_text(json.dumps(content))
    return model


def check(name: str, folder: Path) -> None:
    command = [sys.executable, "-m", "modelbuild", "//:all", "--strict", "--keep-going", "--json"]
    build = json.loads(subprocess.run(command, cwd=folder, capture_output=True).stdout)
    for target in build["targets"]:
        outcome = target["error"]["message"] if target["error"] else target["check"]["status"]
        report = folder / f"build-out/{target['label'][3:]}.report.json"
        summary = json.loads(report.read_text())["check"]["summary"] if report.exists() else ""
        print(
            f"{name} {target['label'][3:]}: {(target['size'] or 0) / 2**20:.1f} MiB, {outcome}: {summary}",
            flush=True,
        )


def versus(name: str, folder: Path, model: Path, peer: str) -> None:
    def build() -> Time:
        shutil.rmtree(folder / "cache", ignore_errors=True)
        cold = ["//:float", "--strict", "--no-warm-workers", "--cache-dir", "cache"]
        return timed([sys.executable, "-m", "modelbuild", *cold], folder)

    def convert() -> Time:
        return timed([peer, "-c", PEER, name, str(model), json.dumps(MODELS[name][1])], folder)

    ours, theirs = in_turns(build, convert)
    files = folder / "build-out/float.tflite", folder / "peer.tflite"
    rows = {
        "wall seconds": (ours.wall / 1000, theirs.wall / 1000),
        "CPU seconds": (ours.cpu / 1000, theirs.cpu / 1000),
        "MiB": [file.stat().st_size / 2**20 for file in files],
        "ms a call": latencies(files),
    }
    for title, (own, other) in rows.items():
        print(f"{name} {title}: {own:.1f} against {other:.1f}, ratio {own / other:.2f}", flush=True)


def timed(command: list[str], folder: Path) -> Time:
    """Workers that outlive their parent are adopted, so that their CPU time counts."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    with (folder / "log").open("w") as log:
        if subprocess.run(command, cwd=folder, stdout=log, stderr=log).returncode:
            sys.exit((folder / "log").read_text()[-3000:])
    wall = time.perf_counter() - start
    with contextlib.suppress(ChildProcessError):
        while os.wait():
            pass
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return Time(1000 * wall, 1000 * (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime))


def latencies(files: tuple[Path, ...]) -> list[float]:
    """The median CPU milliseconds of a call on one thread, with the files taking turns."""
    interpreters = [Interpreter(str(file), num_threads=1) for file in files]
    for interpreter in interpreters:
        interpreter.allocate_tensors()
        for port in interpreter.get_input_details():
            interpreter.set_tensor(port["index"], np.ones(port["shape"], port["dtype"]))
    times = [[] for _ in files]
    while len(times[0]) < 7 or sum(times[0]) < 2000:
        for interpreter, own in zip(interpreters, times, strict=True):
            start = time.process_time()
            interpreter.invoke()
            own.append(1000 * (time.process_time() - start))
    return [statistics.median(own) for own in times]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("action", choices=("check", "versus"))
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(MODELS))
    parser.add_argument("--peer", metavar="PYTHON")
    parser.add_argument("--downloads", type=Path, default=Path.home() / ".cache/modelbuild-benchmarks")
    arguments = parser.parse_intermixed_args()
    if arguments.action == "versus":
        if not arguments.peer:
            parser.error("`versus` needs --peer")
        set_child_subreaper = 36
        ctypes.CDLL(None).prctl(set_child_subreaper, 1)
    for name in arguments.names or MODELS:
        with tempfile.TemporaryDirectory() as scratch:
            model = declare(name, Path(scratch), arguments.downloads.absolute())
            if arguments.action == "check":
                check(name, Path(scratch))
            else:
                versus(name, Path(scratch), model, arguments.peer)


if __name__ == "__main__":
    main()
