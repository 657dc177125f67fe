"""Data through the real command, on the toy backend."""

import dataclasses
import re
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

from check.toys import declare, install, interface
from modelbuild import File, PythonFile
from modelbuild.testing import Workspace
from modelbuild_data import SampleSource
from modelbuild_formats import Tensor

COLORS = {"blue": (0, 0, 200), "green": (0, 200, 0), "red": (200, 0, 0)}
PHOTOS = {
    "source": "color.toy",
    "labels": "labels.txt",
    "preprocessing": {"std": 255},
    "check": {"data": "images/test", "min_accuracy": 1},
}


def classifier(shape):
    (signature,) = (model := interface(x=shape)).signatures
    outputs = (Tensor("y", "float32", (shape[0], 3)),)
    return dataclasses.replace(model, signatures=(dataclasses.replace(signature, outputs=outputs),))


@pytest.fixture
def photos(tmp_path):
    workspace = Workspace(tmp_path)
    mean = "out['y'] = x.mean(axis=(1, 2))"
    models = {"color.toy": (classifier((None, 4, 4, 3)), mean), "fixed.toy": (classifier((1, 4, 4, 3)), mean)}
    install(workspace, {**models, "row.toy": (classifier((1, 3)), "out['y'] = x")}, {})
    workspace.write("labels.txt", "red\ngreen\nblue\n")
    for split in ("train", "test"):
        for name, color in COLORS.items():
            Image.new("RGB", (9, 7), color).save(workspace.write(f"images/{split}/{name}/a.jpg", b""))
    return workspace


def test_variants_share_one_decoding_and_a_label_file_does_not_repeat_it(photos):
    others = {"fixed": {**PHOTOS, "source": "fixed.toy"}, "scaled": {**PHOTOS, "preprocessing": {"std": 99}}}
    declare(photos, {"plain": PHOTOS, **others})
    build = photos.build("//:all")
    assert build.exit_code == 0, build.stderr
    assert build.report("//:plain")["check"]["accuracy"] == 1
    assert build.ran.count("data.decode") == 1

    photos.write("labels.txt", "green\nred\nblue\n")
    build = photos.build("//:plain")
    assert (build.exit_code, "data.decode" in build.ran) == (3, False)


def test_an_error_has_the_users_path_and_the_keys_line(photos):
    photos.write("images/test/red/broken.png", b"\x89PNG")
    declare(photos, {"plain": PHOTOS})
    error = photos.build("//:plain").target("//:plain")["error"]
    assert error["message"].startswith("check.data: images/test/red/broken.png: it is damaged")
    line = int(error["location"].split(":")[1])
    assert "images/test" in (photos.root / "BUILD.yaml").read_text().splitlines()[line - 1]


def test_the_documented_reader_reads_a_folder_of_classes(photos):
    page = (Path(__file__).parents[2] / "docs/data.md").read_text()
    photos.write("sensor.py", re.search(r"```python\n(from dataclasses.*?)```", page, re.S)[1])
    for index, name in enumerate("abc"):
        photos.write(f"readings/{name}/0.f32", np.eye(3, dtype="<f4")[index].tobytes())
    target = {"source": "row.toy", "backend": "toy", "check": {"data": "readings", "min_accuracy": 1}}
    photos.targets({"row": target}, workspace={"plugins": ["toy_backend.py", "sensor.py"]})
    build = photos.build("//:row")
    assert build.exit_code == 0, build.stderr


def test_init_notices_the_data_beside_a_model(photos):
    (photos.root / "BUILD.yaml").unlink()
    photos.write("model.tflite", next(Path(__file__).parents[1].glob("compat/**/lite.tflite")).read_bytes())
    done = photos.command("init", "model.tflite")
    assert done.returncode == 0, done.stderr
    text = (photos.root / "BUILD.yaml").read_text()
    target = yaml.safe_load(text)["targets"]["model"]
    assert (target["check"], target["labels"]) == ({"data": "images/test"}, "labels.txt")
    assert "# quantization: {mode: int8, calibration: images/train}" in text
    assert "# preprocessing:" in text


def test_what_a_function_uses_is_handed_to_it():
    files, function = (File(Path("rows")),), PythonFile(Path("data.py"), "samples", env=("A",))
    source = SampleSource(python=function, files=files, env=("B",), tools=("sox",))
    assert (source.python.data, source.python.env, source.python.tools) == (files, ("A", "B"), ("sox",))
