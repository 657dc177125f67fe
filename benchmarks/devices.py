"""A real classifier on its real consumers: MediaPipe reading the JPEG files itself, and the GPU accelerator.

    MODELBUILD_TEST_DATA=... python benchmarks/devices.py MODEL.keras MEDIAPIPE_PYTHON [TARGET...]

The model takes ImageNet's images from 0 to 1. `MEDIAPIPE_PYTHON` is the Python of an environment that has
MediaPipe. The `gpu` target needs a Vulkan driver; see docs/phones.md.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

DATA = Path(os.environ["MODELBUILD_TEST_DATA"], "data/imagenet").resolve()
TASKS = Path(__file__).resolve().parents[1] / "tests/tflite/mediapipe_tasks.py"
FOR_MEDIAPIPE = {"options": {"task": "image_classifier"}, "check": {"data": str(DATA / "test")}}
TARGETS = {
    "float16": {"quantization": "float16", **FOR_MEDIAPIPE},
    "uint8": {
        "quantization": {"mode": "int8", "calibration": str(DATA / "calibration"), "io": "uint8"},
        **FOR_MEDIAPIPE,
    },
    "gpu": {"quantization": "float16", "options": {"accelerator": "gpu"}},
}


def mediapipe_accuracy(python: str, model: Path) -> float:
    images = sorted(path for path in (DATA / "test").glob("*/*") if path.is_file())
    jobs = json.dumps({"found": ["image_classifier", model, images]}, default=str)
    done = subprocess.run([python, TASKS], input=jobs, capture_output=True, text=True, check=True)
    found = json.loads(done.stdout)["found"]
    if isinstance(found, str):
        sys.exit(found)
    return sum(name == image.parent.name for (name, _), image in zip(found, images, strict=True)) / len(
        images
    )


def main(model: str, python: str, *names: str) -> None:
    defaults = {
        "source": str(Path(model).resolve()),
        "backend": "tflite",
        "preprocessing": {"mean": 0, "std": 255},
        "labels": str(DATA / "labels.txt"),
    }
    targets = {name: TARGETS[name] for name in names or TARGETS}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "BUILD.yaml").write_text(json.dumps({"defaults": defaults, "targets": targets}))
        subprocess.run([sys.executable, "-m", "modelbuild", "//..."], cwd=folder, check=True)
        for name in targets:
            report = json.loads(Path(folder, f"build-out/{name}.report.json").read_text())
            print(f"{name}: {report['check']['summary']}")
            if name == "gpu":
                print(f"  on {report['gpu']['device']}, with {len(report['gpu']['cpu_ops'])} ops on the CPU")
            else:
                accuracy = mediapipe_accuracy(python, Path(folder, f"build-out/{name}.tflite"))
                print(f"  MediaPipe, from the JPEG files: accuracy {accuracy:.2%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
