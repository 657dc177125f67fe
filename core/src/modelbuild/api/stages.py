"""Stages: frozen dataclasses whose fields are their options and whose `run` is a pure function."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

from modelbuild.api.context import Context
from modelbuild.api.errors import BuildError
from modelbuild.api.options import option

if TYPE_CHECKING:
    from modelbuild.api.planning import Plan


@dataclass(frozen=True)
class Program:
    """A program that a stage calls, and the command that installs it."""

    name: str
    install: str = ""


@dataclass(frozen=True)
class Stage:
    """One step of a build, from named inputs and options to one output folder.

    It runs in a fresh process, in a scratch folder. Import heavy libraries inside `run`.
    """

    #: `<plugin>.<verb>`.
    name: ClassVar[str]
    #: The formats of the input named `model` and of the output, such as `tf.model`.
    consumes: ClassVar[str] = ""
    produces: ClassVar[str] = ""
    #: Files or folders that the output must hold.
    writes: ClassVar[tuple[str, ...]] = ()
    #: Distributions and programs that it cannot do without. If one is missing, planning fails.
    requires: ClassVar[tuple[str | Program, ...]] = ()
    #: Others whose versions join the key too, but which may be absent.
    tools: ClassVar[tuple[str | Program, ...]] = ()
    #: Heavy modules to import ahead of time, heaviest first. Stages with the same `environment`
    #: share the import of a common prefix.
    preload: ClassVar[tuple[str, ...]] = ()
    #: Variables to set before the preload. None passes on the user's value. All join the key.
    environment: ClassVar[Mapping[str, str | None]] = {}
    #: Names of the repairs that it can make, which a target may switch off.
    repairs: ClassVar[tuple[str, ...]] = ()
    #: Whether it writes to `context.dump_dir`, and so reruns under `--dump-ir`.
    dumps_ir: ClassVar[bool] = False

    def run(self, context: Context) -> None:
        """Read `context.inputs` and fill `context.output`. Raise `BuildError` to fail."""
        raise NotImplementedError(f"{type(self).__name__} defines no run()")

    def memory(self, input_bytes: int) -> int:
        """An estimate of the peak bytes needed, so that large stages do not start together."""
        return 6 * input_bytes


@dataclass(frozen=True)
class Importer(Stage):
    """Turns a user's file into a named format. Its fields are the keys of `source`."""

    #: The values of `source.format` that it reads. If it also sets `consumes`, it takes the
    #: artifact folder of a label that has that format.
    formats: ClassVar[tuple[str, ...]] = ()
    #: Which of `formats` a file has, by its suffix or "" for none. For a label, whose file is yet to be made.
    suffixes: ClassVar[Mapping[str, str]] = {}

    format: str = option("", "The kind of file; found from its content when absent.")

    @classmethod
    def recognise(cls, path: Path) -> str | None:
        """Which of `formats` this file or folder has, judged cheaply by headers and listings."""
        return None

    @classmethod
    def files_needed(cls, folder: Path) -> Collection[str] | None:
        """The paths within a source folder that it reads, or None for all. Only those are copied."""
        return None

    def with_needs(self, needs: Mapping[str, Any], path: Path | None) -> Self:
        """Apply what later stages need of the import, each need being a field's name and value.

        Override this to ignore needs that make no difference to the file at `path` (None for a
        label), so that more targets share one import.
        """
        return with_fields(self, needs)

    def reference(self) -> Runner | None:
        """A runner for the source file itself. With None, the imported model is the reference.

        It is asked after `with_needs` has seen the path and no needs, so all targets of a source share it.
        """
        return None

    @classmethod
    def suggest(cls, path: Path, format: str) -> Stage | None:
        """For `build init`: a stage that reads the source and writes `source.json`.

        That file holds the keys, besides `path`, which this source should have in BUILD.yaml.
        """
        return None

    @classmethod
    def outline(cls, format: str, error: BuildError) -> Stage | None:
        """For `build inspect`, once the import has failed: a stage that writes `inspection.json` anyway.

        Give one if the file is sound, and only lacks keys that a target would have.
        """
        return None


@dataclass(frozen=True)
class Converter(Stage):
    """Turns the format that it `consumes` into the one that it `produces`.

    The planner puts it between any source and backend that it helps to connect. Its fields are keys
    of the target's `options`, except those that another plugin's backend uses for itself.
    """

    #: What it needs of the stages before it; see `with_needs`. It may be a property.
    needs: ClassVar[Mapping[str, Any]] = {}
    #: False if samples made for its input may not suit its output, as when it changes the layout.
    #: They are then made for its output, and the reference gets those of its fields that it also has.
    keeps_ports: ClassVar[bool] = True

    def with_needs(self, needs: Mapping[str, Any]) -> Self:
        """Apply what later stages need, each need being a field's name and value."""
        return with_fields(self, needs)

    def plan(self, plan: Plan) -> None:
        """Join the chain. Override this to add inputs, or fields that only a plan can give."""
        plan.then(self)


@dataclass(frozen=True)
class Pass(Stage):
    """Rewrites a model within the format that it `consumes`. Targets name it under `passes`."""

    #: Whether it comes after what `modelbuild_transform` adds, and so sees the quantized model.
    after_quantization: ClassVar[bool] = False


@dataclass(frozen=True)
class Exporter(Stage):
    """A link of a backend's chain. Its fields are keys of the target's `options`.

    The last one's output is the artifact: each `model.<suffix>` in it, file or folder, is
    published as `<name>.<suffix>`.
    """

    #: For a vendor's compiler, whose output cannot run here: the check judges its input, and it
    #: starts only once that has passed.
    after_check: ClassVar[bool] = False


@dataclass(frozen=True)
class Runner(Stage):
    """Runs the input `model` on the input `samples`. Its fields are keys of the target's `options`."""

    produces = "results"


@dataclass(frozen=True)
class Inspector(Stage):
    """Describes the input `model` for `build inspect`, in `inspection.json`."""

    produces = "inspection"
    writes = ("inspection.json",)


StageT = TypeVar("StageT", bound=Stage)


def with_fields(stage: StageT, values: Mapping[str, Any]) -> StageT:
    """A copy with those of `values` that it has fields for."""
    names = {field.name for field in dataclasses.fields(stage)}
    return dataclasses.replace(stage, **{name: values[name] for name in values.keys() & names})
