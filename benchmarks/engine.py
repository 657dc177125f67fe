"""The engine against Bazel, ninja and doit, against itself at scale, and against a converter script.

    micromamba create -y -p /some/prefix -c conda-forge bazel=7 ninja doit
    .venv/bin/python benchmarks/engine.py --peers /some/prefix

But for the last part, every target is a chain of three trivial actions, so the tool itself is timed.
The first builds take most of the time, and `--keep` saves them for the next run.
"""

from __future__ import annotations

import argparse
import contextlib
import itertools
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

PARTS = ("peers", "edit", "scale", "script")
ROUNDS = 15
PACKAGE_SIZE = 10

PLUGIN = """
import shutil
from modelbuild import Backend, Exporter, Importer, hookimpl

class Read(Importer):
    name, formats, produces = "chain.read", ("chain",), "chain.0"
    recognise = classmethod(lambda cls, path: "chain" if path.suffix == ".src" else None)

    def run(self, context):
        with open(context.input, "rb") as source:
            (context.output / "model.out").write_bytes(source.read(4096))

class Middle(Exporter):
    name, consumes, produces = "chain.middle", "chain.0", "chain.1"

    def run(self, context):
        (context.output / "model.out").write_bytes((context.input / "model.out").read_bytes() + b"+")

class Last(Middle):
    name, consumes, produces = "chain.last", "chain.1", "chain.2"

@hookimpl
def modelbuild_importers():
    return [Read]

@hookimpl
def modelbuild_backends():
    return [Backend("chain", exporters=[Middle, Last])]
"""
BAZEL_RULE = """
def _chain(ctx):
    previous = ctx.file.src
    for step in range(3):
        output = ctx.actions.declare_file("%s.%d" % (ctx.label.name, step))
        if ctx.label.package == "p0":
            command = "cp %s %s" % (previous.path, output.path)
            ctx.actions.run_shell(inputs = [previous], outputs = [output], command = command,
                                  use_default_shell_env = True)
        else:  # Never edited. This copy needs no process, which shortens the untimed first build.
            ctx.actions.expand_template(template = previous, output = output)
        previous = output
    return [DefaultInfo(files = depset([previous]))]

chain = rule(implementation = _chain, attrs = {"src": attr.label(allow_single_file = True)})
"""
DOIT_TASKS = """
def task_copy():
    for source, output in {steps!r}:
        yield dict(name=output, file_dep=[source], targets=[output], actions=[f"cp {{source}} {{output}}"])
"""


@dataclass
class Tool:
    """A command that builds everything in a folder."""

    folder: Path
    command: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    shutdown: list[str] = field(default_factory=list)
    peak_bytes: int = 0

    def run(self, command: list[str] | None = None) -> float:
        environment = {**os.environ, **self.environment}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        with tempfile.TemporaryFile() as log:
            start = time.perf_counter()
            process = subprocess.Popen(
                command or self.command, cwd=self.folder, env=environment, stdout=log, stderr=log
            )
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            if status:
                log.seek(0)
                sys.exit(f"{self.command[0]} failed:\n{log.read().decode()[-2000:]}")
        self.peak_bytes = usage.ru_maxrss << 10
        return seconds

    def edit_source(self) -> None:
        (self.folder / "p0/t0.src").write_text(f"{time.time_ns()}\n")

    def edit_build_file(self) -> None:
        """Give one target a source that it never had, so that its three actions run."""
        file = next(self.folder.glob("p0/BUILD*"))
        name = f"new{time.time_ns()}.src"
        (file.parent / name).write_text(name)
        file.write_text(re.sub(r"\b(t0|new\d+)\.src", name, file.read_text()))


def write(path: Path, text: str) -> None:
    """A file that an earlier run has kept stays as it is."""
    if not path.exists():
        path.write_text(text)


def write_sources(folder: Path, count: int, *, equal: bool = False) -> dict[str, list[str]]:
    """The names of each package's targets."""
    packages: dict[str, list[str]] = {}
    for index in range(count):
        package = folder / f"p{index // PACKAGE_SIZE}"
        package.mkdir(parents=True, exist_ok=True)
        write(package / f"t{index}.src", f"{0 if equal else index}\n")
        packages.setdefault(package.name, []).append(f"t{index}")
    return packages


def copy_steps(folder: Path, count: int) -> Iterator[tuple[str, str]]:
    for package, names in write_sources(folder, count).items():
        for name in names:
            files = [f"{package}/{name}.{suffix}" for suffix in ("src", 0, 1, 2)]
            yield from itertools.pairwise(files)


def modelbuild(folder: Path, count: int, *, equal: bool = False) -> Tool:
    for package, names in write_sources(folder, count, equal=equal).items():
        targets = "".join(f"  {name}: {{source: {name}.src}}\n" for name in names)
        write(
            folder / package / "BUILD.yaml",
            f"defaults: {{backend: chain, check: false}}\ntargets:\n{targets}",
        )
    write(folder / "chain.py", PLUGIN)
    write(folder / "BUILD.yaml", "workspace: {plugins: chain.py}\n")
    build = str(Path(sys.executable).with_name("build"))
    return Tool(folder, [build, "//..."], {"MODELBUILD_CACHE_DIR": f"{folder}.cache"}, [build, "shutdown"])


def bazel(folder: Path, count: int, prefix: Path) -> Tool:
    for package, names in write_sources(folder, count).items():
        rules = "".join(f'chain(name = "{name}", src = "{name}.src")\n' for name in names)
        write(folder / package / "BUILD", f'load("//:chain.bzl", "chain")\n{rules}')
    write(folder / "chain.bzl", BAZEL_RULE)
    write(folder / "BUILD", 'platform(name = "host")\n')
    write(folder / "WORKSPACE", "")
    # conda-forge's `bazel` wrapper forces batch mode, which would deny it its warm server.
    client = [
        f"{prefix}/bin/bazel-real",
        f"--server_javabase={prefix}/lib/jvm",
        f"--output_user_root={folder}.cache",
    ]
    offline = ["--noenable_bzlmod", "--host_platform=//:host", "--platforms=//:host"]
    command = [*client, "build", *offline, f"--action_env=LD_LIBRARY_PATH={prefix}/lib", "//..."]
    return Tool(folder, command, {"LD_LIBRARY_PATH": f"{prefix}/lib"}, [*client, "shutdown"])


def ninja(folder: Path, count: int, prefix: Path) -> Tool:
    steps = "".join(f"build {output}: copy {source}\n" for source, output in copy_steps(folder, count))
    write(folder / "build.ninja", f"rule copy\n  command = cp $in $out\n{steps}")
    return Tool(folder, [f"{prefix}/bin/ninja"])


def doit(folder: Path, count: int, prefix: Path) -> Tool:
    steps = list(copy_steps(folder, count))
    write(folder / "dodo.py", DOIT_TASKS.format(steps=steps))
    return Tool(folder, [f"{prefix}/bin/doit", "--reporter", "zero"])


def medians(
    tools: list[Tool], before: Callable[[Tool], None] | None = None, rounds: int = ROUNDS
) -> list[float]:
    """The tools take turns, so that the machine's moods fall on all alike. The first third only warms up."""
    times: list[list[float]] = [[] for _ in tools]
    for _ in range(rounds * 3 // 2):
        for tool, own in zip(tools, times, strict=True):
            if before:
                before(tool)
            own.append(tool.run())
    return [statistics.median(own[-rounds:]) for own in times]


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:,.0f} ms"


def against_peers(folder: Path, prefix: Path, started: list[Tool]) -> None:
    row("Work", "modelbuild", "Bazel", "ninja", "doit", "Ratio to Bazel")
    print("|---|---|---|---|---|---|")
    for count in (1, 1000):
        tools = [modelbuild(folder / f"modelbuild{count}", count)]
        tools += [peer(folder / f"{peer.__name__}{count}", count, prefix) for peer in (bazel, ninja, doit)]
        started += tools
        for work, before in (("Nothing to do", None), ("One source changed", Tool.edit_source)):
            times = medians(tools, before)
            row(
                f"{work}, {count:,} target{'s' * (count > 1)}",
                *map(milliseconds, times),
                f"{times[0] / times[1]:.2f}",
            )


def against_bazel_at_scale(folder: Path, prefix: Path, started: list[Tool]) -> None:
    """Our sources are equal, which spares the first build 30,000 stages and changes nothing after."""
    tools = [
        modelbuild(folder / "edited", 10_000, equal=True),
        bazel(folder / "edited-bazel", 10_000, prefix),
    ]
    started += tools
    print()
    row("Work, 10,000 targets", "modelbuild", "Bazel", "Ratio")
    print("|---|---|---|---|")
    for work, before in (("Nothing to do", None), ("One BUILD file edited", Tool.edit_build_file)):
        ours, theirs = medians(tools, before, rounds=8)
        row(work, milliseconds(ours), milliseconds(theirs), f"{ours / theirs:.2f}")


def against_itself(folder: Path, started: list[Tool]) -> None:
    small, large = modelbuild(folder / "small", 1), modelbuild(folder / "large", 1)
    thousand, ten_thousand = modelbuild(folder / "1k", 1000), modelbuild(folder / "10k", 10_000)
    started += [small, large, thousand, ten_thousand]
    with open(large.folder / "p0/t0.src", "wb") as source:
        for _ in range(1024):
            source.write(os.urandom(1 << 20))
    print()
    row("Work", "Larger", "Smaller", "Ratio")
    print("|---|---|---|---|")

    def compare(
        work: str, larger: float, smaller: float, shown: Callable[[float], str] = milliseconds
    ) -> None:
        row(work, shown(larger), shown(smaller), f"{larger / smaller:.2f}")

    def compare_memory(work: str, larger: Tool, smaller: Tool) -> None:
        compare(
            f"{work}: peak memory", larger.peak_bytes, smaller.peak_bytes, lambda size: f"{size / 1e6:.0f} MB"
        )

    large.run()
    small.run()
    compare_memory("First build, 1 GiB source against 2 bytes", large, small)
    compare("Nothing to do, 1 GiB source against 2 bytes", *medians([large, small], rounds=60))
    pair = [ten_thousand, thousand]
    compare(
        "First build, 10,000 targets against 1,000",
        ten_thousand.run(),
        thousand.run(),
        lambda s: f"{s:.1f} s",
    )
    compare_memory("The same", *pair)
    for work, before in (("Nothing to do", None), ("One source changed", Tool.edit_source)):
        compare(f"{work}, 10,000 targets against 1,000", *medians(pair, before))
        if (
            before is not Tool.edit_source
        ):  # A warm server does that rebuild, so the command's size says little.
            compare_memory("The same", *pair)


def against_a_script() -> None:
    for source in ("saved_model", "keras"):
        print(flush=True)
        subprocess.run([sys.executable, Path(__file__).with_name("tflite.py"), "--only", source], check=True)


@contextlib.contextmanager
def workspaces(keep: Path | None) -> Iterator[tuple[Path, list[Tool]]]:
    """A folder for them, and a list for the tools whose servers must be stopped."""
    started: list[Tool] = []
    if keep:
        yield keep.resolve(), started
        return
    with tempfile.TemporaryDirectory(prefix="engine-benchmark-") as folder:
        try:
            yield Path(folder), started
        finally:
            for tool in started:
                if tool.shutdown:
                    tool.run(tool.shutdown)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--peers", type=Path, help="a prefix that has bazel, ninja and doit; else they are left out"
    )
    parser.add_argument("--only", choices=PARTS)
    parser.add_argument(
        "--keep",
        type=Path,
        metavar="FOLDER",
        help="keep the peers' workspaces here, and their servers running",
    )
    arguments = parser.parse_args()
    parts = [arguments.only] if arguments.only else PARTS
    if "peers" in parts and arguments.peers:
        with workspaces(arguments.keep) as (folder, started):
            against_peers(folder, arguments.peers.resolve(), started)
    if "edit" in parts and arguments.peers:
        with workspaces(arguments.keep) as (folder, started):
            against_bazel_at_scale(folder, arguments.peers.resolve(), started)
    if "scale" in parts:
        with workspaces(None) as (folder, started):  # It times first builds.
            against_itself(folder, started)
    if "script" in parts:
        against_a_script()


if __name__ == "__main__":
    main()
