"""Types for the fields of stages and settings, which BUILD.yaml is read into.

A field may be a `str`, `bool`, `int`, `float`, `Literal[...]`, `File`, `PythonFile`, `Variable`,
`tuple[T, ...]`, `Mapping[str, T]`, `Any` (plain YAML data), a frozen dataclass of these, or a union. A
dataclass with `shorthand: ClassVar[str] = "mode"` also accepts that one field's value in place of a mapping.
A class with a `from_text(text)` classmethod is read from a scalar. Raise `UsageError` from either
that or `__post_init__` to refuse a value.
"""

from __future__ import annotations

import dataclasses
import importlib.util
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, TypeVar

from modelbuild.api.errors import BuildError, UsageError, did_you_mean

T = TypeVar("T")


def option(default: T, help: str = "", *, internal: bool = False) -> T:
    """A dataclass field with its documentation. Only plugins can set an `internal` one."""
    metadata = {"help": help, "internal": internal}
    if isinstance(default, dict):
        return dataclasses.field(default_factory=default.copy, metadata=metadata)  # type: ignore[return-value]
    return dataclasses.field(default=default, metadata=metadata)


@dataclass(frozen=True)
class File:
    """A file or folder of the user's. Its content joins the key; its name does not.

    While planning, `path` is the real file. In a running stage it is a snapshot under another name.
    If it was written as a label, it is another target's output, and while planning only its name is there.
    """

    path: Path


@dataclass(frozen=True)
class Variable:
    """A variable of the user's, which the running stage finds in `os.environ`.

    Its value joins the key as a digest, so it is neither shown nor stored.
    """

    name: str

    @classmethod
    def from_text(cls, text: str) -> Variable:
        if not text.isidentifier():
            raise UsageError(
                f"`{text.partition('=')[0]}...` is not a variable's name", hint="give the name alone"
            )
        return cls(text)


@dataclass(frozen=True)
class Secret(Generic[T]):
    """A field's value, such as a password, that a stage needs but that must not change its output.

    It reaches the stage, but no key, history or report.
    """

    value: T = dataclasses.field(repr=False)


@dataclass(frozen=True)
class PythonFile:
    """A user's Python file, written `layers.py` or `data.py:samples`.

    It joins the key with the workspace files that it imports and with `data`, the files that it
    reads. Their snapshot keeps their relative places. What else it reads is recorded as it runs;
    `env` and `tools` name the variables, distributions and programs that this cannot see.
    """

    path: Path
    attribute: str | None = None
    data: tuple[File, ...] = ()
    # The first is the folder of the BUILD.yaml that names the file.
    import_folders: tuple[Path, ...] = ()
    env: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()

    def load(self) -> Any:
        """Run the file; return the named attribute, or else the module. Call this in `run` only.

        With `data`, the current folder becomes the BUILD.yaml's, so that relative paths work.
        """
        if self.data:
            os.chdir(self.import_folders[0])
        try:
            module = self._import()
        except Exception as error:
            raise BuildError(
                f"{self.path} failed to load: {type(error).__name__}: {error}",
                hint="fix the file; it may import installed packages and files of the workspace",
                code="python_failed",
            ) from error
        if self.attribute is None:
            return module
        if not hasattr(module, self.attribute):
            names = [name for name in vars(module) if not name.startswith("_")]
            raise BuildError(
                f"{self.path} defines no `{self.attribute}`",
                hint=did_you_mean(self.attribute, names),
                code="python_failed",
            )
        return getattr(module, self.attribute)

    def _import(self) -> ModuleType:
        folders = [str(folder) for folder in (self.path.parent, *self.import_folders)]
        sys.path[:0] = [folder for folder in dict.fromkeys(folders) if folder not in sys.path]
        name = self.path.stem.replace(".", "_")
        while name in sys.modules:
            if getattr(sys.modules[name], "__file__", None) == str(self.path):
                return sys.modules[name]
            name += "_"
        spec = importlib.util.spec_from_file_location(name, self.path)
        assert spec is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            # Compiled here: cached bytecode is trusted by size and time, which an edit can keep.
            exec(compile(self.path.read_bytes(), self.path, "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
        return module
