import zipfile

import pytest

from modelbuild.testing import check_backend

GRAPH = """
node { name: "x" op: "Placeholder"
       attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "shape" value { shape { dim { size: 1 } dim { size: 4 } } } } }
node { name: "y" op: "Tanh" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
"""


@pytest.fixture
def target(workspace):
    workspace.write("tanh.pbtxt", GRAPH)
    return {"source": "tanh.pbtxt", "backend": "acme"}


def test_builds_a_checked_archive(workspace, target):
    workspace.targets({"tanh": target})
    build = workspace.build("//:tanh")
    assert build.target("//:tanh")["check"]["status"] == "passed", build.stderr
    with zipfile.ZipFile(build.outputs("//:tanh")[0]) as archive:
        assert b"saved_model.pb" in archive.read("SHA256SUMS")


def test_an_option_reruns_the_exporter_but_not_the_import(workspace, target):
    workspace.targets({"tanh": target})
    workspace.build("//:tanh")
    workspace.targets({"tanh": {**target, "options": {"compression": 0}}})
    ran = workspace.build("//:tanh").ran
    assert "acme.export" in ran
    assert "tf.import" not in ran


def test_refuses_a_bad_option(workspace, target):
    workspace.targets({"tanh": {**target, "options": {"compression": 11}}})
    assert workspace.build("//:tanh").exit_code == 2


def test_conforms(workspace, target):
    check_backend(workspace, target)
