"""The example package, and what the docs say to type."""

import json
import re
import shlex

import jsonschema
import pytest
import yaml

BROKEN_PASS = """
from modelbuild import Pass, hookimpl

class DropActivations(Pass):
    name, consumes = "broken.drop_activations", "tflite.model"

    def run(self, context):
        from modelbuild_tflite.toolkit import flatbuffer

        context.copy_input()
        model = flatbuffer.load(context.input / "model.tflite")
        for operator in model.subgraphs[0].operators:
            if hasattr(operator.builtinOptions, "fusedActivationFunction"):
                operator.builtinOptions.fusedActivationFunction = 0
        flatbuffer.save(model, context.output / "model.tflite")

@hookimpl
def modelbuild_passes():
    return [DropActivations]
"""
# Each needs a server, an installation or a file that only its own test has.
NOT_HERE = re.compile(
    r"--watch|--remote-cache|--executor|shutdown|translate|--record-costs|\.onnx|\.pt2|[|<>]|(?<!models):\w"
)


def blocks(repository, language):
    pages = [repository / "README.md", *sorted((repository / "docs").glob("*.md"))]
    fenced = re.compile(rf"^```{language}\n(.*?)^```", re.MULTILINE | re.DOTALL)
    return [(page.name, block) for page in pages for block in fenced.findall(page.read_text())]


def test_every_target_passes_its_check_and_builds_to_the_same_bytes_anywhere(example_in):
    workspaces = example_in(), example_in(own_cache=True)
    outputs = []
    for workspace in workspaces:
        build = workspace.build("//models:all")
        assert {target["check"]["status"] for target in build.json["targets"]} == {"passed"}, build.stderr
        assert not re.search("tensorflow/|absl|WARNING|INFO", build.stderr)
        folder = workspace.root / "build-out/models"
        outputs.append({p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()})
        assert not any(str(workspace.root.parent).encode() in content for content in outputs[-1].values())
    assert outputs[0] == outputs[1]


def test_a_broken_pass_fails_the_check(example_in):
    workspace = example_in()
    workspace.write("broken.py", BROKEN_PASS)
    target = {
        "source": "models/digits/saved_model",
        "backend": "tflite",
        "passes": ["broken.drop_activations"],
    }
    workspace.targets({"foo": target}, workspace={"plugins": ["broken.py"]})
    build = workspace.build("//:foo")
    assert (build.exit_code, build.target("//:foo")["check"]["status"]) == (3, "failed")
    assert not (workspace.root / "build-out/foo.tflite").exists()


def test_a_cached_model_needs_neither_tensorflow_nor_a_worker(example_in, tmp_path):
    example_in().build("//models:foo")
    other = example_in()
    other.environment.update(MODELBUILD_WORKERS_DIR=str(tmp_path / "workers"), PYTHONPROFILEIMPORTTIME="1")
    build = other.build("//models:foo")
    assert (build.exit_code, build.ran) == (0, [])
    assert not re.search(r"\| +(tensorflow|numpy|rich)$", build.stderr, re.MULTILINE)
    assert not (tmp_path / "workers").exists()


def test_the_commands_in_the_docs_work(repository, example_in):
    workspace = example_in()
    lines = (
        line.removeprefix("$ ")
        for _, block in blocks(repository, "(?:sh|console)")
        for line in block.splitlines()
    )
    commands = [shlex.split(line, comments=True)[1:] for line in lines if re.match(r"(\./)?build ", line)]
    runnable = [command for command in commands if not NOT_HERE.search(" ".join(command))]
    assert len(runnable) > 10
    failures = {}
    for command in dict.fromkeys(map(tuple, runnable)):
        if (done := workspace.command(*command)).returncode:
            failures[shlex.join(command)] = done.stderr
    assert not failures


def test_the_build_files_in_the_docs_are_valid(repository, workspace):
    validator = jsonschema.Draft7Validator(json.loads(workspace.command("schema").stdout))
    samples = [(page, block) for page, block in blocks(repository, "yaml") if "targets:" in block]
    assert len(samples) > 5
    for page, block in samples:
        workspace.write("BUILD.yaml", block)
        if not re.search("backend: (onnx|firmware)|plugins:", block):
            assert [error.message for error in validator.iter_errors(yaml.safe_load(block))] == [], page
            assert workspace.command("query").returncode == 0, page


def test_the_plugin_in_the_docs_works(repository, example_in):
    workspace = example_in()
    (code,) = (block for page, block in blocks(repository, "python") if page == "plugins.md")
    workspace.write("bare.py", code)
    target = {"source": "models/digits/saved_model", "backend": "bare", "options": {"banner": "hello"}}
    workspace.targets({"foo": target}, workspace={"plugins": ["bare.py"]})
    assert workspace.build("//:foo").outputs("//:foo")[0].read_bytes().startswith(b"hello")


def test_the_option_reference_is_current(repository, workspace):
    generated = workspace.command("plugins", "--markdown").stdout
    assert (repository / "docs/options.md").read_text() == generated, "run: ./build plugins --markdown"


@pytest.mark.parametrize("folder", [".", "docs"])
def test_links_lead_somewhere(repository, folder):
    broken = []
    for page in (repository / folder).glob("*.md"):
        prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
        for file, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", prose):
            target = page.parent / (file or page.name)
            if not target.exists() or (heading and heading not in anchors(target)):
                broken.append(f"{page.name} links to {file}#{heading}")
    assert broken == []


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
