"""The plugin's hooks. Every build imports this, so the rules import their libraries only as they run."""

from __future__ import annotations

from modelbuild import Rule, hookimpl
from modelbuild_rules.bundle import Bundle
from modelbuild_rules.command import Command
from modelbuild_rules.fetch import Fetch

modelbuild_api = 1


@hookimpl
def modelbuild_rules() -> list[type[Rule]]:
    return [Fetch, Command, Bundle]
