"""No code from a model's file runs. Each file here would create a marker, as PyTorch's own loader shows."""

import contextlib
import io
import json
import pickle
import sys
import zipfile

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from pytorch.sources import Source, exported, module_file, refusal

X = np.ones((2, 3), np.float32)
PROGRAM, WEIGHTS = "model/models/model.json", "model/data/weights/model_weights_config.json"


class Touch:
    """Unpickling it creates a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def pickled(value):
    torch.save(value, buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.fixture
def marker(tmp_path):
    return tmp_path / "marker"


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    path = tmp_path_factory.mktemp("sound") / "model.pt2"
    exported(path, torch.nn.Linear(3, 2), torch.tensor(X), dynamic_shapes=[{0: torch.export.Dim("batch")}])
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture
def tampered(sound, tmp_path):
    """Writes the sound archive, changed by a function of its entries. JSON entries are given as data."""

    def write(change):
        entries = {name: json.loads(data) if name.endswith(".json") else data for name, data in sound.items()}
        change(entries)
        with zipfile.ZipFile(tmp_path / "model.pt2", "w") as archive:
            for name, data in entries.items():
                archive.writestr(name, data if isinstance(data, bytes) else json.dumps(data))
        return tmp_path / "model.pt2"

    return write


def assert_pytorch_would_run_it(path, marker):
    assert not marker.exists()
    with contextlib.suppress(Exception):
        torch.export.load(path).module()(torch.tensor(X))
    assert marker.exists()


def graph(entries):
    return entries[PROGRAM]["graph_module"]["graph"]


def sample_inputs(entries, marker):
    entries["model/data/sample_inputs/model.pt"] = pickled((Touch(marker),))


def guards(entries, marker):
    entries[PROGRAM]["guards_code"] = [f"open({str(marker)!r}, 'w')"]


def module_of_a_result(entries, marker):
    (marker.parent / "planted.py").write_text(f"open({str(marker)!r}, 'w')")
    context = {"default_factory_module": "planted", "default_factory_name": "list", "dict_context": ["y"]}
    leaf = {"type": None, "context": None, "children_spec": []}
    tree = {"type": "collections.defaultdict", "context": context, "children_spec": [leaf]}
    entries[PROGRAM]["graph_module"]["module_call_graph"][0]["signature"]["out_spec"] = json.dumps([1, tree])


@pytest.mark.parametrize("plant", [sample_inputs, guards, module_of_a_result])
def test_parts_that_nothing_needs_are_left_unread(plant, tampered, marker, monkeypatch):
    monkeypatch.syspath_prepend(marker.parent)
    path = tampered(lambda entries: plant(entries, marker))
    source = Source.of(path)
    source.imported()
    assert [answer.shape for answer in source.answers(input=X).values()] == [(2, 2)]
    assert_pytorch_would_run_it(path, marker)
    sys.modules.pop("planted", None)


def pickled_weight(entries, marker):
    entries[WEIGHTS]["config"]["weight"]["use_pickle"] = True
    entries["model/data/weights/weight_0"] = pickled(Touch(marker))


def old_weights(entries, marker):
    del entries[WEIGHTS]
    entries["model/data/weights/model.pt"] = pickled({"weight": Touch(marker)})


def opaque_constant(entries, marker):
    payload = {"path_name": "opaque_obj_0", "is_param": False, "use_pickle": True, "tensor_meta": None}
    entries["model/data/constants/model_constants_config.json"]["config"]["thing"] = payload
    entries["model/data/constants/opaque_obj_0"] = pickle.dumps(Touch(marker))


def size_expression(entries, marker):
    size = graph(entries)["tensor_values"]["input"]["sizes"][0]["as_expr"]
    size["expr_str"] = f"open({str(marker)!r}, 'w') and {size['expr_str']}"


def text_in_an_expression(entries, marker):
    size = graph(entries)["tensor_values"]["input"]["sizes"][0]["as_expr"]
    size["expr_str"] = f"Max(1, {f'open({str(marker)!r}, chr(119)) and 1'!r})"


def file_operator(entries, marker):
    arguments = {"filename": {"as_string": str(marker)}, "shared": {"as_bool": True}, "size": {"as_int": 1}}
    (node,) = graph(entries)["nodes"]
    node["target"] = "torch.ops.aten.from_file.default"
    node["inputs"] = [{"name": name, "arg": value, "kind": 1} for name, value in arguments.items()]


@pytest.mark.parametrize(
    ("plant", "cause"),
    [
        (pickled_weight, "holds `weight` as a pickle"),
        (old_weights, "open` in a pickle"),
        (opaque_constant, "holds `thing` as a pickle"),
        (size_expression, "has the expression"),
        (text_in_an_expression, "has the expression"),
        (file_operator, "calls `torch.ops.aten.from_file.default`"),
    ],
)
def test_an_archive_that_holds_code_is_refused(plant, cause, tampered, marker):
    path = tampered(lambda entries: plant(entries, marker))
    assert cause in refusal(path)
    assert_pytorch_would_run_it(path, marker)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"torch.ops.aten.linear.default"', '"torch.os.mkdir"', "calls `torch.os.mkdir`"),
        ('"torch.ops.aten.linear.default"', '"torch.ops.aten.linear.__class__"', "not operators on tensors"),
        ('"name": "linear"', '"name": "linear = print(1); y"', "has the name"),
        ('"parameter_name": "bias"', '"parameter_name": "a\\", print(1), \\"b"', "has the name"),
        ('"parameter_name": "bias"', '"parameter_name": "forward.__globals__.a"', "has the name"),
    ],
)
def test_names_that_would_become_python_are_refused(old, new, cause, tampered, sound):
    text = sound[PROGRAM].decode()
    assert old in text
    assert cause in refusal(
        tampered(lambda entries: entries.update({PROGRAM: text.replace(old, new).encode()}))
    )


def test_compiled_libraries_are_never_loaded(tampered):
    library = {"model/data/aotinductor/model/model.so": b"\x7fELF"}
    with zipfile.ZipFile(
        Source.of(tampered(lambda entries: entries.update(library))).imported() / "model.pt2"
    ) as copy:
        assert not any("aotinductor" in name for name in copy.namelist())
    path = tampered(lambda entries: (entries.update(library), entries.pop(PROGRAM)))
    assert "only libraries that AOTInductor compiled" in refusal(path)


@pytest.mark.parametrize("as_archive", [True, False])
def test_a_state_dict_is_read_as_tensors_only(as_archive, marker, tmp_path):
    torch.save({"weight": Touch(marker)}, tmp_path / "weights.pt", _use_new_zipfile_serialization=as_archive)
    module = module_file(tmp_path, "build = nn.Identity")
    assert "open` in a pickle" in refusal(tmp_path / "weights.pt", module=module)
    assert not marker.exists()
    torch.load(tmp_path / "weights.pt", weights_only=False)
    assert marker.exists()


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_whole_model_is_refused_with_the_lines_that_export_it(marker, tmp_path):
    model = torch.nn.Linear(3, 2)
    torch.jit.save(torch.jit.trace(model, torch.tensor(X)), tmp_path / "script.pt")
    model.extra = Touch(marker)
    torch.save(model, tmp_path / "whole.pt")
    for name, cause in (("script.pt", "is TorchScript"), ("whole.pt", "is a whole model in a pickle")):
        message = refusal(tmp_path / name)
        assert cause in message
        assert 'torch.export.save(program, "model.pt2")' in message
    assert not marker.exists()


def test_a_hub_folders_own_code_is_never_trusted(marker, tmp_path):
    folder = tmp_path / "hub"
    folder.mkdir()
    (folder / "custom.py").write_text(f"open({str(marker)!r}, 'w')")
    classes = {"AutoConfig": "custom.Config", "AutoModel": "custom.Model"}
    (folder / "config.json").write_text(json.dumps({"model_type": "custom", "auto_map": classes}))
    save_file({"weight": torch.ones(1)}, folder / "model.safetensors")
    assert "its own Python files define" in refusal(folder)
    assert not marker.exists()


def test_a_hub_folders_index_stays_inside_it(tmp_path):
    folder = tmp_path / "hub"
    folder.mkdir()
    save_file({"weight": torch.ones(1)}, tmp_path / "outside.safetensors")
    (folder / "config.json").write_text("{}")
    (folder / "model.safetensors.index.json").write_text(
        '{"weight_map": {"weight": "../outside.safetensors"}}'
    )
    assert "not a file of its folder" in refusal(folder)
