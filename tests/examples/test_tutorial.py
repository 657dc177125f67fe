"""The outside backends, installed by pip into an environment of their own, and the tutorial on them."""

import hashlib
import json
import os
import re
import shlex
import shutil
import struct
import subprocess
import sys
import sysconfig
import venv
import zlib
from pathlib import Path

import numpy as np
import pytest

from modelbuild.testing import Workspace

REPOSITORY = Path(__file__).parents[2]
EXAMPLE, FIRMWARE = REPOSITORY / "examples/onnx", REPOSITORY / "examples/firmware"


def blocks(language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (REPOSITORY / "docs/tutorial.md").read_text(), re.M | re.S
    )


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Runs the Python of an environment that borrows this one's packages and adds the examples."""
    folder = tmp_path_factory.mktemp("onnx")
    venv.create(folder / "venv", symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": folder / "venv"}))
    borrowed = (path for path in sys.path if Path(path).name in ("site-packages", "dist-packages", "src"))
    (site / "borrowed.pth").write_text("\n".join(borrowed))
    variables = os.environ | Workspace(folder).environment

    def run(*arguments, cwd=folder, **more):
        command = [folder / "venv/bin/python", "-m", *arguments]
        return subprocess.run(command, cwd=cwd, env=variables | more, capture_output=True, text=True)

    options = ["--no-build-isolation", "--no-compile", "--constraint", EXAMPLE / "constraints.txt"]
    installed = run("pip", "install", *options, EXAMPLE, FIRMWARE)
    if installed.returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"pip failed: {installed.stderr}")
    return run


def test_the_example_passes_its_own_tests(python, tmp_path):
    done = python("pytest", "-p", "no:cacheprovider", "--basetemp", tmp_path, EXAMPLE)
    assert done.returncode == 0, done.stdout + done.stderr


def follow(session, python, workspace):
    """Runs the commands of a console block, and holds them to what it shows."""
    for step in session.split("$ build ")[1:]:
        command, *shown = step.splitlines()
        cache = str(workspace.cache_dir)
        done = python("modelbuild", *shlex.split(command), cwd=workspace.root, MODELBUILD_CACHE_DIR=cache)
        assert done.returncode == 0, done.stderr
        printed = [without_figures(line) for line in (done.stdout + done.stderr).splitlines()]
        assert [line for line in shown if without_figures(line) not in printed] == [], printed


def test_the_tutorials_commands_give_what_it_shows(python, workspace):
    shutil.copytree(REPOSITORY / "models", workspace.root / "models")
    workspace.write("try/BUILD.yaml", blocks("yaml")[0])
    follow(blocks("console")[0], python, workspace)
    scores = np.load(workspace.root / "scores.npz")["scores"]
    labels = np.load(workspace.root / "models/digits/test.npz")["labels"]
    assert np.mean(scores.argmax(axis=1) == labels) > 0.97


def test_a_backend_gets_a_checked_int8_flatbuffer_from_a_keras_file(python, workspace):
    import keras

    layers = [keras.Input([12]), keras.layers.Dense(16, "relu"), keras.layers.Dense(4, "softmax")]
    model, samples = keras.Sequential(layers), np.random.default_rng(0).normal(size=(100, 12))
    workspace.targets({})
    workspace.write("board/BUILD.yaml", blocks("yaml")[1])
    model.save(workspace.root / "board/gestures.keras")
    np.savez(workspace.root / "board/samples.npz", samples.astype(np.float32))
    follow(blocks("console")[1], python, workspace)

    update = (workspace.root / "build-out/board/gestures.bin").read_bytes()
    content = update[16:]
    assert struct.unpack("<4sIII", update[:16]) == (b"MODL", 3, len(content), zlib.crc32(content))
    report = json.loads((workspace.root / "build-out/board/gestures.report.json").read_text())
    assert (report["check"]["status"], report["tflite"]["runtime"]) == ("passed", "micro")
    assert report["check"]["checked"]["sha256"] == hashlib.sha256(content).hexdigest()
    assert [port["dtype"] for port in report["inputs"] + report["outputs"]] == ["int8", "int8"]


def without_figures(line):
    return re.sub(r"\d[\d.e-]*( [num]s)?", "#", line).split()


def test_the_tutorials_code_is_the_examples():
    files = [*EXAMPLE.rglob("*.py"), *FIRMWARE.rglob("*.py"), EXAMPLE / "pyproject.toml"]
    code = "".join(file.read_text() for file in files)
    quoted = blocks("(?:python|toml)")
    assert len(quoted) > 4
    assert [block for block in quoted if block not in code] == []
