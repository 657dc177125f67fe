"""Plugins that are broken, and the check that finds the ones that only seem to work."""

import pytest

from core.toy_workspace import CHAIN, PLUGIN
from modelbuild.testing import check_backend

OTHER = """
from dataclasses import dataclass
from modelbuild import Backend, Exporter, hookimpl

@dataclass(frozen=True)
class First(Exporter):
    name = "other.first"
    consumes, produces = "toy.text", "other.one"
    writes = ("model.bin",)

    def run(self, context):
        (context.output / "model.bin").write_text("bin")

@hookimpl
def modelbuild_backends():
    return [Backend("other", exporters=[First])]
"""
FAULTS = {
    "import error": ("import no_such_library\n" + OTHER, "No module named 'no_such_library'"),
    "its line": ("\n1 / 0", "other.py:2: division by zero"),
    "annotated name": (OTHER.replace("name =", "name: str ="), "remove the annotation"),
    "misspelt need": (OTHER.replace("[First]", "[First], needs={'static_bach': 1}"), "needs `static_bach`"),
    "syntax error": ("def (", "SyntaxError"),
    "exits": ("raise SystemExit(7)", "SystemExit"),
    "misspelt hook": (OTHER.replace("_backends", "_backend"), "did you mean `modelbuild_backends`?"),
    "unmarked hook": (OTHER.replace("@hookimpl", ""), "put @hookimpl above it"),
    "unknown argument": (OTHER.replace("backends()", "backends(plan)"), "has no argument `plan`"),
    "duplicate": (OTHER.replace("[First])]", "[First])] * 2"), "duplicate backend `other`"),
    "formats": (OTHER.replace("[First]", "[First, First]"), "do not connect"),
    "source format": (OTHER.replace('"toy.text"', '"toy.txt"'), "do not connect"),
    "unwritten": (OTHER.replace('/ "model.bin"', '/ "model.bim"'), "promised output model.bin"),
    "newer API": ("modelbuild_api = 2\n" + OTHER, "needs version 2 of the plugin API"),
    "fails to plan": (OTHER.replace("    writes", "    def __post_init__(self): 1 / 0\n    writes"), "Zero"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_plugin_is_named_and_spares_other_targets(toy, fault):
    code, words = FAULTS[fault]
    toy.write("other.py", code)
    toy.targets(
        {"a": {"source": "a.toy"}, "b": {"source": "a.toy", "backend": "other"}}, plugins=["other.py"]
    )
    build = toy.build("-k", "//...")
    message = build.target("//:b")["error"]["message"]
    assert words in message and "`other`" in message
    assert toy.text() == "apple\n" and "Traceback" not in build.stderr


def test_a_broken_installed_plugin_spares_other_targets(toy):
    toy.install("rotten", "1", {"rotten.py": "1 / 0"}, plugin="rotten")
    build = toy.build("//:a")
    assert build.exit_code == 0 and "plugin `rotten` (rotten 1) is broken: ZeroDivisionError" in build.stderr


def test_what_plugins_print_stays_out_of_the_json(toy):
    hooks = ("finish_plan(plan)", "build_finished(result)")
    printing = "".join(f"@hookimpl\ndef modelbuild_{hook}: print('hello')\n" for hook in hooks)
    toy.write("noisy.py", f"from modelbuild import hookimpl\nprint('hello')\n{printing}")
    toy.targets({"a": {"source": "a.toy"}}, plugins=["noisy.py"])
    build = toy.build("//:a")
    assert (build.json["ok"], build.stderr.count("hello")) == (True, 3)


def test_a_pass_that_writes_nothing_is_the_one_blamed(toy):
    toy.write("toy_plugin.py", PLUGIN.replace("times: int = 2", "def run(self, context): ...\n\nclass _:"))
    toy.targets({"a": {"source": "a.toy", "passes": ["toy.repeat"]}})
    assert toy.build("//:a").json["error"]["message"] == "toy.repeat of plugin `toy_plugin` wrote nothing"


def test_an_option_of_an_impossible_type_is_named(toy):
    toy.write("toy_plugin.py", PLUGIN.replace("prefix: str", "prefix: Path"))
    toy.options(prefix="x")
    assert "`options.prefix` has the type Path" in toy.build("//:a").json["error"]["message"]


def test_a_broken_cache_costs_a_warning(toy):
    toy.write("far.py", "from modelbuild import hookimpl\n@hookimpl\ndef modelbuild_caches(): 1 / 0\n")
    toy.targets({"a": {"source": "a.toy"}}, plugins=["far.py"])
    build = toy.build("//:a")
    assert build.exit_code == 0 and "plugin `far` failed" in build.json["warnings"][0]


def test_events_arrive_on_every_build(toy):
    toy.write(
        "listener.py",
        "import sys\nfrom modelbuild import hookimpl\n"
        "@hookimpl\ndef modelbuild_stage_finished(run): print('saw', run.name, run.status, file=sys.stderr)\n"
        "@hookimpl\ndef modelbuild_build_finished(result): print('end', result.exit_code, file=sys.stderr)\n",
    )
    toy.targets({"a": {"source": "a.toy"}}, plugins=["listener.py"])
    for status in ("ran", "cached"):
        lines = toy.build("//:a").stderr.splitlines()
        heard = [line for line in lines if line.startswith(("saw", "end"))]
        assert heard == [*(f"saw {name} {status}" for name in CHAIN), "end 0"]


def test_conformance_passes_a_good_backend(toy):
    check_backend(toy, {"source": "a.toy", "backend": "toy"}, plugins=["toy_plugin.py"])


def test_conformance_finds_each_kind_of_fault(toy, tmp_path):
    for name in ("secret", "table"):
        (tmp_path / name).write_text("1")
    sins = (
        f"str(os.getpid()) + open({str(tmp_path / 'secret')!r}).read() + os.getenv('MOOD', '')"
        f" + str(__import__('numpy').loadtxt({str(tmp_path / 'table')!r}))"
        " + __import__('importlib').import_module('iniconfig').__name__ +"
    )
    forgetful = (
        "    def plan(self, plan):\n        plan.load()\n        plan.then(Convert())\n\n    @property"
    )
    # Another stage's declaration does not count.
    code = PLUGIN.replace('name = "toy.import"', 'name, tools = "toy.import", ("iniconfig",)')
    code = code.replace("self.prefix +", sins).replace("    @property", forgetful)
    toy.write("toy_plugin.py", "import yaml\n" + code)
    with pytest.raises(AssertionError) as failure:
        check_backend(toy, {"source": "a.toy", "backend": "toy"}, plugins=["toy_plugin.py"])
    for words in (
        "loads yaml",
        "not deterministic",
        f"toy.convert opens {tmp_path / 'secret'}",
        f"toy.convert opens {tmp_path / 'table'}",
        "toy.convert reads $MOOD",
        "toy.convert imports iniconfig",
        "changing `case`",
    ):
        assert words in str(failure.value)


def test_a_plugin_keeps_a_name_that_a_later_built_in_one_also_has(toy):
    mine = """
from modelbuild import hookimpl
from toy_plugin import Convert, Export, Toy

@hookimpl
def modelbuild_target_keys():
    return {"labels": tuple[str, ...]}

@hookimpl
def modelbuild_backends():
    return [Toy("ethos_u", exporters=[Convert, Export])]
"""
    toy.write("mine.py", mine)
    toy.targets({"a": {"source": "a.toy", "backend": "ethos_u", "labels": ["x", "y"]}}, plugins=["mine.py"])
    build = toy.build("//:a")
    assert (build.exit_code, build.json["warnings"], toy.text()) == (0, [], "apple\n")
