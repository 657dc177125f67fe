"""The definition of a correct build system: after any edits, its outputs are those of a clean build."""

import hashlib
import json
import random
import shutil

import pytest

from core.toy_workspace import PLUGIN, ToyWorkspace
from rules.web_server import WebServer

SOURCES = ["a.toy", "b.toy", "c.toy"]
TEXTS = ["teh one\n", "teh two\n", "# note\nteh one\n", "unreadable\n"]
# A second format, which reaches the toy's by a route of one converter or, with `shortcut` off, of two.
ROUTES = """
from dataclasses import dataclass
from modelbuild import Converter, Importer, hookimpl

class Signed:
    def run(self, context):
        source = context.input / "model.txt" if context.input.is_dir() else context.input
        (context.output / "model.txt").write_text(source.read_text() + self.name + getattr(self, "mark", ""))

class Read(Signed, Importer):
    name, formats, produces = "far.import", ("far",), "far.text"

class Step(Signed, Converter):
    name, consumes, produces = "far.step", "far.text", "near.text"

@dataclass(frozen=True)
class Arrive(Signed, Converter):
    name, consumes, produces = "near.arrive", "near.text", "toy.text"
    mark: str = ""

class Jump(Signed, Converter):
    name, consumes, produces = "far.jump", "far.text", "toy.text"

@hookimpl
def modelbuild_importers():
    return [Read]

@hookimpl
def modelbuild_converters():
    return [Step, Arrive] + [Jump] * {shortcut}
"""


class Project:
    """Five targets, each of which may take the outputs of those before it."""

    def __init__(self, rng, toy, server):
        self.rng, self.toy, self.server = rng, toy, server
        toy.environment["no_proxy"] = "*"
        self.outside = toy.root.parent / "outside.txt"
        self.targets = {}
        for index, kind in enumerate([self.fetch, self.model, self.command, self.model, self.bundle]):
            self.targets[f"t{index}"] = kind(list(self.targets))
        toy.write("c.toy", TEXTS[0])
        toy.write("routes.py", ROUTES.format(shortcut=False))
        self.edit_what_python_reads()
        self.edit_script()
        self.save()

    def save(self):
        self.toy.targets(self.targets, plugins=["routes.py"])

    def file(self, earlier):
        return self.rng.choice([*SOURCES, *2 * [f":{name}" for name in earlier]])

    def model(self, earlier):
        rng = self.rng
        options = {"case": "upper", "prefix": rng.choice("xy"), "layout": "folder", "mark": rng.choice("!?")}
        options |= {"footer": self.file(earlier), "script": "s.py:f"}
        far = {"path": rng.choice(SOURCES), "format": "far"}
        return {
            "source": far if rng.random() < 0.3 else self.file(earlier),
            "passes": [{"toy.repeat": {"times": 2}}] * (rng.random() < 0.3),
            "options": {name: value for name, value in options.items() if rng.random() < 0.45},
            "repairs": {"typo": rng.random() < 0.7},
            "variants": {"v": {"options": {"prefix": "v"}}} if rng.random() < 0.2 else None,
        }

    def fetch(self, earlier):
        """The address stays, while what it serves changes."""
        content = self.server.files["/m.toy"] = f"teh {self.rng.random()}\n".encode()
        return {
            "rule": "fetch",
            "url": f"{self.server.url}/m.toy",
            "sha256": hashlib.sha256(content).hexdigest(),
        }

    def command(self, earlier):
        taken = self.file(earlier)
        run = f"cat $(find $(location {taken}) -type f | sort) > out.toy; echo $WORD >> out.toy"
        return {"rule": "command", "run": run, "inputs": [taken], "outputs": ["out.toy"], "env": ["WORD"]}

    def bundle(self, earlier):
        return {
            "rule": "bundle",
            "contents": [f":{earlier[0]}", f":{self.rng.choice(earlier)}", self.rng.choice(SOURCES)],
        }

    def edit_source(self):
        self.toy.write(self.rng.choice(SOURCES), self.rng.choices(TEXTS, [3, 3, 3, 1])[0])

    def edit_target(self):
        names = list(self.targets)
        index = self.rng.randrange(1, 4)
        self.targets[names[index]] = self.rng.choice([self.model, self.model, self.command])(names[:index])
        self.save()

    def edit_download(self):
        self.targets[next(iter(self.targets))] = self.fetch([])
        self.save()

    def rename_target(self):
        old = self.rng.choice(list(self.targets))
        new = f"r{self.rng.randrange(100, 1000)}"
        self.targets = json.loads(json.dumps(self.targets).replace(old, new))
        self.save()

    def edit_plugin(self):
        self.toy.write(
            "toy_plugin.py", PLUGIN.replace("self.prefix +", f"'{self.rng.random()}' + self.prefix +")
        )

    def edit_routes(self):
        was_short = (self.toy.root / "routes.py").read_text().endswith("True\n")
        self.toy.write("routes.py", ROUTES.format(shortcut=not was_short))

    def edit_script(self):
        self.toy.write("helper.py", f"WORD = '{self.rng.random()}'")
        read = f"open({str(self.outside)!r}).read() + os.environ.get('WORD', '')"
        self.toy.write("s.py", f"import os, helper\ndef f():\n    return helper.WORD + {read}")

    def edit_what_python_reads(self):
        self.outside.write_text(str(self.rng.random()))

    def edit_variable(self):
        self.toy.environment["WORD"] = str(self.rng.random())

    def damage_output(self):
        if published := sorted(self.toy.published()):
            self.toy.write(f"build-out/{self.rng.choice(published)}", "scribble")

    def damage_cache(self):
        self.rng.choice(self.toy.blobs()).write_text("scribble")


EDITS = [edit for name, edit in vars(Project).items() if name.startswith(("edit_", "rename_", "damage_"))]


@pytest.fixture
def server():
    with WebServer() as running:
        yield running


@pytest.mark.parametrize("seed", range(2))
def test_incremental_equals_clean(seed, toy, server, tmp_path):
    rng = random.Random(seed)
    project = Project(rng, toy, server)
    assert toy.build("-k", "//...").exit_code == 0
    # One at a time, since an edit that rebuilds much would hide one that is missed.
    for step, edit in enumerate(rng.sample([*EDITS, Project.edit_target], len(EDITS) + 1)):
        edit(project)
        incremental = toy.build("-k", "//...")
        fresh = ToyWorkspace(tmp_path / f"clean{step}")
        fresh.environment = toy.environment
        shutil.copytree(toy.root, fresh.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("build-out"))
        assert incremental.exit_code == fresh.build("-k", "//...").exit_code, edit.__name__
        assert toy.published() == fresh.published(), edit.__name__
