"""Sources reach backends through converters."""

import json
from pathlib import Path

import pytest

from modelbuild.plan.requirements import _with_versions

HEAD = """
from dataclasses import dataclass
from modelbuild import *
from route_plugin import Signed
"""
VENDOR = """
@dataclass(frozen=True)
class Compile(Signed, Exporter):
    name = "npu.compile"
    consumes, produces = "c.model", "npu.model"
    {body}

@hookimpl
def modelbuild_backends():
    return [Backend("npu", exporters=[Compile], {keywords})]
"""
SHORT_CUT = """
@dataclass(frozen=True)
class {name}(Signed, Converter):
    name = "{name}"
    consumes, produces = "a.model", "c.model"
"""


@pytest.fixture
def declare(toy):
    toy.write("route_plugin.py", Path(__file__).with_name("route_plugin.py").read_text())
    toy.write("m.a", "")

    def declare(other="", others=(), **keys):
        toy.write("other.py", HEAD + other)
        targets = {"a": {"source": "m.a", "backend": "c", **keys}, **dict(others)}
        toy.targets(targets, plugins=["route_plugin.py", "other.py"])

    return declare


def vendor(body="", keywords=""):
    return VENDOR.format(body=body, keywords=keywords)


def short_cuts(*names):
    hook = f"\n@hookimpl\ndef modelbuild_converters():\n    return [{', '.join(names)}]\n"
    return "".join(SHORT_CUT.format(name=name) for name in names) + hook


def built(toy):
    result = toy.build("//:a")
    assert result.exit_code == 0, result.stderr
    return toy.text()


def test_converters_join_a_source_to_a_backend(toy, declare):
    declare()
    assert built(toy) == "a.import a.to_b b.to_c c.export"


def test_the_shortest_route_wins_unless_the_source_names_another(toy, declare):
    declare(short_cuts("direct"))
    assert built(toy) == "a.import direct c.export"
    declare(short_cuts("direct"), source={"path": "m.a", "via": "b.model"})
    assert built(toy) == "a.import a.to_b b.to_c c.export"
    declare(short_cuts("direct"), source={"path": "m.a", "via": "a.to_bb"})
    assert "did you mean `a.to_b`?" in toy.build("//:a").stderr


def test_a_tie_names_both_routes_and_its_hint_settles_it(toy, declare):
    declare(short_cuts("left", "right"))
    result = toy.build("//:a")
    assert (result.exit_code, result.ran) == (2, [])
    assert all(text in result.stderr for text in ("a.import -> left", "a.import -> right", "via: left"))
    declare(short_cuts("left", "right"), source={"path": "m.a", "via": "right"})
    assert built(toy) == "a.import right c.export"


def test_needs_travel_back_along_the_route(toy, declare):
    declare(vendor(keywords='needs={"narrow": True}'), backend="npu", options={"speed": "fast"})
    assert built(toy) == "a.import,fixed_size=True a.to_b,narrow=True b.to_c,speed=fast npu.compile"


def test_a_converter_that_leads_away_adds_no_options(toy, declare):
    declare(options={"backwards": True})
    assert "unknown key `backwards`" in toy.build("//:a").stderr


def test_a_backends_options_are_its_own_whatever_their_names(toy, declare):
    other = vendor('speed: str = ""\n    bits: str = ""')
    declare(other, backend="npu", shrink=True, options={"speed": "warp", "bits": "few"})
    assert built(toy) == "a.import a.to_b b.to_c c.shrink npu.compile,speed=warp,bits=few"


def test_a_backend_fixes_options_of_other_plugins_stages(toy, declare):
    other = vendor('bits: str = ""', 'fixed_options={"bits": "8", "speed": "slow"}')
    declare(other, backend="npu", shrink=True, options={"bits": "few"})
    assert built(toy) == "a.import a.to_b b.to_c,speed=slow c.shrink,bits=8 npu.compile,bits=few"
    declare(other, backend="npu", options={"speed": "fast"})
    assert "unknown key `speed`" in toy.build("//:a").stderr


def test_a_pass_can_follow_quantization(toy, declare):
    declare(shrink=True, passes=["c.late", "c.early"])
    assert built(toy).endswith("b.to_c c.early c.shrink c.late c.export")


def test_a_vendors_compiler_waits_for_the_check_of_its_input(toy, declare):
    declare(vendor("after_check = True"), backend="npu", verdict="wrong")
    result = toy.build("//:a", "-k")
    assert result.exit_code == 3 and "npu.compile" not in result.ran
    declare(vendor("after_check = True"), backend="npu", verdict="right")
    assert toy.build("//:a").report("//:a")["judged"] == "a.import a.to_b b.to_c"
    declare(vendor("after_check = True"), backend="npu", verdict="still right")
    assert toy.build("//:a").ran == ["c.judge"]


def test_what_a_stage_requires_is_asked_for_before_anything_runs(toy, declare):
    body = (
        'requires = ("npu-sdk", "pluggy", Program("npu-cc", install="apt-get install npu-cc"), Program("sh"))'
    )
    declare(vendor(body), backend="npu")
    result = toy.build("//:a")
    assert (result.exit_code, result.ran) == (2, [])
    assert result.json["error"]["hint"] == "pip install npu-sdk\napt-get install npu-cc"

    declare(vendor('requires = ("npu-sdk",)'), backend="npu")
    toy.install("npu-sdk", "1.0")
    assert built(toy).endswith("npu.compile")


def test_an_option_may_still_be_named_requires(toy, declare):
    declare(vendor('requires: str = "none"'), backend="npu", options={"requires": "v2"})
    assert built(toy).endswith("npu.compile,requires=v2")
    declare(vendor("requires: str | None = None"), backend="npu")
    assert built(toy).endswith("npu.compile")


def test_a_longer_route_takes_its_converters_options(toy, declare):
    declare(short_cuts("direct"), source={"path": "m.a", "via": "b.model"}, options={"comment": "long"})
    assert built(toy) == "a.import a.to_b,comment=long b.to_c c.export"


def test_a_pass_rewrites_the_artifact_when_its_format_is_also_on_the_way(toy, declare):
    stamp = """
@dataclass(frozen=True)
class Stamp(Signed, Pass):
    name, consumes = "b.stamp", "b.model"

@hookimpl
def modelbuild_passes():
    return [Stamp]
"""
    declare(vendor('produces = "b.model"') + stamp, backend="npu", passes=["b.stamp"])
    assert built(toy) == "a.import a.to_b b.to_c npu.compile b.stamp"


def test_a_label_is_converted_or_read_by_its_files_suffix(toy, declare):
    body = """writes = ("model.a",)
    def run(self, context):
        (context.output / "model.a").write_text("packed")"""
    declare(vendor(body), {"packed": {"source": "m.a", "backend": "npu"}}, source=":packed")
    assert built(toy) == "packed a.import a.to_b b.to_c c.export"

    other = vendor('consumes = "b.model"')
    declare(other, {"first": {"source": "m.a", "backend": "c"}}, source=":first", backend="npu")
    assert built(toy) == "a.import a.to_b b.to_c c.export c.to_b npu.compile"


def test_inspect_converts_a_file_until_something_can_describe_it(toy, declare):
    declare()
    assert json.loads(toy.command("inspect", "m.a", "--json").stdout)["listing"] == "a.import a.to_b"


def test_the_install_command_has_the_versions_that_an_extra_asks_for():
    assert _with_versions(["Torch", "npu-sdk"]) == ["torch==2.13.*", "npu-sdk"]
