import importlib
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

import modelbuild_mlrt
from mlrt.bundles import compiled, imported, kernel_names, traced
from modelbuild import BuildError, UsageError
from modelbuild_mlrt import ExecutionError
from modelbuild_mlrt.options import Batching
from modelbuild_mlrt.runtime import forks

# Long enough that only a full batch runs.
ON_LINUX = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
PATIENT = 30_000_000


def tell_batch_size(x):
    x = tf.debugging.check_numerics(x, "poison", name="culprit")
    return x * 2, tf.fill(tf.shape(x)[:1], tf.shape(x)[0])


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    serve = traced([None, None])(lambda x: dict(zip(("y", "rows"), tell_batch_size(x), strict=True)))
    return imported(tmp_path_factory.mktemp("source"), serve)


def signature(bundle):
    return modelbuild_mlrt.load(bundle).signatures["serving_default"]


def at_once(serve, arrays):
    with ThreadPoolExecutor(len(arrays)) as pool:
        return [pool.submit(serve, x=np.float32(array)) for array in arrays]


@pytest.fixture(scope="module")
def in_fours(source):
    return signature(compiled(source, batching=Batching(4, PATIENT)))


def test_concurrent_calls_run_as_one_if_their_rows_agree(in_fours):
    arrays = [np.full((2, 1 + number % 2), number) for number in range(8)]
    for array, call in zip(arrays, at_once(in_fours, arrays), strict=True):
        np.testing.assert_array_equal(call.result()["y"], array * 2)
        assert call.result()["rows"].tolist() == [4, 4]


def test_a_failure_reaches_every_caller_of_the_batch_and_no_later_one(in_fours):
    for call in at_once(in_fours, [[[np.nan]], [[1]], [[2]], [[3]]]):
        assert isinstance(call.exception(), ExecutionError)
        assert call.exception().node.endswith("culprit")
    assert in_fours(x=np.ones((4, 1)))["y"].tolist() == [[2]] * 4


def test_requests_are_split_and_padded_after_the_timeout(source):
    serve = signature(compiled(source, batching=Batching(4, 100, 2, allowed_batch_sizes=(2, 4))))
    outputs = serve(x=np.arange(5).reshape(5, 1))
    assert outputs["y"].ravel().tolist() == [0, 2, 4, 6, 8]
    assert outputs["rows"].tolist() == [4, 4, 4, 4, 2]
    assert serve(x=np.ones((0, 3)))["y"].shape == (0, 3)


def test_a_full_queue_refuses_a_call(source):
    serve = signature(compiled(source, batching=Batching(4, 500_000, max_enqueued_batches=1)))
    errors = [call.exception() for call in at_once(serve, [[[1]], [[1, 2]]])]
    assert sorted("queue is full" in str(error) for error in errors) == [False, True]


def test_a_call_that_waits_for_its_batch_has_a_deadline_and_harms_no_other(in_fours):
    with pytest.raises(TimeoutError):
        in_fours.start({"x": np.ones((1, 5))}, timeout=0.5).result()
    assert in_fours(x=np.ones((4, 5)))["y"].sum() == 40


@pytest.mark.parametrize("imported_after", [False, pytest.param(True, marks=ON_LINUX)])
def test_after_a_fork_a_call_fails_at_once(in_fours, imported_after):
    in_fours(x=np.ones((4, 1)))
    assert not importlib.reload(forks).is_forked()
    if not (child := os.fork()):
        signal.alarm(60)
        try:
            if imported_after:
                forks._is_forked = False
                importlib.reload(forks)
            in_fours(x=np.ones((4, 1)))
        except RuntimeError as error:
            os._exit(7 if "before this process was forked" in str(error) else 1)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7


def test_a_graphs_own_batch_function(tmp_path):
    bias = tf.Variable(10.0)

    @traced([None, 1])
    def serve(x):
        batch = tf.nondifferentiable_batch_function(1, 3, PATIENT, enable_large_batch_splitting=False)
        y, rows = batch(lambda x: tell_batch_size(x + bias))(x)
        return {"y": y, "rows": rows}

    bundle = compiled(imported(tmp_path, serve, bias=bias))
    assert "tf_mlrt.batch_function" in kernel_names(bundle)
    results = [call.result() for call in at_once(signature(bundle), [[[0]], [[1]], [[2]]])]
    assert [(result["y"].item(), result["rows"].item()) for result in results] == [(20, 3), (22, 3), (24, 3)]
    with pytest.raises(ExecutionError, match="more than max_batch_size"):
        signature(bundle)(x=np.ones((4, 1)))


def test_a_model_with_no_batch_axis_is_refused(tmp_path):
    model = imported(tmp_path, traced([None, 2])(lambda x: {"mean": tf.reduce_mean(x)}))
    with pytest.raises(BuildError, match=r"`mean` of `serving_default` has the shape \[\]"):
        compiled(model, batching=True)


@pytest.mark.parametrize(
    "keys", [{"max_batch_size": 0}, {"allowed_batch_sizes": (8, 4)}, {"batch_timeout_micros": -1}]
)
def test_impossible_options_are_refused(keys):
    with pytest.raises(UsageError, match=next(iter(keys))):
        Batching(**keys)
