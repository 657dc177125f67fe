"""A plugin's rule, labels in place of paths, variants and defaults."""

import json

import pytest

import modelbuild
from core.toy_workspace import ToyWorkspace

RULE = '''
from dataclasses import dataclass
from modelbuild import File, Rule, Stage, hookimpl

@dataclass(frozen=True)
class Concatenate(Stage):
    name = "join.files"
    parts: tuple[File, ...]

    def run(self, context):
        (context.output / "all.toy").write_text("".join(part.path.read_text() for part in self.parts))

@dataclass(frozen=True)
class Join(Rule):
    """Join files."""

    name = "join"
    parts: tuple[File, ...]

    def plan(self, plan):
        plan.publish(plan.add(Concatenate(self.parts)).select("all.toy"), "/all.toy")

@hookimpl
def modelbuild_rules():
    return [Join]
'''
ROOT = """
workspace:
  plugins: [toy_plugin.py, join.py]
  defaults: {backend: toy, check: false, tags: everywhere, options: {footer: b.toy}}
x-plain: &plain {footer: null}
targets:
  a: {source: a.toy, options: *plain, x-note: any}
  joined: {rule: join, parts: [":a", //data:c.toy]}
  from_rule: {source: ":joined", options: *plain}
  from_file_of_rule: {source: ":joined/all.toy", options: {footer: ":joined"}}
  from_output_path: {source: build-out/a.txt, options: {footer: build-out/joined/all.toy}}
  from_script: {source: a.toy, options: {<<: *plain, script: {python: "s.py:f", files: [":joined"]}}}
"""
PACKAGE = """
defaults: {options: {prefix: "> "}}
targets:
  m:
    source: //:a.toy
    variants:
      loud: {options: {case: upper}, tags: loud}
      bare: {options: null}
"""


def fill(toy):
    toy.write("join.py", RULE)
    toy.write("s.py", "def f():\n    return open('joined/all.toy').read()")
    toy.write("data/c.toy", "cherry\n")
    toy.write("BUILD.yaml", ROOT)
    toy.write("p/BUILD.yaml", PACKAGE)
    return toy


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    toy = fill(ToyWorkspace(tmp_path_factory.mktemp("rules")))
    build = toy.build("//...")
    assert build.exit_code == 0, build.stderr
    return toy


@pytest.mark.parametrize(
    ("stem", "words"),
    [
        ("from_rule", "apple cherry"),
        ("from_file_of_rule", "apple cherry apple cherry"),
        ("from_output_path", "apple apple cherry"),
        ("from_script", "apple apple cherry"),
        ("p/m", "> apple berry"),
        ("p/m_loud", "> APPLE berry"),
        ("p/m_bare", "apple"),
    ],
)
def test_each_gets_what_it_names(built, stem, words):
    assert built.text(stem).split() == words.split()


def test_a_rules_report_lists_its_outputs(built):
    report = json.loads(built.published()["joined.report.json"])
    assert (report["rule"], report["backend"], report["artifacts"][0]["path"]) == ("join", None, "all.toy")
    assert set(report["sources"]) == {"//:a", "data/c.toy"}


def test_query_knows_rules_and_variants(built):
    rows = {row["label"]: row for row in built.build("query").json["targets"]}
    assert (rows["//:joined"]["rule"], rows["//:joined"]["deps"]) == ("join", ["//:a"])
    assert rows["//:from_output_path"]["deps"] == ["//:a", "//:joined"]
    assert rows["//p:m_loud"]["tags"] == ["everywhere", "loud"]
    drawn = built.command("query", ":from_rule", "--graph", "text").stdout
    assert all(name in drawn for name in ("//:joined", "join.files", "data/c.toy", "//:a"))


def test_a_path_into_build_out_is_never_a_build_behind(toy):
    fill(toy).build("//:from_output_path")
    toy.write("a.toy", "mango\n")
    assert "may run   join.files" in toy.command("explain", "//:from_output_path").stdout
    toy.build("//:from_output_path")
    assert toy.text("from_output_path").split() == ["mango", "mango", "cherry"]


def test_mistakes(toy):
    fill(toy)
    cases = {
        "rule": ({"rule": "jion"}, "did you mean `join`?"),
        "key": (
            {"rule": "join", "parts": [], "source": "//:a.toy"},
            "unknown key `source` in a `join` target",
        ),
        "lacking": ({"rule": "join"}, "lacks `parts`"),
        "cycle": ({"rule": "join", "parts": [":t"]}, "cycle: //cycle:t -> //cycle:t"),
        "file": ({"rule": "join", "parts": ["//data:d.toy"]}, "did you mean `c.toy`?"),
        "part": ({"rule": "join", "parts": ["//:joined/al.toy"]}, "did you mean `joined/all.toy`?"),
        "variant": ({"source": "//:a", "variants": {"v": {"sauce": 1}}}, "did you mean `source`?"),
    }
    for package, (target, _) in cases.items():
        toy.targets({"t": target}, package)
    toy.targets({"t": {"source": "//:a", "variants": {"v": {}}}, "t_v": {}}, "twice")
    build = toy.build("-k", *(f"//{package}:t" for package in (*cases, "twice")))
    for package, (_, words) in {**cases, "twice": (None, "duplicate target `t_v`")}.items():
        error = build.target(f"//{package}:t")["error"]
        assert words in f"{error['message']} {error['hint']}" and error["location"].startswith(package)


def test_an_edit_plans_only_the_targets_that_it_changes(toy):
    hook = "def modelbuild_finish_plan(plan): print('planned', plan.label)"
    toy.write("spy.py", f"from modelbuild import hookimpl\n@hookimpl\n{hook}")
    targets = {"a": {"source": "a.toy"}, "b": {"source": "b.toy"}, "c": {"source": ":b"}}

    def planned_after(**changes):
        toy.targets(targets | changes, plugins=["spy.py"])
        build = toy.build("-k", "//...")
        assert [target["label"][3:] for target in build.json["targets"]] == list(targets | changes)
        return [line.split()[1] for line in build.stderr.splitlines() if line.startswith("planned")], build

    planned_after()
    assert planned_after()[0] == []
    assert planned_after(b={"source": "a.toy"})[0] == ["//:b", "//:c"]
    assert (
        planned_after(b={"source": "a.toy"}, A={"source": "a.toy"})[1].json["error"]["code"]
        == "output_conflict"
    )


def test_python_gets_typed_results(toy, monkeypatch, capsys):
    for name, value in toy.environment.items():
        monkeypatch.setenv(name, value)
    toy.targets(
        {"a": {"source": "../a.toy"}, "b": {"source": "../b.toy", "options": {"fault": "check"}}}, "p"
    )
    where = {"cwd": toy.root / "p", "cache_dir": toy.cache_dir}
    result = modelbuild.build(":all", keep_going=True, **where)
    good, bad = result.target("//p:a"), result.target("//p:b")
    assert (result.ok, result.exit_code, bad.error.code) == (False, 3, "check_failed")
    assert (good.outputs[0].read_text(), good.size, good.verdict.status) == ("apple\n", 6, "off")
    assert good.report["toy"] == {"scale": 1.0} and "toy.export" in [stage.name for stage in result.stages]
    assert "the toy is wrong" in capsys.readouterr().err
    with pytest.raises(modelbuild.UsageError, match="no target `c`"):
        modelbuild.build([":c"], check=True, quiet=True, **where)
    assert capsys.readouterr().err == ""
