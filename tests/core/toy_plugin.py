"""A plugin whose models are text, so that the engine's tests need no TensorFlow."""

import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from modelbuild import (
    Backend,
    BuildError,
    CheckError,
    Exporter,
    File,
    Importer,
    Pass,
    PythonFile,
    hookimpl,
    option,
)


@dataclass(frozen=True)
class Import(Importer):
    """Drop comments."""

    name = "toy.import"
    formats = ("toy",)
    produces = "toy.text"

    @classmethod
    def recognise(cls, path):
        return "toy" if path.suffix == ".toy" else None

    def run(self, context):
        files = sorted(context.input.iterdir()) if context.input.is_dir() else [context.input]
        lines = [line for file in files for line in file.read_text().splitlines(keepends=True)]
        text = "".join(line for line in lines if not line.startswith("#"))
        if "unreadable" in text:
            raise BuildError(f"{context.input} is unreadable", hint="write it again", code="toy_unreadable")
        (context.output / "model.txt").write_text(text)


@dataclass(frozen=True)
class Repeat(Pass):
    name = "toy.repeat"
    consumes = "toy.text"
    times: int = 2

    def run(self, context):
        (context.output / "model.txt").write_text((context.input / "model.txt").read_text() * self.times)


@dataclass(frozen=True)
class Convert(Exporter):
    name = "toy.convert"
    consumes, produces = "toy.text", "toy.converted"
    tools = ("toy-tool",)
    environment = {"TOY_SUFFIX": None}
    repairs = ("typo",)
    dumps_ir = True

    case: Literal["keep", "upper"] = option("keep", "Letter case.")
    prefix: str = ""
    scale: float = 1.0
    footer: File | None = None
    #: A user's function, whose result is appended.
    script: PythonFile | None = None
    #: A folder: the stage leaves its process id there, and waits for a file named `go`.
    gate: str = ""
    fault: Literal["", "raise", "segfault", "exit", "kill", "memory", "check", "orphan"] = ""

    def run(self, context):
        print("chatter from toy.convert")
        text = (context.input / "model.txt").read_text()
        (context.output / "model.txt").write_text("half-written")
        if self.gate:
            told = repr((self, context.inputs, context.output, dict(os.environ), sys.path))
            Path(self.gate, f"told{os.getpid()}").write_text(told)
            self.wait(Path(self.gate))
        self.misbehave(context)
        if "teh" in text and context.may_repair("typo"):
            text = text.replace("teh", "the")
            context.repaired("typo", "corrected teh")
        if context.dump_dir:
            (context.dump_dir / "before.ir").write_text(text)
        text = (
            self.prefix + (text.upper() if self.case == "upper" else text) + os.environ.get("TOY_SUFFIX", "")
        )
        text += self.script.load()() if self.script else ""
        (context.output / "model.txt").write_text(
            text + (self.footer.path.read_text() if self.footer else "")
        )
        context.record("toy", {"scale": self.scale})

    def wait(self, gate):
        pids = [os.getpid(), os.getppid()]
        if self.fault == "orphan":
            pids.append(subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"]).pid)
        (gate / f"tmp{os.getpid()}").write_text(" ".join(map(str, pids)))
        (gate / f"tmp{os.getpid()}").rename(gate / f"waiting{os.getpid()}")
        deadline = time.monotonic() + 120
        while not (gate / "go").exists() and time.monotonic() < deadline:
            time.sleep(0.01)

    def misbehave(self, context):
        if self.fault == "raise":
            raise ValueError("no good")
        if self.fault in ("segfault", "kill"):
            os.kill(os.getpid(), signal.SIGSEGV if self.fault == "segfault" else signal.SIGKILL)
        if self.fault == "exit":
            os._exit(0)
        if self.fault == "memory":
            bytearray(1 << 60)
        if self.fault == "check":
            raise CheckError("the toy is wrong", key="options.fault")


@dataclass(frozen=True)
class Export(Exporter):
    name = "toy.export"
    consumes, produces = "toy.converted", "toy.text"
    layout: Literal["file", "folder"] = "file"

    def run(self, context):
        context.copy_input()
        if self.layout == "folder":
            (context.output / "model.bundle/empty").mkdir(parents=True)
            (context.output / "model.bundle/text").write_text((context.input / "model.txt").read_text())


class Toy(Backend):
    @property
    def formats(self):
        return ("toy.text",)


@hookimpl
def modelbuild_importers():
    return [Import]


@hookimpl
def modelbuild_passes():
    return [Repeat]


@hookimpl
def modelbuild_backends():
    return [Toy("toy", exporters=[Convert, Export])]
