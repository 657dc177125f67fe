import io
import json
import pickle
import tracemalloc

import numpy as np
import pytest

from check.toys import interface, npz, signature
from modelbuild import BuildError, Context, File, PythonFile, UsageError
from modelbuild_check import SampleSource
from modelbuild_check.samples import write_calibration, write_check_samples
from modelbuild_check.samples.folder import read_batches
from modelbuild_check.samples.split import split
from modelbuild_formats import Interface, read_header

ROWS = np.arange(60, dtype=np.float32).reshape(20, 3)
MODEL = interface(x=(None, 3))


class Listener(Context):
    def __init__(self, output):
        super().__init__({}, output)
        self.warnings = []

    def warn(self, message):
        self.warnings.append(message)


def calibrate(source, model, folder):
    context = Listener(folder)
    write_calibration(source, model, context, key="calibration")
    return context.warnings


@pytest.fixture
def read(tmp_path):
    def batches(source, model=MODEL):
        calibrate(source, model, tmp_path / "out")
        return list(read_batches(tmp_path / "out"))

    return batches


@pytest.fixture
def refusal(read):
    def message(source, model=MODEL):
        with pytest.raises(BuildError) as caught:
            read(source, model)
        assert caught.value.key == "calibration"
        return f"{caught.value.message} | {caught.value.hint}"

    return message


def function(folder, body):
    path = folder / f"{folder.name}.py"
    path.write_text(f"import numpy as np\ndef samples():\n    {body}\n")
    return SampleSource(python=PythonFile(path, "samples"))


def joined(batches, name="x"):
    return np.concatenate([batch.call.tensors[name] for batch in batches])


@pytest.mark.parametrize(
    "save",
    [
        lambda file: np.savez(file, x=ROWS),
        lambda file: np.savez(file, ROWS),
        lambda file: np.save(file, ROWS),
        lambda file: np.savez_compressed(file, x=ROWS[:, None]),
        lambda file: np.savez(file, x=ROWS.astype(np.float64)),
        lambda file: np.savez(file, x=ROWS.astype(">f4")),
        lambda file: np.savez(file, x=ROWS.astype(np.uint8)),
        lambda file: np.savez(file, x=np.asfortranarray(ROWS)),
        lambda file: np.savez(file, class_names=["a", "b"], x=ROWS),
    ],
)
def test_a_file_is_read_alike_however_it_was_saved(save, read, tmp_path):
    with (tmp_path / "snapshot").open("wb") as file:
        save(file)
    batches = read(SampleSource(File(tmp_path / "snapshot")))
    assert {batch.call.tensors["x"].shape for batch in batches} == {(1, 3)}
    np.testing.assert_array_equal(joined(batches), ROWS, strict=True)


@pytest.mark.parametrize(
    "body",
    [
        "yield from ({'x': row} for row in rows)",
        "yield from ({'x': row[None].tolist()} for row in rows)",
        "yield from ([row[None]] for row in rows)",
        "yield from (('serving_default', {'x': row}) for row in rows)",
        "return [{'x': rows[:7]}, {'x': rows[7:]}]",
    ],
)
def test_a_function_may_yield_rows_or_batches(body, read, tmp_path):
    source = function(tmp_path, f"rows = np.arange(60.0).reshape(20, 3); {body}")
    batches = read(source, interface(x=(1, 3)))
    assert len(batches) == 20
    np.testing.assert_array_equal(joined(batches), ROWS, strict=True)


@pytest.mark.parametrize("name", ["y", "label", "Labels"])
def test_labels_may_go_by_another_name(name, read, tmp_path):
    batches = read(npz(tmp_path, x=ROWS, **{name: np.arange(20)}))
    assert [batch.extras["labels"].item() for batch in batches] == list(range(20))


def test_an_input_or_a_regressions_target_is_not_taken_for_labels(read, tmp_path):
    assert not read(npz(tmp_path, x=ROWS, y=ROWS), interface(x=(1, 3), y=(1, 3)))[0].labelled
    assert not calibrate(npz(tmp_path, x=ROWS, y=ROWS + 0.5), MODEL, tmp_path / "regression")
    assert not next(read_batches(tmp_path / "regression")).labelled


def test_pickled_arrays_that_are_no_input_are_left_alone(read, tmp_path):
    paths = np.array([{"path": index} for index in range(20)])
    np.testing.assert_array_equal(joined(read(npz(tmp_path, paths=paths, x=ROWS))), ROWS)


def test_a_huge_sample_of_the_wrong_shape_is_refused_unread(refusal, tmp_path):
    np.savez_compressed(tmp_path / "huge.npz", x=np.zeros((1, 20_000_000), np.uint8))
    tracemalloc.start()
    message = refusal(SampleSource(File(tmp_path / "huge.npz")))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "[1, 20000000]" in message
    assert peak < 2_000_000


def test_arrays_are_bound_by_name_not_position(read, tmp_path):
    batches = read(npz(tmp_path, a=ROWS, b=-ROWS), interface(b=(1, 3), a=(1, 3)))
    np.testing.assert_array_equal(joined(batches, "b"), -ROWS)


def test_rows_are_grouped_to_a_fixed_batch_and_the_last_is_filled(read, tmp_path):
    batches = read(npz(tmp_path, x=ROWS, labels=np.arange(20)), interface(x=(8, 3)))
    assert [batch.samples for batch in batches] == [8, 8, 4]
    assert batches[-1].call.tensors["x"].shape == (8, 3)
    assert batches[-1].extras["labels"].tolist() == [16, 17, 18, 19]


def test_scalars_strings_and_missing_channel_axes(read, tmp_path):
    model = interface(
        on={"dtype": "bool", "shape": ()}, word={"dtype": "string", "shape": (None,)}, image=(1, 2, 2, 1)
    )
    source = npz(tmp_path, on=[1, 0], word=["café", "b"], image=np.ones((2, 2, 2)))
    tensors = read(source, model)[0].call.tensors
    assert (tensors["on"].tolist(), tensors["word"].tolist()) == (True, ["café".encode()])
    assert tensors["image"].shape == (1, 2, 2, 1)


def test_a_quantized_input_takes_real_values_or_stored_ones(tmp_path):
    model = interface(x={"dtype": "int8", "shape": (1, 3), "scale": 0.5, "zero_point": 0})
    for dtype, stored in (("float64", "float32"), ("int64", "int8")):
        calibrate(npz(tmp_path, x=ROWS.astype(dtype)), model, tmp_path / dtype)
        assert joined(read_batches(tmp_path / dtype)).dtype == stored


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"X": ROWS}, ["found `X`", "`x` float32 [?, 3]", "did you mean `x`?"]),
        ({"x": ROWS[:, :2]}, ["[20, 2]", "[?, 3]"]),
        ({"x": ROWS.astype(str)}, ["is string", "float32"]),
        ({"x": np.where(ROWS == 16, np.nan, ROWS)}, ["NaN in sample 5"]),
        ({"x": ROWS.astype(float) * 1e300}, ["cannot hold"]),
        ({"x": ROWS[:0]}, ["no samples"]),
        ({}, ["no samples"]),
        ({"x": ROWS, "labels": np.arange(7)}, ["`x` has 20", "`labels` has 7"]),
        ({"x": np.array([{"a": 1}])}, ["pickled"]),
    ],
)
def test_bad_arrays_are_refused_with_what_was_found_and_wanted(arrays, words, refusal, tmp_path):
    message = refusal(npz(tmp_path, **arrays))
    assert all(word in message for word in ["data.npz", *words]), message


def test_fractions_are_not_truncated_to_fit_an_integer_input(refusal, tmp_path):
    message = refusal(npz(tmp_path, x=ROWS / 2), interface(x={"dtype": "int32", "shape": (1, 3)}))
    assert "int32, which cannot hold 0.5" in message


def saved(save):
    buffer = io.BytesIO()
    save(buffer, ROWS)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"1,2,3\n", "not an .npz"),
        (pickle.dumps([1]), "pickle"),
        (b"version https://git-lfs.github.com/spec/v1\n", "LFS"),
        (saved(np.save)[:-5], "cut short"),
        (saved(np.save)[:20], "damaged"),
        (saved(np.savez)[:-30], "damaged"),
        (saved(np.savez).replace(ROWS[3].tobytes(), bytes(12)), "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_holds_no_arrays_is_refused_with_its_cause(content, cause, refusal, tmp_path):
    (tmp_path / "file").write_bytes(content)
    assert cause in refusal(SampleSource(File(tmp_path / "file")))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("yield [np.ones(3), np.ones(3)]", "yielded list"),
        ("return 3", "returned int"),
        ("yield {'x': open('missing.png')}", "FileNotFoundError at line 3"),
        ("yield {'x': None}", "not an array"),
        ("yield {'x': np.ones(3), 'labels': 1}; yield {'x': np.ones(3)}", "sample 1 has `x`"),
        ("yield {'x': np.ones(3)}; yield {'x': np.ones(4)}", "[4]"),
    ],
)
def test_a_bad_function_is_refused_with_its_cause(body, cause, refusal, tmp_path):
    assert cause in refusal(function(tmp_path, body))


def test_memory_does_not_grow_with_the_samples(tmp_path):
    source = function(tmp_path, "yield from ({'x': np.full(25_000, n, np.float32)} for n in range(200))")
    tracemalloc.start()
    calibrate(source, interface(x=(1, 25_000)), tmp_path / "out")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert read_header(tmp_path / "out")["samples"] == 200
    assert peak < 20 * 100_000


@pytest.mark.parametrize(
    ("rows", "warning"), [(ROWS, None), (ROWS[:3], "only 3 samples"), (ROWS[[0, 1] * 10], "only 2 of 20")]
)
def test_few_or_repeated_calibration_samples_get_a_warning(rows, warning, tmp_path):
    warnings = calibrate(npz(tmp_path, x=rows), MODEL, tmp_path / "out")
    assert [warning in text for text in warnings] == ([True] if warning else [])


def test_an_input_that_calibration_leaves_at_zero_gets_a_warning(tmp_path):
    source = npz(tmp_path, x=ROWS, state=np.zeros((len(ROWS), 2)))
    (warning,) = calibrate(source, interface(x=ROWS[:1].shape, state=(1, 2)), tmp_path / "out")
    assert "only zeros for `state`" in warning


def test_random_samples_are_seeded_and_keep_to_their_range(tmp_path):
    source = SampleSource(random=50, range=(10, 20))
    for name in "ab":
        calibrate(source, MODEL, tmp_path / name)
    first, second = (joined(read_batches(tmp_path / name)) for name in "ab")
    np.testing.assert_array_equal(first, second)
    assert len(first) == 50
    assert 10 <= first.min() < 11 < 19 < first.max() <= 20


@pytest.mark.parametrize(
    "fields", [{}, {"random": 0}, {"random": 5, "range": (2, 1)}, {"python": PythonFile("f.py")}]
)
def test_a_source_must_be_whole(fields):
    with pytest.raises(UsageError):
        SampleSource(**fields)


def test_an_input_of_unknown_rank_is_tried_at_several(tmp_path):
    write_check_samples(None, None, Interface((signature("a", x=None),)), tmp_path / "out")
    assert {batch.call.tensors["x"].ndim for batch in read_batches(tmp_path / "out")} == {0, 1, 2, 4}


def test_signatures_that_the_data_misses_get_random_calls(tmp_path):
    model = Interface(
        (signature("a", x=(1, 3)), signature("b", x=(1, 9)), signature("c", x=(3,)), signature("d"))
    )
    write_check_samples(npz(tmp_path, x=ROWS), None, model, tmp_path / "out")
    batches = [batch for batch in read_batches(tmp_path / "out") if not batch.is_variant]
    origins = {(batch.call.signature, batch.origin) for batch in batches}
    assert origins == {("a", "data"), ("b", "random"), ("c", "data"), ("d", "random")}


@pytest.mark.parametrize(
    ("calibration", "tuning", "final"),
    [
        ({"x": ROWS + 100, "labels": np.arange(20) % 2}, {"calibration": 20}, 20),
        ({"x": ROWS + 100}, {"data": 10}, 10),
        ({"x": ROWS, "labels": np.arange(20) % 2}, {"data": 10}, 10),
    ],
    ids=["apart", "unlabelled", "the same"],
)
def test_tuning_and_verdict_never_share_a_sample(calibration, tuning, final, tmp_path):
    calibrate(npz(tmp_path, **calibration), MODEL, tmp_path / "calibration")
    write_check_samples(npz(tmp_path, x=ROWS, labels=np.arange(20) % 2), None, MODEL, tmp_path / "samples")
    split(*(tmp_path / name for name in ("samples", "calibration", "tuning", "verdict")))
    header = read_header(tmp_path / "verdict")
    assert (header["tuning"], header["samples"]) == (tuning, final)
    tuned, judged = (list(read_batches(tmp_path / name)) for name in ("tuning", "verdict"))
    assert set(joined(tuned)[:, 0]).isdisjoint(joined(judged)[:, 0])
    assert {batch.extras["labels"].item() for batch in tuned} == {0, 1}


def test_an_artifact_is_spared_only_the_nudges_of_ordinary_calls(tmp_path):
    write_check_samples(None, None, MODEL, tmp_path)
    spared = json.loads((tmp_path / "reference_only.json").read_text())["calls"]
    batches = list(read_batches(tmp_path))
    assert {(batches[index].origin, batches[index].about) for index in spared} == {("nudge", None)}
    assert len(spared) == sum(batch.origin == "random" for batch in batches)
