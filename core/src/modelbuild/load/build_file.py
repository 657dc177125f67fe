"""One BUILD.yaml, read once and parsed when it is first needed."""

from __future__ import annotations

import functools
import re

from modelbuild.api.errors import BuildError
from modelbuild.load import document
from modelbuild.load.document import YamlValue

_WORKSPACE_SECTION = re.compile(r"^workspace\s*:.*(\n(?![\w\"']).*)*", re.MULTILINE)


class BuildFile:
    def __init__(self, content: bytes, name: str) -> None:
        self._content = content
        self._name = name
        self.text = document.decode(content)

    @property
    def document(self) -> YamlValue:
        if isinstance(self._parsed, BuildError):
            raise self._parsed
        return self._parsed

    @functools.cached_property
    def is_root(self) -> bool:
        """A broken root is still the root, and its mistake is reported from there."""
        if not re.search(r"""workspace["']?\s*:""", self.text):
            return False
        if isinstance(self._parsed, BuildError):
            return _WORKSPACE_SECTION.search(self.text) is not None
        return "workspace" in self._parsed.keys

    def workspace_section(self) -> YamlValue:
        """A mistake elsewhere in the root's file fails only its package, so this is then read alone."""
        parsed = self._parsed
        if isinstance(parsed, BuildError):
            found = _WORKSPACE_SECTION.search(self.text)
            assert found is not None
            alone = "\n" * self.text.count("\n", 0, found.start()) + found[0]
            parsed = BuildFile(alone.encode(), self._name)._parsed
        if isinstance(parsed, BuildError) or "workspace" not in parsed.keys:
            return self.document
        section: YamlValue = parsed.value["workspace"]
        return section

    @functools.cached_property
    def _parsed(self) -> YamlValue | BuildError:
        try:
            return document.parse(self._content, self._name)
        except BuildError as error:
            return error
