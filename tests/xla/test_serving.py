"""`modelbuild_xla.load`, on artifacts that the first release wrote."""

import builtins
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import modelbuild_xla
from modelbuild_xla import ArtifactError

RELEASED = Path(__file__).parents[1] / "compat/releases/0.1.0/workspace"
ARTIFACTS = RELEASED / "stored/artifacts"


@pytest.fixture(scope="module")
def counter():
    return modelbuild_xla.load(ARTIFACTS / "counter_compiled.hlo.pb")


@pytest.fixture
def copy(tmp_path):
    for file in ARTIFACTS.glob("counter_compiled.*"):
        shutil.copy(file, tmp_path / file.name.replace("counter_compiled", "v1.2"))
    return tmp_path / "v1.2.hlo.pb"


def test_a_released_artifact_gives_its_sources_answer():
    signature = modelbuild_xla.load(ARTIFACTS / "compiled.hlo.pb").signatures["serving_default"]
    (name,), inputs = (tensor.name for tensor in signature.inputs), np.load(RELEASED / "input.npz")
    outputs = signature(**{name: inputs[name][:1]})
    for port, expected in np.load(RELEASED / "expected.npz").items():
        np.testing.assert_allclose(outputs[port], expected[:1], atol=1e-6, strict=True)


def test_state_lasts_until_reset_and_the_files_are_not_read_again(copy):
    model = modelbuild_xla.load(copy)
    shutil.rmtree(copy.parent)
    add = model.signatures["serving_default"]
    add(x=[1, 2])["total"][:] = 0
    assert add(x=[1, 2])["total"].tolist() == [12, 24]
    model.reset()
    assert add(x=[0, 0])["total"].tolist() == [10, 20]


@pytest.mark.parametrize(
    ("signature", "inputs", "error", "message"),
    [
        ("serving", {}, KeyError, "no signature `serving`: did you mean `serving_default`"),
        ("serving_default", {"y": [1, 2]}, TypeError, r"takes the inputs \['x'\], not \['y'\]"),
        ("serving_default", {"x": [1, 2, 3]}, ValueError, r"x: float32\[2\] cannot take shape \[3\]"),
        ("serving_default", {"x": ["a", "b"]}, TypeError, "cannot take <U1 values"),
    ],
)
def test_a_wrong_call_is_named(counter, signature, inputs, error, message):
    with pytest.raises(error, match=message):
        counter.signatures[signature](**inputs)


def test_an_input_without_its_name_is_refused(counter):
    with pytest.raises(TypeError, match=r"by name: call it with \(x=\.\.\.\)"):
        counter.signatures["serving_default"]([1, 2])


def test_a_call_imports_nothing(counter, monkeypatch):
    add, imported, real = counter.signatures["serving_default"], [], builtins.__import__
    add(x=[0, 0])
    monkeypatch.setattr(
        builtins, "__import__", lambda name, *rest: imported.append(name) or real(name, *rest)
    )
    add(x=[0, 0])
    assert imported == []


@pytest.mark.parametrize("suffix", ["hlo.pb", "stablehlo.bc", "state.npz", "report.json"])
@pytest.mark.parametrize("damage", ["cut", "remove"])
def test_a_damaged_artifact_is_refused(copy, suffix, damage):
    file = copy.with_name(f"v1.2.{suffix}")
    file.write_bytes(file.read_bytes()[:-20]) if damage == "cut" else file.unlink()
    with pytest.raises(ArtifactError, match=suffix):
        modelbuild_xla.load(copy)


def test_other_artifacts_are_refused(copy):
    with pytest.raises(ArtifactError, match="built by the backend `tflite`"):
        modelbuild_xla.load(ARTIFACTS / "lite.tflite")
    report = copy.with_name("v1.2.report.json")
    report.write_text(json.dumps({**json.loads(report.read_text()), "version": 2}))
    with pytest.raises(ArtifactError, match="a later modelbuild"):
        modelbuild_xla.load(copy)


def test_serving_needs_only_jaxlib_and_says_so_when_it_was_forked():
    script = f"""
import os, sys
sys.modules["typing_extensions"] = None  # jaxlib takes it only if it is there.
before = set(sys.modules)
import modelbuild_xla
add = modelbuild_xla.load({str(ARTIFACTS / "counter_compiled")!r}).signatures["serving_default"]
loaded = {{name.partition(".")[0] for name in set(sys.modules) - before}} - sys.stdlib_module_names
print(*sorted(name for name in loaded if not name.startswith(("modelbuild", "_"))), flush=True)
if os.fork():
    os.wait()
add(x=[1, 1])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stdout.split()) == (0, ["jaxlib", "ml_dtypes", "numpy"])
    assert "XLA was started before this process was forked" in done.stderr
