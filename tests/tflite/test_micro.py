import re
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

from modelbuild import Context
from modelbuild.testing import Workspace
from modelbuild_formats import Interface
from modelbuild_tflite.micro.kernels import RESOLVER_METHODS
from modelbuild_tflite.stages import Export, Import, Run
from modelbuild_tflite.toolkit import schema
from tflite.consumers import Firmware, compile_with
from tflite.models import Graph, artifact, dense, normal, quantized_relu, repairs, save, trace, verdict

runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")

# Stands in for the firmware: registers the ops, and prints the constants and then the array.
PROGRAM = r"""
#include <stdio.h>
#include "2nd wake-word.h"

struct Resolver {
  int AddRelu() { return puts("RELU") < 0; }
};

int main() {
  using namespace m2nd_wake_word_model;
  static_assert(sizeof(InputXType) == 1 && kOpCount == 1 && kVariableCount == 0, "");
  Resolver resolver;
  if (!RegisterOps(resolver) || reinterpret_cast<uintptr_t>(kData) % 16) return 1;
  printf("%s %zu %d %g ", kInputXName, kInputXElements, kInputXShape[1], double{kInputXScale});
  printf("%d ", kInputXZeroPoint);
  printf("%zu %g %zu\n", kOutputYIndex, double{kOutputYScale}, kArenaSize);
  return fwrite(kData, 1, kDataSize, stdout) != kDataSize;
}
"""


def one_op(name, dtype="float32", shape=(1, 4), names=("x",)):
    graph = Graph()
    inputs = [graph.input(each, shape, dtype) for each in names]
    return graph.content(graph.op(name, inputs, graph.tensor("y", shape, dtype)))


def hybrid():
    graph = Graph()
    inputs = [graph.input("x", (1, 4)), graph.constant("weights", np.ones((2, 4), np.int8), scale=0.1), -1]
    y = graph.op("FULLY_CONNECTED", inputs, graph.tensor("y", (1, 2)), schema.FullyConnectedOptionsT())
    return graph.content(y)


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("micro"))
    level = tf.Variable(normal(1, 3), name="level")

    def smooth(x):
        return {"y": tf.nn.softmax(level.assign(level * 0.5 + x @ normal(4, 3)))}

    twice = {name: trace(smooth, x=[None, 4]) for name in ("serve", "serving_default")}
    save(workspace, "stateful", twice, [level])
    save(
        workspace,
        "two",
        {"left": trace(lambda x: {"y": -x}, x=[1]), "right": trace(lambda x: {"y": x * x}, x=[1])},
    )
    steps = [keras.Input((5,), dtype="int32"), keras.layers.Embedding(9, 4), keras.layers.Flatten()]
    keras.Sequential(steps).save(workspace.root / "embedding.keras")
    files = {
        "2nd wake-word": quantized_relu(),
        "batched": dense(normal(3, 5), batch=None),
        "odd_names": one_op("MAXIMUM", names=('a"; */ \\ é\n', "a e")),
        "no_kernel": one_op("SIGN"),
        "no_type": one_op("SIN", "int32"),
        "unsized": one_op("RELU", shape=(1, None)),
        "hybrid": hybrid(),
    }
    targets = {
        name: {"source": workspace.write(f"{name}.tflite", content)} for name, content in files.items()
    }
    targets |= {name: {"source": name} for name in ("stateful", "two")}
    targets["embedding"] = {"source": "embedding.keras"}
    targets |= {name: {"source": "batched.tflite"} for name in ("a_b", "a-b", "模型", "модель")}
    targets["odd_names"]["labels"] = workspace.write("labels.txt", 'é "*/ \\\n??/\n')
    targets["tight"] = {"source": "batched.tflite", "check": {"max_arena": 64}}
    defaults = {"backend": "tflite", "options": {"runtime": "micro"}}
    workspace.targets(targets, defaults=defaults)
    workspace.targets({"a_b": {"source": "../batched.tflite"}}, "other", defaults=defaults)
    return workspace.build("//...", "-k")


def test_the_c_array_compiles_and_holds_the_artifact(build, tmp_path):
    model = artifact(build, "2nd wake-word")
    (tmp_path / "main.cc").write_text(PROGRAM)
    compile_with(model.with_suffix(".cc"), tmp_path / "main.cc", "-o", tmp_path / "main")
    ops, constants, content = subprocess.check_output(tmp_path / "main").split(b"\n", 2)
    arena = build.report(":2nd wake-word")["tflite"]["arena_bytes"]
    assert (ops, constants.decode()) == (b"RELU", f"x 4 4 0.5 -3 0 0.25 {arena}")
    assert content == model.read_bytes()


def test_any_names_become_valid_c(build):
    compile_with(artifact(build, "odd_names").with_suffix(".cc"), "-fsyntax-only")


def test_targets_with_like_names_link_together_and_keep_their_short_namespaces(build, tmp_path):
    labels = (":a_b", ":a-b", "//other:a_b", ":模型", ":модель")
    sources = [path for label in labels for path in build.outputs(label) if path.suffix == ".cc"]
    headers = [source.with_suffix(".h") for source in sources]
    own = [re.search(r"namespace (\w+_model) \{", header.read_text())[1] for header in headers]
    assert (own[0], len(set(own))) == ("a_b_model", 5)
    includes = "".join(f'#include "{header}"\n' for header in headers)
    uses = " + ".join(f"{namespace}::kData[4]" for namespace in own)
    (tmp_path / "main.cc").write_text(f"{includes}int main() {{ return {uses} != 5 * 'T'; }}\n")
    (tmp_path / "short.cc").write_text(
        f'#include "{headers[2]}"\nint f() {{ return a_b_model::kData[0]; }}\n'
    )
    compile_with(tmp_path / "main.cc", tmp_path / "short.cc", *sources, "-o", tmp_path / "main")
    subprocess.run([tmp_path / "main"], check=True)


def test_the_self_test_passes_on_micro_and_fails_on_other_weights(build, tmp_path):
    firmware = Firmware(artifact(build, "batched"), "batched_model", tmp_path)
    assert firmware.self_test()
    assert not firmware.self_test(dense(1.01 * normal(3, 5)))
    assert Firmware(artifact(build, "stateful"), "stateful_model", tmp_path).self_test()


def test_the_arena_has_a_limit(build):
    assert build.target(":tight")["check"]["status"] == "failed"


def test_state_is_checked_on_micro(build):
    assert (verdict(build, "stateful"), repairs(build, "stateful")) == ("passed", ["static_batch"])
    header = artifact(build, "stateful").with_suffix(".h").read_text()
    assert "kVariableCount = 1;" in header
    ops = build.report(":stateful")["tflite"]["ops"]
    assert sorted(re.findall(r"resolver\.(\w+)\(", header)) == sorted(RESOLVER_METHODS[op] for op in ops)


def test_the_arena_size_is_enough_and_not_far_more(build):
    content, arena = (
        artifact(build, "stateful").read_bytes(),
        build.report(":stateful")["tflite"]["arena_bytes"],
    )
    assert runtime.Interpreter.from_bytes(content, arena_size=arena).invoke() == 0
    assert arena < 4096


def test_a_keras_embedding_runs(build):
    assert verdict(build, "embedding") == "passed"
    assert "micro_select" in repairs(build, "embedding")


def test_an_imported_models_batch_is_pinned(build):
    assert verdict(build, "batched") == "passed"
    assert "static_batch" in repairs(build, "batched")
    assert build.report(":batched")["inputs"][0]["shape"] == [1, 5]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("no_kernel", "no kernel for SIGN (at y)"),
        ("no_type", "SIN"),
        ("unsized", "static shapes"),
        ("hybrid", "`dynamic` quantization"),
        ("two", "`left`, `right`"),
    ],
)
def test_what_micro_cannot_run_is_refused(build, name, words):
    error = build.target(f":{name}")["error"]
    assert error["code"] == "micro_unsupported"
    assert words in error["message"]


def test_without_the_extra_a_model_builds_unmeasured_and_runs_on_litert(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tflite_micro", None)
    source, imported, exported = (tmp_path / name for name in ("source", "imported", "exported"))
    source.write_bytes(quantized_relu())
    for stage, model, output in ((Import(), source, imported), (Export("micro"), imported, exported)):
        output.mkdir()
        stage.run(Context({"model": model}, output))
    interface = Interface.read(exported)
    assert interface.details["arena_bytes"] is None
    (tmp_path / "header.json").write_text('{"version": 1, "count": 0}')
    context = Context({"model": exported, "samples": tmp_path}, tmp_path)
    (port,) = interface.signature().inputs
    outputs = Run("micro").load(context).call("serving_default", {port.name: np.full(port.shape, -1.0)})
    assert [output.tolist() for output in outputs.values()] == [np.zeros(port.shape).tolist()]
    assert "run on LiteRT" in context._notes.warnings[0]


def test_the_list_of_builtin_kernels_is_the_interpreters(capfd):
    builtins = {name for name in vars(schema.BuiltinOperator) if name.isupper()} - {"CUSTOM"}
    for name in builtins:
        # Loading stops at the first op that has no kernel, before any is prepared.
        graph = Graph()
        x = graph.input("x", (1,))
        options = schema.VarHandleOptionsT("", "variable") if name == "VAR_HANDLE" else None
        y = graph.op("SIGN", [graph.op(name, [x], graph.tensor("between"), options)], graph.tensor("y"))
        with pytest.raises(RuntimeError):
            runtime.Interpreter.from_bytes(graph.content(y), arena_size=2**16)
    missing = set(re.findall(r"Didn't find op for builtin opcode '(\w+)'", capfd.readouterr().err))
    assert builtins - missing == builtins & RESOLVER_METHODS.keys()
