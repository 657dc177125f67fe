"""Which target each path below `build-out/` belongs to."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from modelbuild.api.errors import UsageError
from modelbuild.load.labels import Label

#: The paths of a command's targets that are up to date, and so are not planned.
Taken = Mapping[Label, Sequence[str]]


class Claims:
    """Paths are compared folded, because a workspace must also build where file names ignore case."""

    def __init__(self, taken: Taken) -> None:
        self._outputs: dict[str, Label] = {}
        self._folders: dict[str, Label] = {}
        for label, paths in taken.items():
            for path in paths:
                self.add(label, path)

    def add(self, label: Label, path: str) -> None:
        """Refuses a path that is another target's output, or lies inside or around one."""
        parts = path.split("/")
        above = ["/".join(parts[:end]) for end in range(1, len(parts))]
        rivals = [(each, self._outputs.get(each.casefold())) for each in (*above, path)]
        for contested, other in (*rivals, (path, self._folders.get(path.casefold()))):
            if other not in (None, label):
                message = f"{other} and {label} both claim the output build-out/{contested}"
                raise UsageError(message, hint="rename one of them", code="output_conflict")
        self._outputs[path.casefold()] = label
        self._folders.update((folder.casefold(), label) for folder in above)
