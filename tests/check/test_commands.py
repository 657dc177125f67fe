"""`build run`, `build inspect` and `build compare`, on the toy backend."""

import json
import os
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest

from check.toys import install, interface, signature
from modelbuild import StageRun
from modelbuild.testing import Workspace
from modelbuild_check.commands.page import page
from modelbuild_check.commands.rows import Row
from modelbuild_formats import Interface

HOSTILE = (
    """</title></text></svg><script>document.title='taken'</script><img src=x onerror="alert(1)">&amp;'"""
)
X = np.random.default_rng(0).normal(size=(20, 4))
CHECK = {"data": "test.npz"}
NOISE = {"then": "out['y'] = out['y'] + np.sin(99 * x)", "quantized": True, "layer": HOSTILE}
TARGETS = {
    "float": {"source": "double.toy", "check": CHECK, "options": {"padding": 4000}, "tags": ["sizes"]},
    "small": {"source": "double.toy", "check": CHECK, "options": NOISE, "tags": ["sizes"]},
    "strict": {
        "source": "double.toy",
        "check": {**CHECK, "max_error": 0.001},
        "options": NOISE,
        "tags": ["sizes"],
    },
    "opaque": {"source": "double.toy", "backend": "opaque", "tags": ["sizes"]},
    "two": {"source": "two.toy"},
}


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("commands"))
    two = Interface(
        (signature(x=(None, 4), outputs=["file"]), signature("negate", x=(None, 4), outputs=["file"]))
    )
    models = {
        "double.toy": (interface(x=(None, 4)), "out['y'] = 2 * x"),
        "two.toy": (two, "out['file'] = -x if signature == 'negate' else x"),
    }
    install(workspace, models, TARGETS)
    np.savez(workspace.root / "test.npz", x=X, labels=X.argmax(axis=1))
    np.savez(workspace.root / "in.npz", x=X[:3])
    np.savez(workspace.root / "narrow.npz", x=X[:3, :2])
    return workspace


def test_run_writes_the_outputs_of_the_named_signature(workspace):
    flags = [
        "--inputs",
        "in.npz",
        "--outputs",
        "new/out",
        "--signature",
        "negate",
        "--record-costs",
        "costs.json",
    ]
    done = workspace.command("run", "//:two", *flags, "--json")
    assert json.loads(done.stdout)["outputs"]["file"]["shape"] == [3, 4]
    np.testing.assert_array_equal(
        np.load(workspace.root / "new/out")["file"], -X[:3].astype("f4"), strict=True
    )
    assert json.loads((workspace.root / "costs.json").read_text()) == {"steps": 1}
    assert workspace.command("run", "//:two", *flags[:6]).returncode == 0
    refused = workspace.command("run", "//:two", "--inputs", "in.npz", "--outputs", "test.npz")
    assert (refused.returncode, "labels" in np.load(workspace.root / "test.npz")) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (
            ["//:two", "--inputs", "narrow.npz"],
            "--inputs: `x` has shape [3, 2], but the model takes [?, 4]",
        ),
        (["//:two", "--inputs", "in.npz", "--signature", "negat"], "did you mean `negate`?"),
        (["//:two"], "nothing is given for `x`"),
        (["//:two", "--inputs", "absent.npz"], "no file absent.npz"),
        (["//:opaque", "--inputs", "in.npz"], "has no runner"),
        (["//:all", "--inputs", "in.npz"], "several targets"),
    ],
)
def test_run_refuses_with_the_cause(workspace, arguments, words):
    done = workspace.command("run", *arguments, "--outputs", "refused.npz", "--json")
    assert "failed" not in done.stderr  # Which would take the artifact away.
    assert (done.returncode, json.loads(done.stdout)["ok"]) == (2, False)
    assert words in done.stderr
    assert not (workspace.root / "refused.npz").exists()


def test_inspect_shows_a_file_with_its_names_as_plain_text(workspace):
    lines = [" ".join(line.split()) for line in workspace.command("inspect", "two.toy").stdout.splitlines()]
    wanted = [
        "min runtime 2.10",
        "signature negate",
        "input x float32 [?, 4]",
        "weights 2.0 KiB",
        "the listing",
    ]
    assert {*wanted, "4 ops of 2 kinds", r"3 [bold]MUL\x1b[2J"} <= set(lines)


def test_inspect_describes_a_label_whose_backend_has_no_inspector(workspace):
    facts = json.loads(workspace.command("inspect", "//:opaque", "--json").stdout)
    assert (facts["format"], facts["size"]) == ("opaque", 1000)
    assert facts["signatures"][0]["inputs"][0]["name"] == "x"


def test_compare_measures_every_target_even_when_one_fails(workspace):
    done = workspace.command("compare", "//:all", "--tags", "sizes", "--json", "--html", "page.html")
    rows = {row["label"][3:]: row for row in json.loads(done.stdout)["targets"]}
    assert done.returncode == 3
    checks = {name: row["check"] for name, row in rows.items()}
    assert checks == {"float": "passed", "small": "passed", "strict": "failed", "opaque": "unchecked"}
    assert rows["float"]["size"] > 4000 > rows["small"]["size"]
    assert rows["float"]["error"] == 0 < rows["small"]["error"] == rows["strict"]["error"]
    assert rows["float"]["accuracy"] == 1 > rows["small"]["accuracy"]
    assert (rows["float"]["samples"], rows["opaque"]["samples"]) == (20, None)
    assert rows["float"]["latency_seconds"] > 0
    assert rows["opaque"]["latency_seconds"] is None
    headings = Document((workspace.root / "page.html").read_text()).texts["h2"]
    assert headings == [
        "Size against accuracy",
        "Size against error",
        "Error per layer",
        "Repairs",
        "Stage timeline",
    ]


@pytest.fixture(scope="module")
def baseline(workspace):
    """An earlier `build-out/`, in which `float` was a tenth smaller and `small` made no mistake."""
    workspace.build("//:float", "//:small")
    folder = shutil.copytree(workspace.root / "build-out", workspace.root / "earlier")
    reports = {name: json.loads((folder / f"{name}.report.json").read_text()) for name in ("float", "small")}
    reports["float"]["size"] = round(reports["float"]["size"] / 1.1)
    reports["small"]["check"]["accuracy"] = 1
    for stale in folder.glob("*.report.json"):
        stale.unlink()
    for name, report in reports.items():
        (folder / f"{name}.report.json").write_text(json.dumps(report))
    shutil.make_archive(folder, "zip", folder)


def against(workspace, *flags):
    return workspace.command("compare", "//:float", "//:small", "//:two", "--baseline", *flags)


def test_compare_sets_targets_beside_a_baseline_and_prints_only_its_table(workspace, baseline, monkeypatch):
    monkeypatch.delenv("COLUMNS", raising=False)  # pytest's workers inherit one from readline.
    done = against(workspace, "earlier", "--max-size-growth", "11%")
    header, float_row, small_row, new_row = done.stdout.splitlines()
    assert done.returncode == 0
    assert "size vs baseline" in header
    assert "+10.0% (was " in float_row
    assert "(was 100.00%)" in small_row
    assert new_row.endswith("new")
    assert "--max-size-growth was not applied to //:two" in done.stderr
    assert "check passed" not in done.stderr


def test_a_regression_from_a_bundle_exits_3_and_is_written_for_a_pull_request(workspace, baseline):
    limits = "--max-size-growth", "100", "--max-accuracy-drop", "1%"
    done = against(workspace, "earlier.zip", *limits, "--json", "--markdown", "pr.md")
    regressions = {row["label"]: row["regressions"] for row in json.loads(done.stdout)["targets"]}
    assert done.returncode == 3
    assert [text.split()[0] for text in regressions["//:float"] + regressions["//:small"]] == [
        "size",
        "accuracy",
    ]
    assert "Comparison: 2 regressions" in (workspace.root / "pr.md").read_text()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--baseline", "nowhere"], "No such file"),
        (["--baseline", "BUILD.yaml"], "not a zip"),
        (["--baseline", "test.npz"], "holds no *.report.json"),
        (["--baseline", "earlier", "--max-size-growth", "much"], "such as 5%"),
        (["--max-accuracy-drop", "0.01"], "needs a baseline"),
        (["--html", "BUILD.yaml"], "name another file"),
    ],
)
def test_compare_refuses_bad_flags_before_it_builds(workspace, flags, cause):
    done = workspace.command("compare", "//:float", *flags)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


def test_compare_fits_a_narrow_terminal(workspace, monkeypatch):
    monkeypatch.setenv("COLUMNS", "50")
    table = workspace.command("compare", "//:float", "//:small").stdout
    assert max(map(len, table.splitlines())) <= 50
    assert all(word in table for word in ("//:small", "100.00%", "passed"))


class Document(HTMLParser):
    """Each tag's texts, and every attribute name."""

    def __init__(self, html):
        super().__init__()
        self.texts, self.attributes, self._tag = {}, set(), None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self._tag = tag
        self.texts.setdefault(tag, [])
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.texts.setdefault(self._tag, []).append(data)


def test_hostile_names_stay_text_in_a_browser(tmp_path):
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if browser is None:
        pytest.skip("there is no Chromium on PATH")
    named = {"name": HOSTILE, "message": HOSTILE, "error": 0.1}
    row = Row(
        HOSTILE, "failed", "failed", 1000, 0.1, HOSTILE, 0.9, 0.95, 20, 0.001, HOSTILE, [named], [named]
    )
    file = tmp_path / "page.html"
    file.write_text(page([row], [StageRun(HOSTILE, (HOSTILE,), "ran", 0, 1)]), encoding="utf-8")

    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " no-sandbox"  # Chromium does not start as root otherwise.
    command = [browser, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path / 'profile'}"]
    shown = subprocess.run([*command, file.as_uri()], capture_output=True, text=True, timeout=180, check=True)

    document = Document(shown.stdout)
    assert document.texts["title"][0] == "1 target compared"
    assert {"svg", "circle", "rect"} <= document.texts.keys()
    assert not {"script", "img", "link"} & document.texts.keys()
    assert not {"src", "href", "onerror"} & document.attributes
    assert document.texts["td"].count(HOSTILE) == 4
    assert HOSTILE in document.texts["h3"]
