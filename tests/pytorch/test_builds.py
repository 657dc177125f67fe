"""From `build init` to a checked artifact, through the real command."""

import json

import numpy as np
import pytest
import torch
import yaml
from safetensors.torch import save_model

from modelbuild.testing import Workspace
from pytorch.sources import exported, module_file

NET = """
class Net(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.stem = nn.Conv2d(3, width, 4, stride=4)
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, image):
        self.calls += 1
        return {"scores": self.stem(image).relu().mean((2, 3)) * self.calls}

def build():
    return Net(4)
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("project"))
    (workspace.root / "BUILD.yaml").unlink()
    model = module_file(workspace.root, NET).load()().eval()
    save_model(model, workspace.root / "weights.safetensors")
    exported(workspace.root / "net.pt2", model, torch.ones(1, 3, 8, 8))
    model.calls.zero_()
    done = workspace.command("init")
    assert done.returncode == 0, done.stderr
    return workspace, model


def test_init_finds_the_module_that_weights_are_for(project):
    targets = yaml.safe_load((project[0].root / "BUILD.yaml").read_text())["targets"]
    assert list(targets) == ["net", "weights"]
    assert targets["net"]["source"] == "net.pt2"
    inputs = {"image": {"shape": [1, 3, 224, 224]}}
    assert targets["weights"]["source"] == {
        "path": "weights.safetensors",
        "module": "net.py:build",
        "inputs": inputs,
    }


def test_weights_build_channels_last_and_run(project):
    workspace, model = project
    source = {
        "path": "../weights.safetensors",
        "module": "../net.py:build",
        "inputs": {"image": [None, 3, 8, 8]},
    }
    workspace.targets(
        {"lite": {"source": source, "backend": "tflite", "options": {"layout": "nhwc"}}}, "phone"
    )
    build = workspace.build("//phone:lite")
    assert build.target("//phone:lite")["check"]["status"] == "passed", build.stderr
    image = np.random.default_rng(0).random((2, 8, 8, 3), np.float32)
    np.save(workspace.root / "image.npy", image)
    done = workspace.command("run", "//phone:lite", "--inputs", "image.npy", "--outputs", "out.npz")
    assert done.returncode == 0, done.stderr
    expected = model(torch.tensor(image).permute(0, 3, 1, 2))["scores"].detach()
    np.testing.assert_allclose(np.load(workspace.root / "out.npz")["scores"], expected, atol=1e-5)


def test_inspect_shows_pytorchs_operators_and_the_state(project):
    done = project[0].command("inspect", "net.pt2", "--json")
    facts = json.loads(done.stdout)
    assert (facts["format"], facts["ops"]["aten.conv2d"]) == ("pt2", 1), done.stderr
    assert [variable["name"] for variable in facts["state"]] == ["calls"]
