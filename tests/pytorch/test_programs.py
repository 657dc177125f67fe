"""A `.pt2` as a source, and its way to ONNX."""

import json
import zipfile

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim

from pytorch.sources import Source, exported, ports, refusal

X = torch.arange(6.0).reshape(2, 3)


class Nested(nn.Module):
    def __init__(self):
        super().__init__()
        self.dense = nn.Linear(3, 3)

    def forward(self, Image, state, scale, *, extras):
        y = self.dense(Image) * scale + state[0] + extras["shift"]
        return y, None, {"Scores": y, "hidden": [state[1], y.sum(1)]}, 3


@pytest.fixture(scope="module")
def nested(tmp_path_factory):
    rows = {0: Dim("batch")}
    return exported(
        tmp_path_factory.mktemp("nested") / "model.pt2",
        Nested(),
        X,
        (X + 1, X + 2),
        2,
        kwargs={"extras": {"shift": X + 3}},
        dynamic_shapes=(rows, (rows, rows), None, {"shift": rows}),
    )


def test_ports_have_the_sources_names_and_unknown_dimensions(nested):
    source = Source.of(nested)
    session, interface = source.as_onnx()
    names = ["Image", "state_0", "state_1", "extras_shift"]
    assert ports(interface.signature().inputs) == dict.fromkeys(names, (None, 3))
    assert list(ports(interface.signature().outputs)) == ["output_0", "Scores", "hidden_0", "hidden_1"]
    inputs = {name: np.full((5, 3), index, np.float32) for index, name in enumerate(names)}
    for actual, expected in zip(session.run(None, inputs), source.answers(**inputs).values(), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_inputs_can_be_pinned_or_bound_and_outputs_chosen(nested):
    inputs = {"Image": (4, 3), "extras_shift": {"value": 7}}
    signature = Source.of(nested, inputs, outputs=("hidden_1", "Scores")).interface().signature()
    assert ports(signature.inputs) == dict.fromkeys(["Image", "state_0", "state_1"], (4, 3))
    assert list(ports(signature.outputs).items()) == [("hidden_1", (4,)), ("Scores", (4, 3))]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"inputs": {"image": (1, 3)}}, "did you mean `Image`?"),
        ({"inputs": {"Image": (1, 4)}}, "has the shape [?, 3], not [1, 4]"),
        ({"inputs": {"Image": (1, 3), "state_0": (2, 3)}}, "2, which is 1 elsewhere"),
        ({"inputs": {"Image": {"dtype": "int64"}}}, "is float32, not int64"),
        ({"outputs": ("scores",)}, "did you mean `Scores`?"),
    ],
)
def test_keys_that_do_not_fit_are_refused(keys, cause, nested):
    assert cause in refusal(nested, **keys)


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.ones(2, 3))
        self.register_buffer("last", torch.zeros(2, 3))
        self.register_buffer("unread", torch.ones(3))
        self.register_buffer("fixed", torch.ones(3))

    def forward(self, x):
        with torch.no_grad():
            self.total[0].add_(x[0])
        self.last = x * self.fixed + self.last
        self.unread.copy_(x[0])
        return self.total


def test_buffers_that_calls_write_become_state(tmp_path):
    source = Source.of(exported(tmp_path / "model.pt2", Counter(), X))
    session, interface = source.as_onnx()
    assert ports(interface.state) == {"last": (2, 3), "total": (2, 3)}
    outputs = session.run(["output_0", "total/next", "last/next"], {"x": X.numpy()})
    assert [each.tolist() for each in outputs] == [[[1, 2, 3], [1, 1, 1]]] * 2 + [X.tolist()]

    reference, inputs = source.reference(), {"x": X.numpy()}
    first, second = (reference.call("serving_default", inputs)["output_0"] for _ in range(2))
    reference.reset()
    again = reference.call("serving_default", inputs)["output_0"]
    assert [each[0].tolist() for each in (first, second, again)] == [[1, 2, 3], [1, 3, 5], [1, 2, 3]]


class Attention(nn.Module):
    def forward(self, x, keep):
        attend = nn.functional.scaled_dot_product_attention
        return attend(x, x, x, keep), attend(x, x, x, torch.zeros(2, 2).masked_fill(~keep, -torch.inf))


def test_a_fully_masked_row_gives_zeros(tmp_path):
    x, keep = X[None, None] + 1, torch.tensor([[True, False], [False, False]])
    session, _ = Source.of(exported(tmp_path / "model.pt2", Attention(), x, keep)).as_onnx()
    for output in session.run(None, {"x": x.numpy(), "keep": keep.numpy()}):
        np.testing.assert_allclose(output[0, 0], [[1, 2, 3], [0, 0, 0]])


class Resizes(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.ones(1))

    def forward(self, x):
        resize = nn.functional.interpolate
        sized = {f"to_{size}": resize(x, (size, size + 1)) for size in (6, 22, 46, 82)}
        return {"x": resize(x, scale_factor=1.7), "centred": x[..., :2].mean(-1) - self.mean, **sized}


def test_a_nearest_resize_picks_pytorchs_pixels_and_names_may_clash(tmp_path):
    x = torch.arange(14.0 * 26).reshape(1, 1, 14, 26)
    session, interface = Source.of(exported(tmp_path / "model.pt2", Resizes(), x)).as_onnx()
    expected = Resizes()(x)
    assert list(ports(interface.signature().outputs)) == list(expected)
    for actual, wanted in zip(session.run(None, {"x": x.numpy()}), expected.values(), strict=True):
        np.testing.assert_array_equal(actual, wanted)


class Missing(nn.Module):
    def __init__(self):
        super().__init__()
        self.volume = nn.Conv3d(2, 2, 1, bias=False)

    def forward(self, x):
        functions, rows = nn.functional, x[:, 0, 0]
        return (
            self.volume(x),
            functions.adaptive_max_pool2d(x[:, 0], (1, 2)),
            functions.adaptive_avg_pool3d(x, (1, 2, 3)),
            functions.avg_pool2d(x[:, 0], 2, ceil_mode=True, divisor_override=3),
            functions.scaled_dot_product_attention(rows, rows, rows),
            functions.scaled_dot_product_attention(x, x, x, x[0, 0, 0, :, :3] > 0),
            torch.cdist(rows, rows + 1),
            rows.squeeze(1).cumprod(2),
            *rows.median(2),
        )


def test_operators_that_the_exporter_lacks_or_gets_wrong_are_written_with_others(tmp_path):
    torch.manual_seed(0)
    model, x = Missing(), torch.randn(3, 2, 2, 3, 5)
    path = exported(tmp_path / "model.pt2", model, x[:2], dynamic_shapes=[{0: Dim.DYNAMIC}])
    session, _ = Source.of(path).as_onnx()
    for actual, wanted in zip(session.run(None, {"x": x.numpy()}), model(x), strict=True):
        np.testing.assert_allclose(actual, wanted.detach(), atol=1e-5, strict=True)


def test_the_check_is_told_the_shape_that_was_traced(tmp_path):
    pool, x = nn.AdaptiveAvgPool2d((2, 1)), torch.arange(303.0).reshape(1, 1, 101, 3)
    path = exported(tmp_path / "model.pt2", pool, x, dynamic_shapes=[{2: Dim.DYNAMIC(min=100)}])
    session, interface = Source.of(path).as_onnx()
    assert interface.landmarks_of("serving_default").of("input").example == (1, 1, 101, 3)
    longer = torch.cat([x, x], 2)
    np.testing.assert_allclose(session.run(None, {"input": longer.numpy()})[0], pool(longer))


def test_training_mode_gets_a_warning(tmp_path):
    source = Source.of(exported(tmp_path / "model.pt2", nn.Dropout(), X))
    source.imported()
    assert "model.eval()" in source.notes[0]


def test_an_operator_that_onnx_lacks_is_named(tmp_path):
    class Odd(nn.Module):
        def forward(self, x):
            return torch.linalg.qr(x)[0]

    with pytest.raises(Exception, match=r"cannot write `aten\.linalg_qr` as ONNX"):
        Source.of(exported(tmp_path / "model.pt2", Odd(), X)).as_onnx()


def test_the_import_has_no_path_and_is_the_same_from_a_gpu(nested, tmp_path):
    with zipfile.ZipFile(nested) as source, zipfile.ZipFile(tmp_path / "gpu.pt2", "w") as copy:
        assert __file__.encode() in source.read("model/models/model.json")
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(b'"cpu", "index": null', b'"cuda", "index": 0'))
    first, second = (
        (Source.of(path).imported() / "model.pt2").read_bytes() for path in (nested, tmp_path / "gpu.pt2")
    )
    assert first == second
    assert __file__.encode() not in first


def test_the_archive_of_an_older_pytorch_is_read(tmp_path):
    from torch._export.serde.serialize import serialize

    model = nn.Linear(3, 2)
    parts = serialize(torch.export.export(model, (X,)))
    program = json.loads(parts.exported_program)
    del program["guards_code"]
    with zipfile.ZipFile(tmp_path / "old.pt2", "w") as archive:
        archive.writestr("serialized_exported_program.json", json.dumps(program))
        archive.writestr("serialized_state_dict.pt", parts.state_dict)
        archive.writestr("serialized_constants.pt", parts.constants)
    np.testing.assert_allclose(
        Source.of(tmp_path / "old.pt2").answers(input=X)["output_0"], model(X).detach()
    )


def test_a_damaged_archive_is_refused(nested, tmp_path):
    (tmp_path / "bad.pt2").write_bytes(nested.read_bytes().replace(b'"graph_module"', b'"graph_modulo"'))
    assert "truncated or damaged" in refusal(tmp_path / "bad.pt2")
