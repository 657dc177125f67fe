from __future__ import annotations

import json
from argparse import Namespace

from modelbuild.cli.command import CoreCommand
from modelbuild.reference.schema import build_file_schema
from modelbuild.run.session import BuildSession


class Schema(CoreCommand):
    """Print BUILD.yaml's JSON Schema, for editors.

    Save it, and start each BUILD.yaml with: # yaml-language-server: $schema=PATH
    """

    name = "schema"
    example = "build schema > build.schema.json"

    def execute(self, session: BuildSession, arguments: Namespace) -> int:
        print(json.dumps(build_file_schema(session.engine.registry), indent=2))
        return 0
