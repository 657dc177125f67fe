import ctypes
import gc
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

import modelbuild_mlrt
from mlrt.bundles import compiled, imported, kernel_names, traced
from modelbuild_mlrt import BundleError, ExecutionError

INT = tf.TensorSpec([], tf.int32)
ROWS = np.arange(12, dtype=np.float32).reshape(4, 3) / 7
CONFIGURATIONS = {
    "function": {"cluster": "function"},
    "xla": {"cluster": "xla"},
    "streams": {"cluster": "none", "cost_threshold": 1},
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The signatures, and a model that has them."""
    folder = tmp_path_factory.mktemp("source")
    total = tf.Variable([1.0, 2.0, 3.0], name="total")
    (folder / "words.txt").write_text("".join(f"word{number}\n" for number in range(100)))
    words = tf.lookup.TextFileInitializer(str(folder / "words.txt"), tf.string, -2, tf.int64, -1)
    table = tf.lookup.StaticHashTable(words, -1)
    visits = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, 0)
    visits.insert(1, 10)
    weights = tf.constant(np.linspace(-1, 1, 300, dtype=np.float32).reshape(3, 100))

    @tf.function(experimental_attributes={"_noinline": True})
    def callee(x):
        return tf.tanh(x @ weights)

    @traced([None, 3], INT)
    def control(x, n):
        return {
            "call": callee(x),
            "if": tf.cond(n > 1, lambda: tf.exp(x), lambda: -x),
            "case": tf.switch_case(n, [lambda: x + 1, lambda: x * 2, lambda: tf.sin(x)]),
            "while": tf.while_loop(lambda i, y: i < n, lambda i, y: (i + 1, tf.cos(x) + y), (0, x))[1],
            "map": tf.map_fn(lambda row: tf.map_fn(tf.square, row) + tf.reduce_sum(row), x),
            "scan": tf.scan(lambda a, row: a * 0.5 + row, x, tf.ones(3)),
            "dataset": tf.data.Dataset.range(5).reduce(0.0, lambda a, i: a + tf.cast(i, tf.float32) * 2),
        }

    @traced(tf.TensorSpec([None], tf.string))
    def text(x):
        return {"ids": table.lookup(tf.strings.lower(x)), "joined": tf.strings.reduce_join(x + "\0é")}

    @traced([3])
    def add(x):
        with tf.control_dependencies([tf.debugging.assert_non_negative(x, name="no_debts")]):
            before = total.read_value()
            return {"before": before, "after": total.assign_add(x)}

    @traced([3])
    def store(x):
        return {"stored": total.assign(x)}

    @traced([None], tf.TensorSpec([None], tf.int64))
    def fails(x, shape):
        y = tf.reshape(tf.exp(x), tf.abs(shape), name="culprit")
        return {"a": tf.sin(y) + tf.reduce_sum(tf.cos(x)), "b": tf.tanh(y) * tf.reduce_sum(tf.tan(x))}

    @traced([None, None], tf.TensorSpec([None], tf.int32))
    def layers(x, picks):
        y = tf.nn.relu(tf.nn.bias_add(tf.matmul(x, weights, name="product"), weights[0]))
        return {"y": tf.scan(lambda a, pick: a + tf.gather(y[0], pick, name="lookup"), picks, 0.0)}

    @traced([3])
    def noise(x):
        return {"y": x + tf.random.uniform([3], seed=1)}

    @traced(tf.TensorSpec([], tf.int64))
    def visit(x):
        before = visits.lookup(x)
        visits.insert(x, before + 1)
        return {"before": before}

    signatures = {f.graph.name: f for f in (control, text, add, store, fails, layers, noise, visit)}
    return signatures, imported(folder, signatures, total=total, table=table, visits=visits)


@pytest.fixture(scope="module", params=CONFIGURATIONS)
def bundle(request, source):
    return compiled(source[1], **CONFIGURATIONS[request.param])


@pytest.fixture(scope="module")
def model(bundle):
    return modelbuild_mlrt.load(bundle)


def test_control_flow_is_bytecode(source):
    names = kernel_names(compiled(source[1], **CONFIGURATIONS["streams"]))
    assert {"call", "mlrt.cond", "mlrt.case", "mlrt.while", "tf_mlrt.map_fn", "tf_mlrt.cancel"} <= names
    assert {"mlrt.async", "tf_mlrt.async_executeop", "tf_mlrt.promise_future"} <= names


@pytest.mark.parametrize(("rows", "n"), [(4, 0), (1, 1), (0, 2), (4, 7), (4, 8), (4, 19), (4, -1)])
def test_control_flow_gives_tensorflows_results(source, model, rows, n):
    expected = source[0]["control"](tf.constant(ROWS[:rows]), tf.constant(n))
    outputs = model.signatures["control"](x=ROWS[:rows], n=n)
    assert outputs.keys() == expected.keys()
    for name, array in outputs.items():
        np.testing.assert_allclose(array, expected[name].numpy(), rtol=1e-5, atol=1e-6, strict=True)


def test_strings_tables_and_assets(model):
    outputs = model.signatures["text"](x=["WORD7", b"other"])
    assert outputs["ids"].tolist() == [7, -1]
    assert outputs["joined"].shape == ()
    assert outputs["joined"].item() == "WORD7\0éother\0é".encode()


def test_variables_persist_and_reset_and_belong_to_one_model(bundle, model):
    model.reset()
    other = modelbuild_mlrt.load(bundle)
    model.signatures["add"](x=[1, 1, 1])
    assert {k: v.tolist() for k, v in model.signatures["add"](x=[1, 1, 1]).items()} == {
        "before": [2, 3, 4],
        "after": [3, 4, 5],
    }
    assert other.signatures["add"](x=[0, 0, 0])["after"].tolist() == [1, 2, 3]
    del other
    gc.collect()
    model.reset()
    assert model.signatures["add"](x=[0, 0, 0])["after"].tolist() == [1, 2, 3]


def test_a_written_table_is_state_too(model):
    def visit(*keys):
        return [model.signatures["visit"](x=key)["before"].item() for key in keys]

    assert visit(1, 1, 2, 2) == [10, 11, 0, 1]
    model.reset()
    assert visit(1, 2) == [10, 0]


def test_a_dense_table_keeps_its_entries_and_takes_more(tmp_path):
    table = tf.lookup.experimental.DenseHashTable(tf.string, tf.float32, [-1.0, -1.0], "<none>", "<gone>", 64)
    table.insert(list("abcde"), [[n, 2 * n] for n in range(5)])
    table.remove(tf.constant(["b"]))
    words = tf.TensorSpec([None], tf.string)

    @traced(words)
    def learn(x):
        table.insert(x, tf.ones([tf.size(x), 2]))
        return {"size": table.size()}

    signatures = {"learn": learn, "find": traced(words)(lambda x: {"y": table.lookup(x)})}
    model = modelbuild_mlrt.load(compiled(imported(tmp_path, signatures, table=table)))

    def find():
        return model.signatures["find"](x=list("abez"))["y"][:, 1].tolist()

    assert find() == [0, -1, 8, -1]
    assert model.signatures["learn"](x=list("uvwxyz"))["size"] == 10
    assert find() == [0, -1, 8, 1]
    model.reset()
    assert find() == [0, -1, 8, -1]


def heap_in_use():
    class Heap(ctypes.Structure):
        _fields_ = [(name, ctypes.c_size_t) for name in ("a", "b", "c", "d", "e", "f", "g", "used", "i", "j")]

    if not (heap := getattr(ctypes.CDLL(None), "mallinfo2", None)):
        pytest.skip("this C library cannot say how much memory is in use")
    heap.restype = Heap
    return heap().used


def test_unloading_frees_all_that_loading_took(source):
    bundle = compiled(source[1])

    def used_after(loads):
        for _ in range(loads):
            signatures = modelbuild_mlrt.load(bundle).signatures
            (
                signatures["layers"](x=ROWS, picks=[0]),
                signatures["add"](x=[0, 0, 0]),
                signatures["text"](x=["a"]),
            )
            del signatures
            gc.collect()
        return heap_in_use()

    before = used_after(8)
    # One kernel that stayed behind would take 70 kB.
    assert (used_after(16) - before) / 16 < 5000


def test_loads_of_one_graph_share_what_xla_compiled(tmp_path):
    bundle = compiled(imported(tmp_path, traced([2])(lambda x: {"y": tf.sin(x) + x + 1})), "xla")
    kept = modelbuild_mlrt.load(bundle).signatures["serving_default"]
    kept(x=[0, 0])
    before = heap_in_use()
    for _ in range(4):
        modelbuild_mlrt.load(bundle).signatures["serving_default"](x=[0, 0])
    gc.collect()
    # Each compilation would keep 200 kB.
    assert heap_in_use() - before < 200_000
    assert kept(x=[0, 0])["y"].tolist() == [1, 1]


def test_each_model_has_its_own_random_generator(bundle):
    first, second = (modelbuild_mlrt.load(bundle).signatures["noise"] for _ in range(2))
    draws = [signature(x=np.zeros(3))["y"].tolist() for signature in (first, first, second)]
    assert draws[0] == draws[2] != draws[1]


def test_state_shares_no_memory_with_the_caller(model):
    padded = np.zeros(32, np.float32)
    aligned = padded[-padded.ctypes.data % 64 // 4 :][:3]
    model.signatures["store"](x=aligned)["stored"][:] = 5
    aligned[:] = 9
    assert model.signatures["add"](x=[0, 0, 0])["after"].tolist() == [0, 0, 0]


def test_a_failed_assertion_stops_the_write(model):
    model.reset()
    with pytest.raises(ExecutionError, match="no_debts"):
        model.signatures["add"](x=[-1, 0, 0])
    assert model.signatures["add"](x=[0, 0, 0])["after"].tolist() == [1, 2, 3]


def test_a_fused_layer_fails_under_its_own_name(model):
    with pytest.raises(ExecutionError, match=r"In\[1\]: \[3,100\]$") as failure:
        model.signatures["layers"](x=ROWS.T, picks=[0])
    assert failure.value.node == "product"


def test_an_op_of_a_loop_fails_under_its_own_name(source):
    layers = modelbuild_mlrt.load(compiled(source[1])).signatures["layers"]
    with pytest.raises(ExecutionError) as failure:
        layers(x=ROWS, picks=[0, 0, 100, *range(20)])
    assert failure.value.node == "scan/while/lookup"


def test_many_threads_get_their_own_results_and_errors(model):
    def call(number):
        x = np.full(2, number / 100, np.float32)
        if number % 2:
            with pytest.raises(ExecutionError, match="culprit"):
                model.signatures["fails"](x=x, shape=[3])
        else:
            expected = np.tanh(np.exp(x)) * np.tan(x).sum()
            np.testing.assert_allclose(model.signatures["fails"](x=x, shape=[2])["b"], expected, rtol=1e-5)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(call, range(64), timeout=120))


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        ({"x": ROWS}, TypeError, r"takes the inputs \['n', 'x'\]|takes the inputs \['x', 'n'\]"),
        ({"x": ROWS.T, "n": 1}, ValueError, r"x: float32\[\?, 3\] cannot take shape \[3, 4\]"),
        ({"x": [[1, 2, 3], [4]], "n": 1}, ValueError, r"x: float32\[\?, 3\] cannot take rows"),
        ({"x": ROWS, "n": 1.5}, ValueError, "cannot hold"),
        ({"x": ROWS, "n": 2**40}, ValueError, "cannot hold"),
        ({"x": ROWS, "n": "1"}, TypeError, "cannot take"),
    ],
)
def test_wrong_inputs_are_named(model, inputs, error, message):
    with pytest.raises(error, match=message):
        model.signatures["control"](**inputs)


@pytest.mark.parametrize("name", ["manifest.json", "serialized_mlrt.mlir.mlrt", "library.pb", "weights.bin"])
@pytest.mark.parametrize("damage", ["flip", "cut", "extend", "remove", "folder"])
def test_a_damaged_bundle_is_refused(bundle, tmp_path, name, damage):
    file = shutil.copytree(bundle, tmp_path / "copy.mlrt") / name
    data, flipped = file.read_bytes(), bytearray(file.read_bytes())
    flipped[data.index(b"float32") if name == "manifest.json" else -1] ^= 1
    file.write_bytes({"flip": flipped, "extend": data + b"x"}.get(damage, data[: len(data) // 2]))
    if damage in ("remove", "folder"):
        file.unlink()
    if damage == "folder":
        file.mkdir()
    with pytest.raises(BundleError, match=name):
        modelbuild_mlrt.load(file.parent)


def test_a_newer_bundle_is_refused(bundle, tmp_path):
    manifest = shutil.copytree(bundle, tmp_path / "copy.mlrt") / "manifest.json"
    manifest.write_text(json.dumps({**json.loads(manifest.read_text()), "version": 2}))
    with pytest.raises(BundleError, match="version 2"):
        modelbuild_mlrt.load(manifest.parent)
