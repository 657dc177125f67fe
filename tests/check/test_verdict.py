import dataclasses
import json

import numpy as np
import pytest

from check.toys import interface, verdict
from modelbuild import BuildError, PythonFile, UsageError
from modelbuild_check import Check
from modelbuild_check.sizes import Size
from modelbuild_formats import Landmarks, Tensor

MODEL = interface(x=(None, 4))
GENERATOR = np.random.default_rng(1)
WEIGHTS = GENERATOR.normal(size=(4, 6)).astype(np.float32)
X = GENERATOR.normal(size=(100, 4)).astype(np.float32)
CLASSES = X.argmax(axis=1)


def messages(result):
    return " | ".join(failure.message for failure in result.failures)


def dense(x):
    return x @ WEIGHTS


def exactly(function):
    """The same function with other rounding."""
    return lambda x: function(x.astype(np.float64)).astype(np.float32)


def softmax(logits):
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def int8(function, step):
    return lambda x: np.round(function(x) / step) * step


@pytest.mark.parametrize(
    "function",
    [
        dense,
        lambda x: softmax(300 * dense(x)),
        lambda x: np.concatenate([1000 * x, (1000 * x + 0.1) - 1000 * x - 0.1], axis=1),
        lambda x: dense(x + 1000) - dense(x * 0 + 1000),
        lambda x: np.log(x) + 1,
        lambda x: np.where(x > 0, x, -np.inf),
        lambda x: x * 0,
        lambda x: np.fft.fft(x).real + x.sum(),
    ],
    ids=["dense", "saturated", "near zero", "cancelling", "nan", "infinite", "zero", "fourier"],
)
@pytest.mark.parametrize("data", [None, {"x": X}, {"x": np.abs(X[:1])}], ids=["random", "data", "one"])
def test_rounding_alone_passes(function, data):
    result = verdict(MODEL, function, exactly(function), data)
    assert result.verdict.status == "passed", messages(result)


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        (lambda x: dense(x) * 1.001, "all 6 channels"),
        (lambda x: dense(x).astype(np.float16), "float32 rounding allows"),
        (lambda x: dense(x)[:, [0, 1, 3, 2, 4, 5]], "channels 2, 3 of 6"),
        (lambda x: dense(np.maximum(x, 0)), "differs"),
        (lambda x: dense(np.clip(x, -2, 2)), "differs"),
        (lambda x: dense(x[::-1]), "differs"),
        (lambda x: dense(x) * [1, np.nan, 1, 1, 1, 1], "NaN or infinity in channel 1"),
        (lambda x: dense(x)[0], "has shape [6], not [1, 6]"),
        (lambda x: {"z": dense(x)}, "is missing"),
        (lambda x: x @ WEIGHTS.T, "the artifact fails on `x` [1, 4]"),
    ],
)
def test_a_wrong_float_artifact_fails(wrong, words):
    result = verdict(MODEL, dense, wrong)
    assert words in messages(result)
    json.dumps(result.verdict.to_json(), allow_nan=False)


@pytest.mark.parametrize("coordinate", [640, 1e7])
def test_a_dead_score_is_seen_beside_a_large_coordinate(coordinate):
    def detector(x, alive=1):
        return sigmoid(x) * np.float32([coordinate, coordinate, coordinate, 0.01 * alive])

    assert "channel 3 of 4" in messages(verdict(MODEL, detector, lambda x: detector(x, 0)))


def test_a_model_of_tiny_outputs_is_held_to_its_own_scale():
    assert not verdict(MODEL, lambda x: dense(x) * 1e-12, lambda x: dense(x) * 1.01e-12).passed


def test_a_jump_in_the_source_excuses_nothing():
    def masked(x):
        return np.where(x == 1, 0, x + 50)

    assert not verdict(MODEL, masked, lambda x: masked(x) + 0.1, {"x": np.where(X > 0, 1, X)}).passed


def test_a_float16_source_is_held_to_float16():
    def half(x):
        return softmax(x.astype(np.float16) @ WEIGHTS.astype(np.float16))

    model = dataclasses.replace(MODEL, precision="float16")
    assert verdict(model, half, lambda x: softmax(dense(x))).passed
    assert not verdict(model, half, lambda x: softmax(dense(x) * 1.1)).passed
    assert not verdict(MODEL, half, lambda x: softmax(dense(x))).passed


@pytest.mark.parametrize(
    ("spec", "right", "wrong"),
    [
        ({"dtype": "int64", "shape": (3,)}, lambda x: x + 2**60, lambda x: x + 2**60 + 1),
        ({"dtype": "int32", "shape": ()}, lambda x: x * x, lambda x: x),
        ({"dtype": "bool", "shape": ()}, lambda x: x, lambda x: x | True),
        ({"dtype": "string", "shape": (None,)}, np.char.upper, lambda x: x),
        ({"dtype": "complex64", "shape": (2,)}, np.conj, lambda x: x),
        ({"shape": (1, None, None, 2)}, lambda x: x[..., 0], lambda x: x[..., 1]),
        ({"shape": None}, np.abs, lambda x: x),
    ],
)
def test_every_type_and_shape_is_compared(spec, right, wrong):
    assert verdict(interface(x=spec), right, right).verdict.status == "passed"
    assert not verdict(interface(x=spec), right, wrong).passed


def test_a_rare_tie_may_flip_in_a_large_integer_output():
    def flipped(count):
        return lambda x: (x > 0).astype(int) + (np.arange(20_000) < count)

    model = interface(x=(20_000,))
    assert verdict(model, flipped(0), flipped(1)).passed
    assert not verdict(model, flipped(0), flipped(100)).passed


def test_indices_keep_to_their_bounds_and_calls_that_the_source_rejects_are_left_out():
    def lookup(x):
        return WEIGHTS[x]

    bounded = interface(x={"dtype": "int32", "shape": (1, 5), "bounds": (0, 3)})
    assert verdict(bounded, lookup, lookup).samples == {"random": 16}
    result = verdict(interface(x={"dtype": "int32", "shape": (1, 5)}), lookup, lambda x: lookup(x % 4))
    assert (result.passed, result.samples) == (True, {"random": 12})


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (lambda x: x[9], "rejects random inputs"),
        (lambda x: x * np.nan, "never finite"),
        (lambda x: x[:0], "empty"),
    ],
)
def test_what_random_inputs_cannot_show_is_unchecked(source, reason):
    result = verdict(MODEL, source, source).verdict
    assert result.status == "unchecked"
    assert reason in result.reason


def test_data_that_the_source_rejects_is_an_error():
    with pytest.raises(BuildError, match="the source itself fails on call 0 of the data"):
        verdict(MODEL, lambda x: x[9], dense, {"x": X})


def test_an_artifact_that_takes_only_one_sample_at_a_time_gets_a_warning():
    result = verdict(MODEL, dense, lambda x: dense(x.reshape(1, 4)))
    assert result.passed
    assert "fails on `x` [2, 4]" in result.warnings[0]


class Total:
    def __init__(self, memory=1):
        self.memory = memory
        self.reset()

    def reset(self):
        self.total = 0

    def __call__(self, x):
        self.total = self.memory * self.total + x
        return self.total


@pytest.mark.parametrize(
    "data", [None, {"x": X}, {"x": X, "labels": CLASSES}], ids=["random", "data", "labels"]
)
def test_state_is_compared_over_several_calls(data):
    model = dataclasses.replace(MODEL, state=(Tensor("total", "float32", (1, 4)),))
    result = verdict(model, Total(), Total(), data)
    assert result.passed
    assert result.accuracy == (1 if data and "labels" in data else None)
    assert not verdict(model, Total(), Total(memory=0), data).passed


@pytest.mark.parametrize(
    ("function", "step"),
    [
        (dense, 0.1),
        (lambda x: softmax(np.tanh(x) + np.float32([0, 0, -7, -9])), 1 / 256),
        (lambda x: np.maximum(x * [5, 5, 5, 0.05] - [0, 0, 0, 0.07], 0), 0.1),
        (lambda x: x * [5, 5, 5, 0.005] + 3, 0.1),
        (lambda x: x * 0.005 + [10, 0, 0, 0], 0.1),
    ],
    ids=["dense", "rare class", "rare ReLU", "offset", "unmoved"],
)
def test_a_sound_quantized_artifact_passes_and_reports_its_error(function, step):
    result = verdict(MODEL, function, int8(function, step), {"x": X}, quantized=True)
    assert result.passed, messages(result)
    assert 0 < result.error < 0.02


def boxes_and_scores(x):
    return sigmoid(x) * [640, 640, 1, 1]


@pytest.mark.parametrize(
    ("source", "artifact", "words"),
    [
        (boxes_and_scores, int8(boxes_and_scores, 2.5), "collapsed in channels 2, 3 of 4"),
        (softmax, lambda x: x * 0 + 0.25, "collapsed in all 4 channels"),
        (lambda x: sigmoid(x - 9), lambda x: x * 0 + 0.5, "collapsed in all 4 channels"),
        (dense, lambda x: dense(x) * [1, 1, 1, 1, 1, 0], "collapsed in channel 5"),
        (lambda x: x.argmax(1), lambda x: x.argmax(1) * 0, "collapsed"),
        (dense, lambda x: dense(x) / 0, "NaN or infinity"),
    ],
)
def test_a_gross_fault_fails_a_quantized_artifact(source, artifact, words):
    assert words in messages(verdict(MODEL, source, artifact, {"x": X}, quantized=True))


def noisy(function, share):
    """Off by this share of its spread, and alike each time that it is given the same input."""
    spread = function(X).std()
    return lambda x: function(x) + share * spread * np.sqrt(2) * np.sin(1e3 * function(x))


@pytest.mark.parametrize(
    ("function", "data", "words"),
    [
        (np.copy, {"x": X, "labels": CLASSES}, "accuracy drops from 100.00% to"),
        (np.copy, {"x": X}, "of its top-1 choices are the source's"),
        (lambda x: x[:, :1] + 5, {"x": X}, "times the source's variation"),
    ],
    ids=["accuracy", "agreement", "signal"],
)
def test_a_ruined_artifact_fails_on_real_samples_unless_a_limit_accepts_it(function, data, words):
    def check(share, data=data, **limits):
        return verdict(MODEL, function, noisy(function, share), data, quantized=True, **limits)

    assert check(0.2).passed
    assert words in messages(check(3))
    assert check(3, max_error=10).passed
    assert check(3, None).verdict.summary.endswith("the quality unmeasured without real `check.data`")


def test_a_few_unlucky_samples_are_no_ruin():
    def check(count):
        def half_wrong(x):
            return np.where(np.isin(x[:, :1], X[::2, 0]), -x, x)

        data = {"x": X[:count], "labels": CLASSES[:count]}
        return verdict(MODEL, np.copy, half_wrong, data, quantized=True)

    assert check(4).passed
    assert not check(40).passed


def test_float16_weights_are_held_closer_than_int8_and_on_any_input():
    assert verdict(MODEL, dense, lambda x: x @ WEIGHTS.astype(np.float16), quantized="float16").passed
    assert "float16 weights allow" in messages(verdict(MODEL, dense, noisy(dense, 0.2), quantized="float16"))


def test_a_source_that_came_quantized_must_stay_as_it_was():
    model = dataclasses.replace(MODEL, quantization="int8")
    assert verdict(model, dense, dense, quantized=True).passed
    assert not verdict(model, dense, lambda x: -dense(x), quantized=True).passed


def test_a_source_near_chance_points_at_the_data():
    def warnings(labels):
        return verdict(MODEL, softmax, softmax, {"x": X, "labels": labels}, max_accuracy_drop=0.01).warnings

    assert warnings(CLASSES) == []
    assert "near chance" in warnings(CLASSES[::-1])[0]
    assert "label order" in warnings((CLASSES + 1) % 4)[0]


def test_a_quantized_artifact_may_select_a_few_other_items():
    def check(artifact, quantized=True, **limits):
        return verdict(MODEL, lambda x: x[x > 0.3], artifact, {"x": X}, quantized=quantized, **limits)

    def rounded(x):
        return x[np.round(x, 1) > 0.3]

    result = check(rounded)
    assert result.verdict.status == "passed"
    assert "another length than the source's" in result.warnings[0]
    assert "has shape" in messages(check(rounded, quantized=False))
    assert "has shape" in messages(check(rounded, max_error=1))
    assert "never varies" in messages(check(lambda x: x[x > 99]))
    assert "has shape" in messages(verdict(MODEL, dense, lambda x: x[:, x[0] > 0], {"x": X}, quantized=True))


def test_max_error_replaces_the_default_verdict():
    def off(x):
        return x + np.float32([0, 0.2, 0, 0])

    data = {"x": np.float32([[1, 2, 3, -4]])}
    assert verdict(MODEL, lambda x: x, off, data, max_error=0.051).passed
    failed = verdict(MODEL, lambda x: x, off, data, max_error=0.025)
    assert messages(failed) == "output `y` has error 0.05 in channel 1 of 4, over max_error 0.025"
    assert (failed.miss, failed.failures[0].key) == (pytest.approx(2), "check.max_error")
    assert not verdict(MODEL, lambda x: x, lambda x: x * np.nan, max_error=1e9).passed


def test_min_cosine_judges_the_direction_of_each_row():
    def check(artifact, **limits):
        return verdict(MODEL, lambda x: x, artifact, {"x": np.eye(4)}, quantized=True, **limits)

    def turned(x):
        return 0.8 * x + 0.6 * np.roll(x, 1, axis=1)

    assert check(lambda x: 3 * x, min_cosine=0.9999).passed
    assert check(turned, min_cosine=0.79).cosine == pytest.approx(0.8)
    assert "mean cosine of 0.8 with the source's, under min_cosine 0.81" in messages(
        check(turned, min_cosine=0.81)
    )


def test_a_size_limit_leaves_the_default_verdict_in_force():
    assert verdict(MODEL, dense, dense, size=1024, max_size=Size.from_text("1KiB")).passed
    assert "1,025 bytes" in messages(verdict(MODEL, dense, dense, size=1025, max_size=Size(1024)))
    assert not verdict(MODEL, dense, lambda x: -dense(x), max_size=Size(1024)).passed


def misses_some(x):
    """Right, except on the samples whose first value is among the three least."""
    return np.where(x[..., :1] <= np.sort(X[:, 0])[2], -x, x)


@pytest.mark.parametrize(
    ("shape", "x", "labels"),
    [
        ((None, 4), X, CLASSES),
        ((None, 4), X, CLASSES[:, None].astype(float)),
        ((None, 4), X, np.eye(4)[CLASSES]),
        ((1, 4), X[:, None], np.eye(4, dtype=bool)[CLASSES]),
        ((32, 4), X, CLASSES),
        ((10, 4), X.reshape(10, 10, 4), CLASSES.reshape(10, 10)),
    ],
)
def test_accuracy_takes_labels_in_every_form(shape, x, labels):
    def check(**limits):
        data = {"x": x, "labels": labels}
        return verdict(interface(x=shape), lambda x: x, misses_some, data, quantized=True, **limits)

    result = check(max_accuracy_drop=0.03, min_accuracy=0.97)
    assert (result.passed, result.accuracy, result.reference_accuracy) == (True, 0.97, 1)
    assert "drops by 0.03 (100.00% to 97.00%), over max_accuracy_drop 0.02" in messages(
        check(max_accuracy_drop=0.02)
    )
    assert "is 97.00%, under min_accuracy 0.98" in messages(check(min_accuracy=0.98))


@pytest.mark.parametrize("function", [lambda x: x[:, :1], lambda x: sigmoid(x[:, 0]), lambda x: x[:, 0] > 0])
def test_a_lone_score_is_a_choice_between_two_classes(function):
    assert verdict(MODEL, function, function, {"x": X, "labels": X[:, 0] > 0}).accuracy == 1


def test_labels_go_to_the_output_that_they_fit_or_that_is_named():
    def check(function, **limits):
        model = interface(outputs=tuple(function(X)), x=(None, 4))
        return verdict(model, function, function, {"x": X, "labels": CLASSES}, min_accuracy=0, **limits)

    assert (
        check(lambda x: {"box": x[:, :2], "logits": x, "scores": softmax(x), "id": x.argmax(1)}).accuracy == 1
    )
    assert check(lambda x: {"least": -x, "most": x}, output="most").accuracy == 1
    with pytest.raises(UsageError, match="any of the outputs `least`, `most`"):
        check(lambda x: {"least": -x, "most": x})
    with pytest.raises(UsageError, match="no output `mots`"):
        check(lambda x: {"most": x}, output="mots")


@pytest.mark.parametrize(
    ("extras", "cause"),
    [
        ({"kind": CLASSES}, "needs samples with `labels`; they have `kind`"),
        ({"labels": CLASSES + 1}, "classes 0 to 3, and a label is 4"),
        ({"labels": X > 0}, "not one-hot"),
        ({"labels": CLASSES.astype(str)}, "holds numbers"),
    ],
)
def test_an_accuracy_limit_needs_labels_that_fit(extras, cause):
    unlimited = verdict(MODEL, softmax, softmax, {"x": X, **extras})
    assert unlimited.accuracy is None
    assert [cause in warning for warning in unlimited.warnings] == [True] * ("labels" in extras)
    with pytest.raises(UsageError, match=cause):
        verdict(MODEL, softmax, softmax, {"x": X, **extras}, min_accuracy=0.5)


def metric(folder, expression):
    path = folder / f"{folder.name}.py"
    path.write_text(f"def closeness(outputs, samples):\n    return {expression}\n")
    return PythonFile(path, "closeness")


def test_a_metric_gets_stacked_arrays_and_replaces_accuracy(tmp_path):
    closeness = metric(tmp_path, "-abs(outputs['y'] - samples['x'] - samples['shift']).mean()")
    data = {"x": X, "shift": np.ones((100, 1))}
    result = verdict(
        interface(x=(8, 4)),
        lambda x: x + 1,
        lambda x: x + 3,
        data,
        quantized=True,
        metric=closeness,
        min_accuracy=-1,
    )
    assert (result.reference_accuracy, result.accuracy) == pytest.approx((0, -2), abs=1e-6)
    assert "`closeness` is -2, under min_accuracy -1" in messages(result)


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("outputs['z']", "KeyError at line 2"),
        ("outputs['y']", "returned ndarray"),
        ("None", "returned NoneType"),
    ],
)
def test_a_bad_metric_is_named_with_its_fault(expression, cause, tmp_path):
    with pytest.raises(BuildError, match=cause):
        verdict(MODEL, dense, dense, metric=metric(tmp_path, expression))


@pytest.mark.parametrize(
    "limits", [{"min_accuracy": 95}, {"max_accuracy_drop": -1}, {"max_error": float("nan")}]
)
def test_a_limit_that_makes_no_sense_is_refused(limits):
    with pytest.raises(UsageError):
        Check(**limits)


def ranked(x):
    scores = np.sort(np.tile(x, 10) + np.arange(40), axis=1)
    return {"y": np.stack([scores, np.sin(scores)], -1), "classes": scores.astype(np.int64) % 3}


def traded(first, second, names=("y", "classes"), shift=0):
    order = np.arange(40)
    order[first], order[second] = second, first

    def artifact(x):
        outputs = ranked(x)
        outputs["y"][:, first] += shift
        return outputs | {name: outputs[name][:, order] for name in names}

    return artifact


@pytest.mark.parametrize(
    ("artifact", "ordered", "status"),
    [
        (traded(5, 6), ("y", "classes"), "passed"),
        (traded(5, 6), (), "failed"),
        (traded(5, 30), ("y", "classes"), "failed"),
        (traded(5, 6, shift=0.005), ("y", "classes"), "failed"),
        (traded(5, 6, names=["y"]), ("y", "classes"), "failed"),
        (traded(np.arange(0, 40, 2), np.arange(1, 40, 2)), ("y", "classes"), "failed"),
    ],
    ids=["neighbours", "not ranked", "far apart", "also wrong", "one output only", "all"],
)
def test_only_a_few_neighbours_in_a_ranking_may_trade_places(artifact, ordered, status):
    landmarks = (Landmarks("serving_default", ordered=ordered),)
    model = dataclasses.replace(interface(("y", "classes"), x=(1, 4)), landmarks=landmarks)
    assert verdict(model, ranked, artifact, probes=False).verdict.status == status


def test_tiny_values_are_held_only_to_the_sources_own_steps():
    def tail(x):
        return sigmoid(dense(x) / 9 - 15)

    def cancelled(x):
        return np.float32(0.5) + np.tanh((dense(x) / 9 - 15) / 2) / 2

    assert verdict(MODEL, cancelled, tail, probes=False).verdict.status == "passed"
    assert verdict(MODEL, cancelled, lambda x: 3 * tail(x), probes=False).verdict.status == "failed"
    assert verdict(MODEL, tail, cancelled, probes=False).verdict.status == "failed"


def test_a_speech_model_gets_a_waveform_as_long_as_its_window():
    def framed(x):
        return x[:, :400] @ np.ones((400, 2), np.float32)

    assert verdict(interface(x=(None, None)), framed, exactly(framed)).verdict.status == "passed"
