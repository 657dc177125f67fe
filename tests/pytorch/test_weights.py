"""Weights with a module, and Hugging Face folders."""

import json

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import save_file, save_model

from modelbuild import File
from modelbuild_torch.hub_folder import usual_inputs
from modelbuild_torch.stages import Import
from pytorch.sources import Source, module_file, ports, refusal

NET = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.norm, self.tied = nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Linear(3, 3, bias=False)
        self.tied.weight = self.first.weight

    def forward(self, x, shift=None, double=False):
        y = self.tied(self.norm(self.first(x)))
        y = y if shift is None else y + shift
        return {"y": y * 2 if double else y}
"""
X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def net(tmp_path):
    file = module_file(tmp_path, NET, "Net")
    torch.manual_seed(1)
    return file, file.load()().eval()


@pytest.mark.parametrize(
    "save",
    [
        lambda model, path: save_model(model, path),
        lambda model, path: torch.save(model.state_dict(), path),
        lambda model, path: torch.save(model.state_dict(), path, _use_new_zipfile_serialization=False),
        lambda model, path: torch.save(model.state_dict(prefix="module._orig_mod."), path),
        lambda model, path: torch.save({"epoch": 3, "state_dict": model.state_dict(prefix="model.")}, path),
    ],
)
def test_weights_are_read_however_they_were_saved(save, net, tmp_path):
    file, model = net
    save(model, tmp_path / "weights")
    answers = Source.of(tmp_path / "weights", {"x": (None, 3)}, module=file).answers(x=X)
    np.testing.assert_array_equal(answers["y"], model(torch.tensor(X))["y"].detach())


def test_inputs_are_in_the_order_of_forward_and_values_are_bound(net, tmp_path):
    file, model = net
    save_model(model, tmp_path / "weights")
    source = Source.of(
        tmp_path / "weights", {"double": {"value": True}, "shift": (3,), "x": (None, 3)}, module=file
    )
    session, interface = source.as_onnx()
    assert list(ports(interface.signature().inputs).items()) == [("x", (None, 3)), ("shift", (3,))]
    (y,) = session.run(["y"], {"x": X[:1], "shift": X[1]})
    np.testing.assert_allclose(y, 2 * (model(torch.tensor(X[:1]))["y"].detach().numpy() + X[1]), rtol=1e-5)


@pytest.mark.parametrize(
    ("old", "new", "inputs", "cause"),
    [
        ("", "", {}, "does not say what shape `x` has"),
        ("", "", {"X": (1, 3)}, "did you mean `x`?"),
        ("", "", {"x": (1, 4)}, "cannot trace the model on `x` float32 [1, 4]: RuntimeError at net.py:"),
        ("self.first(x)", "self.first(x).view(2, 3)", {"x": (None, 3)}, "fixes a dimension"),
        ("if double", "if y.sum() > 0", {"x": (1, 3)}, "use `torch.where` or `torch.cond`"),
        ("self.norm", "self.other", {"x": (1, 3)}, "lacks `other.weight`"),
        ("BatchNorm1d(3)", "BatchNorm1d(4)", {"x": (1, 3)}, "`norm.bias` is [3], and the module's is [4]"),
        ("__init__(self)", "__init__(self, width)", {"x": (1, 3)}, "takes no argument"),
    ],
)
def test_a_module_that_does_not_fit_is_refused(old, new, inputs, cause, net, tmp_path):
    save_model(net[1], tmp_path / "weights")
    (tmp_path / "changed").mkdir()
    file = module_file(tmp_path / "changed", NET.replace(old, new), "Net")
    assert cause in refusal(tmp_path / "weights", inputs=inputs, module=file)


def test_the_source_may_be_the_code_with_weights_beside_it(net, tmp_path):
    file, model = net
    save_model(model, tmp_path / "weights")
    source = Source.of(file.path, {"x": (2, 3)}, module=file, weights=File(tmp_path / "weights"))
    np.testing.assert_array_equal(source.answers(x=X)["y"], model(torch.tensor(X))["y"].detach())
    assert "names no `module`" in refusal(file.path)


def test_weights_alone_ask_for_their_module(tmp_path):
    save_file({"weight": torch.ones(1)}, tmp_path / "weights")
    assert "module: net.py:build" in refusal(tmp_path / "weights")


SMALL = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
IDS = np.array([[1, 5, 3, 0]])
TOKENS = {"input_ids": (1, 4), "attention_mask": (1, 4)}


@pytest.fixture
def bert(tmp_path):
    config = transformers.BertConfig(
        vocab_size=16, max_position_embeddings=12, initializer_range=1.0, **SMALL
    )
    return transformers.BertForSequenceClassification(config).eval(), tmp_path / "hub"


def logits(model):
    return model(torch.tensor(IDS), attention_mask=torch.tensor(IDS > 0)).logits.detach()


@pytest.mark.parametrize("shard_size", ["1GB", "2KB"])
def test_a_hub_folder_is_its_own_class_with_one_copy_of_its_weights(shard_size, bert):
    model, folder = bert
    model.save_pretrained(folder, max_shard_size=shard_size)
    needed = sorted(path.name for path in folder.iterdir())
    for name in ("pytorch_model.bin", "tf_model.h5"):
        (folder / name).write_text("another copy")
    assert sorted(Import.files_needed(folder)) == needed
    answers = Source.of(folder, TOKENS).answers(input_ids=IDS, attention_mask=IDS > 0)
    np.testing.assert_allclose(answers["logits"], logits(model), atol=1e-5)


def test_a_configuration_cannot_choose_code(bert):
    model, folder = bert
    model.save_pretrained(folder)
    (folder / "custom.py").write_text(f"open({str(folder / 'marker')!r}, 'w')")
    config = json.loads((folder / "config.json").read_text())
    config |= {"auto_map": {"AutoModel": "custom.Model"}, "_attn_implementation_internal": "some/kernels"}
    (folder / "config.json").write_text(json.dumps(config))
    answers = Source.of(folder, TOKENS).answers(input_ids=IDS, attention_mask=IDS > 0)
    np.testing.assert_allclose(answers["logits"], logits(model), atol=1e-5)
    assert not (folder / "marker").exists()


def test_a_function_may_wrap_the_hubs_model(bert, tmp_path):
    model, folder = bert
    model.save_pretrained(folder)
    body = "def build(model):\n    return nn.Sequential(model.bert.embeddings.word_embeddings)"
    source = Source.of(
        folder, {"input": {"shape": (1, 4), "dtype": "int64"}}, module=module_file(tmp_path, body)
    )
    table = model.bert.embeddings.word_embeddings.weight.detach().numpy()
    np.testing.assert_array_equal(source.answers(input=IDS)["output_0"], table[IDS])


def test_a_weight_that_no_call_reads_may_be_missing(bert):
    model, folder = bert
    kept = {name: tensor for name, tensor in model.bert.state_dict().items() if "pooler" not in name}
    model.bert.save_pretrained(folder, state_dict=kept)
    assert "random values for `pooler.dense.bias`" in refusal(folder, inputs={"input_ids": (1, 4)})
    source = Source.of(folder, {"input_ids": (1, 4)}, outputs=("last_hidden_state",))
    assert list(ports(source.interface().signature().outputs)) == ["last_hidden_state"]


def test_a_head_with_no_weights_is_refused(bert):
    model, folder = bert
    model.bert.save_pretrained(folder)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps({**config, "architectures": [type(model).__name__]}))
    assert "random values for `classifier.bias`" in refusal(folder)


def test_without_inputs_the_usual_ones_serve_and_a_decoder_is_left_out(tmp_path):
    sizes = {f"{side}_{key}": 2 for side in ("encoder", "decoder") for key in ("attention_heads", "ffn_dim")}
    tokens = dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"), 0)
    config = transformers.WhisperConfig(
        vocab_size=8, num_mel_bins=4, max_source_positions=3, d_model=4, encoder_layers=1, decoder_layers=1,
        begin_suppress_tokens=None, **sizes, **tokens,
    )  # fmt: skip
    transformers.WhisperForConditionalGeneration(config).save_pretrained(tmp_path / "hub")
    source = Source.of(tmp_path / "hub")
    signature = source.interface().signature()
    assert ports(signature.inputs) == {"input_features": (1, 4, 6)}
    assert ports(signature.outputs) == {"last_hidden_state": (1, 3, 4)}
    assert "only the encoder" in source.notes[1]


@pytest.mark.parametrize(
    ("kind", "shapes"),
    [
        ("beit", {"pixel_values": [1, 3, 224, 224]}),
        ("videomae", {"pixel_values": [1, 16, 3, 224, 224]}),
        ("clip", {"input_ids": [1, 77], "attention_mask": [1, 77], "pixel_values": [1, 3, 224, 224]}),
        ("moonshine", {"input_values": [1, 16_000]}),
        ("wav2vec2-bert", {"input_features": [1, 200, 160]}),
        ("parakeet_ctc", {"input_features": [1, 200, 80]}),
    ],
)
def test_the_usual_inputs_suit_the_kind_of_model(kind, shapes):
    assert usual_inputs(transformers.CONFIG_MAPPING[kind]().to_dict()) == shapes


def test_a_waveform_of_unknown_length_is_traced_at_one_that_fills_the_window(tmp_path):
    file = module_file(tmp_path, "def build(): return nn.Conv1d(1, 2, 400, 160)")
    signature = Source.of(file.path, {"input": (1, 1, None)}, module=file).interface().signature()
    assert ports(signature.outputs) == {"output_0": (1, 2, None)}
