"""Files that are taken for a model, but are none."""

import io
import pickle
import zipfile

import pytest

from modelbuild_tf.diagnosis import diagnose
from modelbuild_tf.recognition import recognise


def zipped(name):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(name, "content")
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "code", "words"),
    [
        (b"", "truncated_source", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "lfs_pointer", "Git LFS"),
        (b"\n<!DOCTYPE html>", "unsupported_format", "web page"),
        (pickle.dumps({}), "unsupported_format", "pickle"),
        (zipped("config.json")[:-30], "truncated_source", "truncated"),
        (zipped("kernel.npy"), "weights_only", "architecture"),
        (b'{"format": "layers-model"}', "unsupported_format", "TensorFlow.js"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_is_called_what_it_is(content, code, words, tmp_path):
    (path := tmp_path / "model.keras").write_bytes(content)
    assert recognise(path) is None
    assert (diagnose(path).code, words in diagnose(path).message) == (code, True)


@pytest.mark.parametrize("inside", ["1", "export/Servo/1700000000"])
def test_a_folder_above_or_below_the_model_points_to_it(inside, tmp_path):
    (variables := tmp_path / "run" / inside / "variables").mkdir(parents=True)
    (variables.parent / "saved_model.pb").touch()
    assert f"`run/{inside}`" in diagnose(tmp_path / "run").hint
    assert "above" in diagnose(variables).hint
