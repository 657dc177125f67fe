"""Sound and ruined quantizations of real classifiers, beside the figures that the default check judges by.

Takes a folder of `.keras` ImageNet classifiers for pixels from 0 to 1, and reads images from
MODELBUILD_TEST_DATA. All variants use plain rounding, which ruins some of them.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

MODES = ("float16", "dynamic", "int8", "weight_int4")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path)
    parser.add_argument("folder", type=Path, help="for the workspace")
    parser.add_argument("--every", type=int, default=1, help="take only every n-th test image")
    arguments = parser.parse_args()
    images = Path(os.environ["MODELBUILD_TEST_DATA"]).resolve() / "data/imagenet"
    test = arguments.folder / "test"
    test.mkdir(parents=True, exist_ok=True)
    for folder in sorted((images / "test").iterdir())[:: arguments.every]:
        if not (test / folder.name).exists():
            (test / folder.name).symlink_to(folder)

    defaults = {
        "backend": "tflite",
        "preprocessing": {"mean": 0, "std": 255},
        "labels": str(images / "labels.txt"),
        "check": {"data": "test"},
    }
    targets = {}
    for model in sorted(arguments.models.resolve().glob("*.keras")):
        for mode in MODES:
            samples = {"calibration": str(images / "calibration")} if mode == "int8" else {}
            plain = {"mode": mode, "refine": False, **samples}
            targets[f"{model.stem}_{mode}"] = {"source": str(model), "quantization": plain}
    build_file = {"workspace": {}, "defaults": defaults, "targets": targets}
    (arguments.folder / "BUILD.yaml").write_text(json.dumps(build_file))
    command = [sys.executable, "-m", "modelbuild", "//:all", "-k", "--json"]
    built = json.loads(subprocess.run(command, cwd=arguments.folder, stdout=subprocess.PIPE).stdout)

    print("| Target | Source | Artifact | Overturned | Noise | RMS error | Check |\n" + "|---" * 7 + "|")
    for target in built["targets"]:
        check = target["check"]
        if "outputs" in check:
            [output] = check["outputs"]
            shares = check["reference_accuracy"], check["accuracy"], output["overturned"]
            cells = [
                *(f"{share:.1%}" for share in shares),
                f"{output['noise']:.2g}",
                f"{output['rms_error']:.2g}",
            ]
            print("|", " | ".join([target["label"], *cells, check["status"]]), "|")


if __name__ == "__main__":
    main()
