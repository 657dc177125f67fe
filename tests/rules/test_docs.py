"""The docs' own files and commands, run as they are written."""

import gzip
import hashlib
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np

DOCS = Path(__file__).parents[2] / "docs"


def files_of(page):
    return dict(re.findall(r"^`([\w.]+)`:\n\n```\w+\n(.*?)```", (DOCS / page).read_text(), re.S | re.M))


def commands_of(page):
    blocks = re.findall(r"```sh\n(.*?)```", (DOCS / page).read_text(), re.S)
    return [shlex.split(line)[1:] for block in blocks for line in block.splitlines()]


def write_data(workspace):
    """Two classes that lie far apart."""
    rng = np.random.default_rng(0)
    (workspace.root / "data").mkdir()
    for name in ("train", "calibration", "test"):
        labels = rng.integers(2, size=128)
        x = rng.normal(4 * labels[:, None] - 2, 0.5, (128, 4)).astype("float32")
        np.savez(
            workspace.root / f"data/{name}.npz", x=x, **({} if name == "calibration" else {"labels": labels})
        )
    workspace.write("labels.txt", "low\nhigh\n")


def test_the_pipeline(workspace, server, tmp_path):
    import keras

    base = keras.Sequential([keras.Input((4,), name="x"), keras.layers.Dense(2, "softmax")])
    base.save(tmp_path / "base.keras")
    content = server.files["/base.keras"] = (tmp_path / "base.keras").read_bytes()
    write_data(workspace)
    for name, text in files_of("pipeline.md").items():
        text = text.replace("https://example.com", server.url)
        workspace.write(name, text.replace("PASTE", hashlib.sha256(content).hexdigest()))
    workspace.environment.update(no_proxy="*", PATH=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    everything, *pull_request = commands_of("pipeline.md")

    first = workspace.build(*everything)
    assert first.exit_code == 0, first.stderr
    for name in ("model", "model_fp16", "model_int8"):
        assert first.verdict(f"//:{name}").status == "passed"
        assert "accuracy 100.00%" in first.verdict(f"//:{name}").summary

    workspace.write("train.py", files_of("pipeline.md")["train.py"] + "# A comment.\n")
    assert workspace.build(*everything).ran == ["rules.command"]

    shutil.copy(first.outputs("//:release")[0], workspace.root / "main.zip")
    for command in pull_request:
        done = workspace.command(*command)
        assert done.returncode == 0, done.stderr
    assert (workspace.root / "junit.xml").read_text().count("<testcase ") == 6
    summary = (workspace.root / "summary.md").read_text()
    assert "Build passed" in summary and "### Comparison" in summary and "100.00%" in summary

    # Not on the page: samples that are another target's outputs.
    copied = {"rule": "command", "run": "cp ../data/*.npz .", "inputs": ["../data"]}
    model = {
        "source": "//:trained",
        "quantization": {"mode": "int8", "calibration": ":copied/calibration.npz"},
        "check": {"data": ":copied/test.npz", "max_accuracy_drop": 0.01},
    }
    workspace.targets({"copied": {**copied, "outputs": ["calibration.npz", "test.npz"]}, "m": model}, "p")
    by_label = workspace.build("//p:m")
    assert by_label.outputs("//p:m")[0].read_bytes() == first.outputs("//:model_int8")[0].read_bytes()
    assert by_label.verdict("//p:m").summary == first.verdict("//:model_int8").summary


def test_the_rule_of_ones_own(toy):
    toy.write("gzip_rule.py", files_of("rules.md")["gzip_rule.py"])
    targets = {"model": {"source": "a.toy"}, "small": {"rule": "gzip", "file": ":model"}}
    toy.targets(targets, plugins=["gzip_rule.py"])
    assert gzip.decompress(toy.build("//:small").outputs("//:small")[0].read_bytes()) == b"apple\n"
