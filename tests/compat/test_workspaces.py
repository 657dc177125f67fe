"""A release's workspace, artifacts and cache, under today's command."""

import json
import shutil

import jsonschema
import numpy as np
import pytest
import yaml

import modelbuild_mlrt
from compat.history import ROOT, move_history
from modelbuild.testing import Workspace


@pytest.fixture(scope="module")
def upgraded(release, tmp_path_factory):
    """The workspace of a user who has just upgraded: the cache and `build-out/` are the release's."""
    folder = tmp_path_factory.mktemp("upgraded")
    shutil.unpack_archive(release / "cache.zip", folder)
    workspace = Workspace(folder, cache_dir=folder / "local")
    shutil.copytree(release / "workspace", workspace.root, dirs_exist_ok=True)
    shutil.copytree(release / "workspace/stored/artifacts", workspace.root / "build-out")
    move_history(workspace.cache_dir, ROOT, workspace.root)
    return workspace


@pytest.fixture(scope="module")
def explanation(upgraded):
    return upgraded.command("explain", "//:all")


@pytest.fixture(scope="module")
def built(upgraded, explanation):
    build = upgraded.build("//:all", "--keep-going")
    assert build.exit_code == 0, build.stderr
    return {target["label"]: build.report(target["label"]) for target in build.json["targets"]}


def test_the_old_history_explains_the_first_build(explanation):
    assert explanation.returncode == 0, explanation.stderr
    assert "not been built here" not in explanation.stdout


def test_reports_keep_their_fields(release, built):
    paths = sorted(release.glob("workspace/stored/artifacts/*.report.json"))
    assert len(paths) == len(built)
    for old in (json.loads(path.read_text()) for path in paths):
        new = built[old["label"]]
        assert missing_fields(old, new) == [], old["label"]
        assert {each["suffix"] for each in old["artifacts"]} <= {each["suffix"] for each in new["artifacts"]}
        for key in ("version", "backend"):
            assert new[key] == old[key]
        assert new["check"]["status"] == old["check"]["status"]
        assert ports(new) == ports(old)


def test_commands_keep_their_exit_codes_and_fields(release, upgraded, built):
    for line, old in json.loads((release / "commands.json").read_text()).items():
        done = upgraded.command(*line.split(), "--json")
        assert done.returncode == old["exit_code"], f"build {line}\n{done.stderr}"
        new = json.loads(done.stdout)
        assert missing_fields(old["json"], new) == [], line
        if old["json"].get("error"):
            assert new["error"]["code"] == old["json"]["error"]["code"], line


def test_the_schema_accepts_the_build_files(release, upgraded):
    schema = json.loads(upgraded.command("schema").stdout)
    for name in ("BUILD.yaml", "stored/BUILD.yaml"):
        jsonschema.validate(yaml.safe_load((release / "workspace" / name).read_text()), schema)


@pytest.mark.parametrize("name", ["served", "costed", "clustered"])
def test_a_bundle_gives_the_sources_answers(release, name):
    model = modelbuild_mlrt.load(release / f"workspace/stored/artifacts/{name}.mlrt")
    scores = model.signatures["serving_default"](x=np.load(release / "workspace/input.npz")["x"])["scores"]
    np.testing.assert_allclose(scores, np.load(release / "workspace/expected.npz")["scores"], atol=1e-5)


def test_a_bundle_keeps_its_state(release):
    model = modelbuild_mlrt.load(release / "workspace/stored/artifacts/counter_served.mlrt")
    add = model.signatures["serving_default"]
    assert [add(x=[1, 2])["total"].tolist() for _ in range(2)] == [[11, 22], [12, 24]]
    model.reset()
    assert add(x=[0, 0])["total"].tolist() == [10, 20]


@pytest.mark.parametrize("name", ["lite", "stablehlo", "hlo", "hlo_text"])
def test_a_stored_artifact_gives_the_sources_answers(release, upgraded, name, tmp_path):
    done = upgraded.command(
        "run", f"//stored:{name}", "--inputs", "input.npy", "--outputs", tmp_path / "y.npz"
    )
    assert done.returncode == 0, done.stderr
    (scores,) = np.load(tmp_path / "y.npz").values()
    np.testing.assert_allclose(scores, np.load(release / "workspace/expected.npz")["scores"], atol=1e-5)


def ports(report):
    return [(port["name"], port["dtype"], port["shape"]) for port in report["inputs"] + report["outputs"]]


def missing_fields(old, new):
    """The places in `old` that `new` lacks, or that hold another type there."""
    now = set(fields(new))
    empty = {place for place, kind in now if kind == "empty"}
    return sorted(
        (place, kind)
        for place, kind in set(fields(old)) - now
        if kind != "empty" and not any(place.startswith(f"{each}[]") for each in empty)
    )


def fields(value, place=""):
    yield place, "present"
    if isinstance(value, dict):
        for key, item in value.items():
            yield from fields(item, f"{place}.{key}")
    elif isinstance(value, list):
        # What these list depends on the build: a better converter may need no repair.
        if not value and place.endswith((".repairs", ".warnings", ".remarks", ".stages")):
            yield place, "empty"
        for item in value:
            yield from fields(item, f"{place}[]")
    elif value is not None:
        yield place, "number" if type(value) in (int, float) else type(value).__name__
