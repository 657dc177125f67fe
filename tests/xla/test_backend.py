"""TensorFlow models through `backend: xla`. They are built once, and each test reads its own target."""

import platform
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from jaxlib import _hlo

import modelbuild_xla
from modelbuild.testing import Workspace
from modelbuild_xla import jaxlib_api

WEIGHTS = np.random.default_rng(0).normal(size=(64, 1024)).astype(np.float32) / 8
OLDEST_CPU = "x86-64" if platform.machine() == "x86_64" else "armv8-a"

RUNNING_TOTAL = """
func.func @main(
  %total: tensor<!tf_type.resource<tensor<2xf32>>>,
  %step: tensor<2xf32> {mhlo.sharding = "{devices=[2]0,1}", mhlo.is_same_data_across_replicas = true}
) -> tensor<2xf32> attributes {tf.entry_function = {inputs = "total,step", outputs = "before"}} {
  %old = "tf.ReadVariableOp"(%total) : (tensor<!tf_type.resource<tensor<2xf32>>>) -> tensor<2xf32>
  %new = "tf.AddV2"(%old, %step) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  "tf.AssignVariableOp"(%total, %new) : (tensor<!tf_type.resource<tensor<2xf32>>>, tensor<2xf32>) -> ()
  return %old : tensor<2xf32>
}
"""


def traced(function, *shape, dtype=tf.float32):
    return tf.function(function, input_signature=[tf.TensorSpec(shape, dtype, "x")], autograph=False)


def save(folder, signatures, *variables):
    module = tf.Module()
    module.kept = variables
    tf.saved_model.save(module, str(folder), signatures=signatures)


def save_models(root):
    weights = tf.Variable(WEIGHTS)
    dense = traced(lambda x: {"y": tf.math.erf(x @ weights)}, None, 64)
    # Under two names, as Keras exports it.
    save(root / "dense", {"serve": dense, "serving_default": dense}, weights)

    total = tf.Variable([1.0, 2.0], name="total")
    signatures = {
        "add": traced(lambda x: {"sum": total.assign_add(x)}, 2),
        "scaled/by x": traced(lambda x: {"product": total * x}, 2),
    }
    save(root / "counter", signatures, total)

    def recurrent(x):
        steps = tf.scan(lambda state, step: tf.tanh(state + step), tf.transpose(x, [1, 0, 2]))
        rows = tf.reshape(tf.transpose(steps, [1, 0, 2]), [-1, 6])
        picked = tf.gather(rows, tf.argmax(rows, 1), batch_dims=1)
        return {"y": tf.gather(rows[:, 1:] - tf.reduce_mean(rows), [2, 0], axis=1), "picked": picked}

    save(root / "recurrent", traced(recurrent, None, 3, 2))

    def chatty(x):
        tf.print("x is", x)
        return {"positive": tf.boolean_mask(x, x > 0)}

    save(root / "chatty", traced(chatty, 5))

    batch = tf.nondifferentiable_batch_function(1, 4, 100)
    save(root / "batched", traced(lambda x: {"y": batch(lambda x: x @ weights)(x)}, None, 64), weights)

    def growing(x, size=0):
        empty = tf.TensorArray(tf.float32, size=size, dynamic_size=True)
        _, full = tf.while_loop(lambda i, _: i < 3, lambda i, rows: (i + 1, rows.write(i, x)), (0, empty))
        return full.stack()

    save(root / "roomy", traced(lambda x: growing(x, size=3), 2))

    refused = {
        "image": traced(lambda x: -x, None, None, 3),
        "text": traced(tf.strings.length, 1, dtype=tf.string),
        "eig": traced(lambda x: tf.abs(tf.linalg.eig(x, name="spectrum")[0]), 2, 2),
        "sized": traced(lambda x: tf.zeros(x, name="canvas"), 2, dtype=tf.int32),
        "growing": traced(growing, 2),
        "pairs": traced(lambda x: tf.reshape(x @ tf.transpose(x), [-1]), None, 2),
        "capped": traced(lambda x: -x[:100], None, 2),
    }
    save(root / "refused", refused)


TARGETS = {
    "dense": {"source": "dense"},
    "options": {
        "source": "dense",
        "options": {
            "tuple_args": True,
            "return_tuple": True,
            "stablehlo_version": "1.0",
            "stablehlo_text": True,
            "optimized_hlo": True,
            "elide_constants": True,
        },
    },
    "float16": {"source": "dense", "quantization": "float16"},
    "weight_int8": {"source": "dense", "quantization": "weight_int8"},
    "counter": {"source": "counter"},
    "tupled": {"source": "counter", "options": {"tuple_args": True, "optimized_hlo": True}},
    "builder": {"source": ":counter", "options": {"via_builder": True}},
    "counter_lite": {"source": ":counter", "backend": "tflite"},
    "recurrent": {"source": "recurrent", "options": {"dynamic_batch": True}},
    "chatty": {"source": "chatty"},
    "roomy": {"source": "roomy"},
    "batched": {"source": "batched"},
    "in-c": {"source": "counter", "options": {"c_library": True}},
    "dense_c": {"source": "dense", "quantization": "weight_int8", "options": {"c_library": True}},
    "plain_c": {"source": "batched", "options": {"c_library": {"cpu": OLDEST_CPU}}},
    **{
        f"{mode}_{backend}": {"source": ":dense", "backend": backend, "quantization": mode}
        for mode in ("float16", "weight_int8")
        for backend in ("xla", "mlrt", "tflite")
    },
    "resource": {"source": {"path": "total.mlir", "inputs": {"total": {"kind": "resource"}, "step": {}}}},
}

REFUSALS = {
    "image": ({}, "inputs: {x: {shape: [1, N, 3]}}"),
    "text": ({}, "input `x` of `text` is a string"),
    "eig": ({}, "XLA cannot compile Eig (node spectrum"),
    "sized": ({}, "Fill (node canvas): a shape or an axis depends on the values of the inputs"),
    "growing": ({}, "the TensorArray starts empty and grows"),
    "pairs": ({"dynamic_batch": True}, "the batch of `pairs` cannot stay dynamic"),
    "capped": ({"dynamic_batch": True}, "the batch of `capped` cannot stay dynamic"),
}

BAD_OPTIONS = {
    "future": ({"stablehlo_version": "99.0.0"}, "choose one from 0.9.0 to"),
    "latest": ({"stablehlo_version": "latest"}, "is not a StableHLO version"),
    "both": ({"via_builder": True, "tuple_args": True}, "rules out `tuple_args`"),
    "native": ({"c_library": {"cpu": "native"}}, "differs from machine to machine"),
    "abacus": ({"c_library": {"cpu": "abacus"}}, "give `cpu` a value that `cc -march` takes"),
    "no_compiler": ({"c_library": {"compiler": "absent-cc"}}, "not installed: `absent-cc`"),
    "any_batch": ({"c_library": True, "dynamic_batch": True}, "rules out `dynamic_batch`"),
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("xla"))
    save_models(workspace.root)
    workspace.write("total.mlir", RUNNING_TOTAL)
    targets = dict(TARGETS)
    for name, (options, _) in REFUSALS.items():
        targets[name] = {
            "source": {"path": "refused", "signatures": [name]},
            "options": options,
            "check": False,
        }
    for name, (options, _) in BAD_OPTIONS.items():
        targets[name] = {"source": "dense", "options": options}
    workspace.targets(targets, defaults={"backend": "xla"})
    return workspace


@pytest.fixture(scope="module")
def built(project):
    return project.build("//...", "--keep-going")


@pytest.fixture(scope="module")
def out(project, built):
    return project.root / "build-out"


def run(project, label, *flags, **inputs):
    np.savez(project.root / "in.npz", **inputs)
    done = project.command("run", label, "--inputs", "in.npz", "--outputs", "out.npz", *flags)
    assert done.returncode == 0, done.stderr
    return dict(np.load(project.root / "out.npz"))


@pytest.mark.parametrize("name", TARGETS)
def test_the_artifact_agrees_with_its_source(built, name):
    target = built.target(f"//:{name}")
    assert target["error"] is None
    assert target["check"]["status"] == "passed"


@pytest.mark.parametrize("name", [*REFUSALS, *BAD_OPTIONS])
def test_refusals(built, name):
    error = built.target(f"//:{name}")["error"]
    assert (REFUSALS | BAD_OPTIONS)[name][1] in f"{error['message']} {error['hint']}"


def test_weights_are_embedded_and_the_batch_is_pinned(built, out):
    assert {path.name for path in built.outputs("//:dense")} == {
        "dense.hlo.txt",
        "dense.hlo.pb",
        "dense.stablehlo.bc",
    }
    assert [repair["name"] for repair in built.report("//:dense")["repairs"]] == ["static_batch"]
    text = (out / "dense.hlo.txt").read_text()
    assert "(x.1: f32[1,64]) -> f32[1,1024] {" in text
    assert text.endswith("// XlaOutputDescription type=float shape=(1, 1024)\n")
    assert WEIGHTS.tobytes() in jaxlib_api.parse_hlo(text)
    assert WEIGHTS.tobytes() in (out / "dense.hlo.pb").read_bytes()


def test_stablehlo_needs_no_custom_calls_of_xlas(out):
    assert "custom_call" not in str(jaxlib_api.from_portable((out / "dense.stablehlo.bc").read_bytes()))


def test_options_shape_the_files(built, out):
    text = (out / "options.hlo.txt").read_text()
    assert "(arg_tuple.1: (f32[1,64])) -> (f32[1,1024]) {" in text
    assert "// XlaInputShape (f32[1,64])\n" in text
    assert _hlo.hlo_module_from_text(text).name == "main"
    assert b"StableHLO_v1.0.0" in (out / "options.stablehlo.bc").read_bytes()[:32]
    assert "is_scheduled=true" in (out / "options.optimized.hlo.txt").read_text()
    for suffix in ("hlo.txt", "optimized.hlo.txt", "stablehlo.mlir"):
        assert "Large constants are elided" in (out / f"options.{suffix}").read_text()
    assert built.report("//:options")["xla"]["signatures"]["serving_default"]["constants_elided"]


@pytest.mark.parametrize(("mode", "share"), [("float16", 0.6), ("weight_int8", 0.4)])
def test_quantized_weights_stay_small(out, mode, share):
    for suffix in ("hlo.pb", "stablehlo.bc"):
        assert (out / f"{mode}.{suffix}").stat().st_size < share * (out / f"dense.{suffix}").stat().st_size


@pytest.mark.parametrize("backend", ["xla", "mlrt", "tflite"])
@pytest.mark.parametrize(("mode", "share"), [("float16", 0.6), ("weight_int8", 0.4)])
def test_a_stablehlo_source_is_quantized_on_every_backend(built, backend, mode, share):
    report = built.report(f"//:{mode}_{backend}")
    assert report["size"] < share * WEIGHTS.nbytes
    assert report["quantization"]["mode"] == mode


def test_a_loaded_model_shares_its_state_between_signatures_and_threads(out):
    model, other = (modelbuild_xla.load(out / name) for name in ("counter.add.hlo.pb", "counter.hlo.pb"))
    with ThreadPoolExecutor(8) as pool:
        sums = list(pool.map(lambda _: model.signatures["add"](x=[1, 1])["sum"][0], range(200)))
    assert sorted(sums) == list(range(2, 202))
    assert model.signatures["scaled/by x"](x=[1, 2])["product"].tolist() == [201, 404]
    assert other.signatures["scaled/by x"](x=[1, 2])["product"].tolist() == [1, 4]


def test_a_loaded_model_has_its_aliases_and_its_resource_inputs(out):
    dense, x = modelbuild_xla.load(out / "dense.hlo.pb").signatures, np.ones((1, 64))
    for name in ("serve", "serving_default"):
        np.testing.assert_allclose(dense[name](x=x)["y"], tf.math.erf(np.float32(x) @ WEIGHTS), atol=1e-5)
    resource = modelbuild_xla.load(out / "resource.hlo.pb").signatures["serving_default"]
    assert resource(total=[1, 2], step=[5, 5])["before"].tolist() == [1, 2]


def test_a_cpp_program_links_two_libraries_and_the_example_is_c(built, out, tmp_path):
    functions = built.report("//:in-c")["xla"]["c_library"]["functions"]
    prefix = functions["add"].removesuffix("_call_add")
    (tmp_path / "main.cc").write_text(f"""
        #include <cstdio>
        #include "in-c.h"
        #include "dense_c.h"
        int main() {{
          auto *model = {prefix}_create();
          float x[] = {{10, 20}}, y[2];
          {functions["add"]}(model, x, x);
          {functions["scaled/by x"]}(model, x, y);
          {prefix}_reset(model);
          {functions["add"]}(model, x, x);
          dense_c_destroy(dense_c_create());
          std::printf("%g %g %d", y[1], x[1], DENSE_C_SERVE_OUT_Y_SIZE);
        }}""")

    def output_of(compiler, *files):
        flags = ["-Wall", "-Werror", f"-I{out}", f"-Wl,-rpath,{out}", "-o", tmp_path / "main"]
        subprocess.run([compiler, *files, *flags], check=True)
        return subprocess.run([tmp_path / "main"], env={}, capture_output=True, text=True, check=True).stdout

    assert output_of("c++", tmp_path / "main.cc", out / "in-c.so", out / "dense_c.so") == "484 24 1024"
    assert output_of("cc", out / "in-c.example.c", out / "in-c.so") == "out_sum: 1 2\n"


def test_libraries_share_a_runtime_and_keep_their_weights_narrow(built, out):
    # One for each value of `cpu`: the default, the oldest, and the one that does not exist.
    assert built.ran.count("xla.compile_runtime") in (2, 3)
    assert built.report("//:dense_c")["size"] == (out / "dense_c.so").stat().st_size < 0.5 * WEIGHTS.nbytes


def test_a_written_variable_is_an_aliased_parameter(built, out):
    signatures = built.report("//:counter")["xla"]["signatures"]
    assert signatures["add"]["parameters"] == {"x": 0}
    assert signatures["add"]["results"] == {"sum": 0}
    assert signatures["add"]["resources"] == {"total": {"parameter": 1, "result": 1}}
    assert signatures["scaled/by x"]["resources"] == {"total": {"parameter": 1, "result": None}}
    assert "scaled_by_x.hlo.pb" in signatures["scaled/by x"]["suffixes"]
    assert np.load(out / "counter.state.npz")["total"].tolist() == [1, 2]

    text = (out / "counter.add.hlo.txt").read_text()
    assert "input_output_alias={ {1}: (1, {}, may-alias) }" in text
    assert text.endswith("// ResourceUpdate input_index=1 type=float shape=(2) modified\n")
    assert "ResourceUpdate" not in (out / "counter.scaled_by_x.hlo.txt").read_text()


def test_via_builder_only_describes_the_alias(out):
    text = (out / "builder.add.hlo.txt").read_text()
    assert "input_output_alias" not in text
    assert text.endswith("// XlaOutputDescription type=float shape=(2) input_index=1\n")


def test_an_input_can_be_a_resource_and_keeps_its_place(built, out):
    positions = built.report("//:resource")["xla"]["signatures"]["serving_default"]
    assert positions["parameters"] == {"total": 0, "step": 1}
    assert positions["resources"] == {"total": {"parameter": 0, "result": 1}}
    assert "// ResourceUpdate input_index=0" in (out / "resource.hlo.txt").read_text()


def test_sharding_and_replication_of_an_mlir_source_survive(out):
    (step,) = (line for line in (out / "resource.hlo.txt").read_text().splitlines() if "parameter(1)" in line)
    assert "sharding={devices=[2]0,1}" in step
    assert "parameter_replication={true}" in step


def test_a_dynamic_batch_takes_any_size(project, out):
    assert "f32[1,3,2]" in (out / "recurrent.hlo.txt").read_text()
    x = np.random.default_rng(0).normal(size=(4, 3, 2)).astype(np.float32)
    expected = tf.saved_model.load(str(project.root / "recurrent")).signatures["serving_default"](
        x=tf.constant(x)
    )
    served = modelbuild_xla.load(out / "recurrent.hlo.pb").signatures["serving_default"]
    for outputs in (run(project, "//:recurrent", x=x), served(x=x)):
        for name, value in expected.items():
            np.testing.assert_allclose(outputs[name], value, atol=1e-5)


def test_printing_is_dropped_and_a_result_may_be_bounded(built, out):
    assert [repair["name"] for repair in built.report("//:chatty")["repairs"]] == ["dropped_diagnostics"]
    assert "// XlaOutputShape (f32[<=5])\n" in (out / "chatty.hlo.txt").read_text()


def test_a_tensor_array_that_may_grow_gets_a_warning(built):
    (warning,) = built.report("//:roomy")["warnings"]
    assert "cannot grow under XLA" in warning


def test_artifacts_are_the_same_in_another_checkout(project, built, workspace):
    names = ("counter", "recurrent", "in-c")
    workspace.targets(
        {
            name: {**TARGETS[name], "source": str(project.root / TARGETS[name]["source"]), "check": False}
            for name in names
        },
        defaults={"backend": "xla"},
    )
    again = workspace.build("//...")
    for name in names:
        for first, second in zip(built.outputs(f"//:{name}"), again.outputs(f"//:{name}"), strict=True):
            assert first.read_bytes() == second.read_bytes()
            assert b".py" not in first.read_bytes()
            assert str(project.root.parent).encode() not in first.read_bytes()


def test_dumps_show_each_level(project, built, tmp_path):
    again = project.build("//:dense", "--dump-ir", tmp_path)
    graph, hlo, stablehlo = (path.read_text() for path in sorted(tmp_path.glob("dense/xla.lower/*default*")))
    assert ("tf.MatMul" in graph, " dot(" in hlo, "stablehlo.dot" in stablehlo) == (True, True, True)
    assert again.ran == ["xla.lower"]


@pytest.mark.parametrize("file", ["options.hlo.txt", "dense.hlo.pb", "dense.stablehlo.bc"])
def test_inspect_takes_each_file(project, out, file):
    done = project.command("inspect", out / file)
    assert done.returncode == 0, done.stderr
    assert "[1, 64]" in done.stdout
    assert "dot" in done.stdout
