"""A stage that fails, in each way that it can."""

import os

import pytest

from core.toy_workspace import PLUGIN, is_gone, until


def failing(fault):
    return {"source": "a.toy", "options": {"fault": fault}}


def test_each_failure_is_named_and_fails_only_its_target(toy):
    expected = {
        "raise": ("stage_exception", "ValueError: no good"),
        "segfault": ("crashed", "SIGSEGV"),
        "exit": ("crashed", "before it finished"),
        "kill": ("killed", "SIGKILL"),
        "memory": ("out_of_memory", "out of memory"),
        "check": ("check_failed", "the toy is wrong"),
    }
    toy.targets({**{fault: failing(fault) for fault in expected}, "fine": {"source": "a.toy"}})
    build = toy.build("-k", "//...")
    for fault, (code, words) in expected.items():
        error = build.target(f"//:{fault}")["error"]
        assert error["code"] == code and words in error["message"]
        assert "chatter from toy.convert" in (toy.root / error["log"]).read_text()
    assert (build.exit_code, build.json["ok"], toy.text("fine")) == (1, False, "apple\n")
    assert "Traceback" not in build.stderr and "chatter" not in build.stderr
    assert toy.build("-k", "//...").ran == ["toy.convert"] * len(expected), "failures are never cached"


@pytest.mark.parametrize(
    ("names", "code"), [(["check"], 3), (["check", "raise"], 1), (["check", "raise", "mistake"], 2)]
)
def test_exit_codes_rank_2_then_1_then_3(toy, names, code):
    toy.targets({name: failing(name) for name in names})
    assert toy.build("-k", "//...").exit_code == code


def test_without_keep_going_nothing_new_starts(toy):
    toy.write("a.toy", "unreadable\n")
    toy.targets({"a": {"source": "a.toy"}, "b": {"source": "b.toy"}})
    build = toy.build("-j1", "//...")
    assert (build.ran, build.target("//:b")["status"]) == (["toy.import"], "skipped")


def test_an_error_reads_like_a_compilers(toy):
    toy.write("a.toy", "unreadable\n")
    assert toy.command("//:a").stderr.splitlines()[-4:] == [
        "error: //:a: a.toy is unreadable",
        "  --> BUILD.yaml:8:3",
        "  hint: write it again",
        "  log: build-out/.logs/a/toy.import.log",
    ]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda toy: toy.write("a.toy", "unreadable\n"),
        lambda toy: (toy.root / "a.toy").unlink(),
        lambda toy: toy.write("BUILD.yaml", "targets: {a: {}, a: {}}"),
    ],
    ids=["stage", "plan", "package"],
)
def test_a_failed_target_and_its_dependents_leave_no_artifact(toy, spoil):
    toy.targets({"a": {"source": "a.toy", "options": {"layout": "folder"}}, "b": {"source": ":a"}})
    assert toy.build("//...").exit_code == 0
    spoil(toy)
    assert toy.build("-k", "//...").exit_code != 0
    assert toy.published() == {}


def test_a_hung_stage_times_out_and_its_children_die(toy, gate):
    toy.options(gate=gate, fault="orphan")
    build = toy.build("//:a", "--stage-timeout", "3")
    stage, _, child = gate.reached()
    assert (build.exit_code, build.target("//:a")["error"]["code"]) == (1, "timeout")
    until(lambda: is_gone(stage) and is_gone(child))


def test_a_missing_tool_gets_its_install_command(toy):
    toy.write("toy_plugin.py", PLUGIN.replace('print("chatter from toy.convert")', "import toy_tool"))
    error = toy.build("//:a").json["error"]
    assert (error["code"], error["hint"]) == ("missing_package", "pip install toy-tool")


def test_a_frameworks_colours_are_dropped_and_a_failure_is_remembered_as_one(toy):
    toy.write("toy_plugin.py", PLUGIN.replace('"no good"', r'"\x1b[1mno good\x1b[0m"'))
    toy.options(fault="raise")
    assert toy.build("//:a").json["error"]["message"].endswith("ValueError: no good")
    assert "toy.convert failed last time" in toy.build("//:a").stderr


def test_verbose_shows_the_chatter(toy):
    assert "chatter from toy.convert" in toy.build("//:a", "-v").stderr


def test_strict_fails_what_is_unchecked(toy):
    toy.targets({"a": {"source": "a.toy", "check": True}})
    lenient = toy.build("//:a")
    assert (lenient.exit_code, lenient.target("//:a")["check"]["status"]) == (0, "unchecked")
    assert "warning: //:a: unchecked" in lenient.stderr
    assert (toy.build("//:a", "--strict").exit_code, toy.published()) == (3, {})


def test_an_unreadable_file_fails_only_its_targets(toy):
    toy.write("folder.toy/first", "one\n")
    toy.targets({"a": {"source": "a.toy"}, "b": {"source": "folder.toy"}})
    toy.targets({}, "p").unlink()
    for name in ("folder.toy/second", "p/BUILD.yaml"):
        (toy.root / name).symlink_to("/proc/self/mem")  # Not even root can read its start.
    build = toy.build("-k", "//...")
    assert "cannot read folder.toy/second" in build.target("//:b")["error"]["message"]
    assert "cannot read p/BUILD.yaml" in build.target("//p:all")["error"]["message"]
    assert (build.exit_code, toy.text()) == (2, "apple\n")


def test_a_source_that_keeps_changing_fails_only_its_targets(toy):
    hook = "def modelbuild_finish_plan(plan):\n    with open('b.toy', 'a') as file: file.write('more')"
    toy.write("writer.py", f"from modelbuild import hookimpl\n@hookimpl\n{hook}")
    toy.targets({"a": {"source": "a.toy"}, "b": {"source": "b.toy"}}, plugins=["writer.py"])
    build = toy.build("-k", "//...")
    assert build.target("//:b")["error"]["message"] == "cannot read b.toy: it keeps changing"
    assert (build.exit_code, toy.text()) == (1, "apple\n")


def test_a_failure_is_shown_although_it_kept_its_source_from_finishing(toy, gate):
    # //:a's last stage waits for a gated one, so it is yet to start when //:b's stage fails.
    hook = f"""
@hookimpl
def modelbuild_finish_plan(plan):
    if plan.name == "a":
        plan.add(Repeat(), model=plan.add(Convert(gate={os.fspath(gate)!r}), model=plan.model))
@hookimpl
def modelbuild_stage_finished(run):
    if run.status == "failed":
        Path({os.fspath(gate)!r}, "go").touch()
"""
    toy.write("toy_plugin.py", PLUGIN + hook)
    toy.targets({"a": {"source": "a.toy"}, "b": {"source": ":a", "options": {"fault": "raise"}}})
    build = toy.build("//:b", "-j", "2")
    assert [target["status"] for target in build.json["targets"]] == ["skipped", "failed"]
    assert build.exit_code == 1 and "no good" in build.stderr


@pytest.mark.parametrize(("fault", "exit_code"), [("OSError", 0), ("KeyboardInterrupt", 130)])
def test_a_fault_while_closing_leaves_one_json_object(toy, fault, exit_code):
    plugin = f"""
from modelbuild import LocalExecutor, hookimpl

class Unclosable(LocalExecutor):
    def close(self):
        super().close()
        raise {fault}

@hookimpl
def modelbuild_executor(name, settings):
    return Unclosable(settings.cache_dir, warm=True)
"""
    toy.write("unclosable.py", plugin)
    toy.targets({"a": {"source": "a.toy"}}, plugins=["unclosable.py"])
    build = toy.build("//:a", "--executor", "unclosable")
    assert (build.exit_code, build.json["ok"], toy.text()) == (exit_code, True, "apple\n")
