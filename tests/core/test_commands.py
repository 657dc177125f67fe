"""explain, clean, schema, init, and the flags of a build."""

import json
import os
import pty
import signal
import subprocess
import sys

import jsonschema
import pytest
import yaml

from core.toy_workspace import CHAIN, until


def explained(toy):
    (target,) = json.loads(toy.command("explain", "//:a", "--json").stdout)["targets"]
    return [(stage["status"], *stage["causes"]) for stage in target["stages"]]


def test_explain_names_the_cause_and_runs_nothing(toy):
    assert explained(toy) == [("will_run", "the target has not been built here"), ("may_run",), ("may_run",)]
    assert toy.build("//:a").ran == CHAIN
    assert toy.command("explain", "//:a").stdout == "//:a is up to date\n"
    toy.options(prefix="x")
    assert explained(toy) == [("cached",), ("will_run", 'option prefix changed from "" to x'), ("may_run",)]
    toy.options()
    toy.write("a.toy", "other\n")
    assert explained(toy) == [("will_run", "a.toy changed"), ("may_run",), ("may_run",)]


def test_explain_sees_that_an_artifact_is_lost(toy):
    toy.build("//:a")
    for blob in toy.blobs():
        blob.unlink()
    assert explained(toy) == [("cached",)] * 3
    (toy.root / "build-out/a.txt").unlink()
    assert explained(toy)[0] == ("will_run", "its result is not in the cache")


@pytest.mark.parametrize("command", ["explain //...", "query --rdeps toy_plugin.py"])
def test_a_mistake_does_not_hide_the_other_answers(toy, command):
    toy.targets({"a": {"source": "a.toy"}, "b": {"source": "gone.toy"}})
    done = toy.command(*command.split())
    assert (done.returncode, done.stdout.split()[0], "gone.toy" in done.stderr) == (2, "//:a", True)


@pytest.mark.parametrize(
    ("redirection", "code"), [(">&-", 0), ("2>&-", 0), ("2>/dev/full", 0), (">/dev/full", 1)]
)
def test_a_closed_or_full_stream_gives_no_traceback(toy, redirection, code):
    variables = {**os.environ, **toy.environment, "MODELBUILD_CACHE_DIR": str(toy.cache_dir)}
    script = f'"$0" -m modelbuild //:a --json --stage-timeout 1e15 {redirection}'
    done = subprocess.run(
        ["sh", "-c", script, sys.executable], cwd=toy.root, env=variables, capture_output=True, text=True
    )
    assert (done.returncode, toy.text(), "Traceback" in done.stderr) == (code, "apple\n", False)


def test_dump_ir_reruns_the_stages_that_dump(toy):
    toy.build("//:a")
    for _ in range(2):
        assert toy.build("//:a", "--dump-ir", "ir").ran == ["toy.convert"]
    assert (toy.root / "ir/a/toy.convert/before.ir").read_text() == "apple\n"


def test_profile_writes_a_trace_and_prints_the_critical_path(toy):
    build = toy.build("//:a", "--profile", "trace.json")
    events = json.loads((toy.root / "trace.json").read_text())["traceEvents"]
    assert [event["name"] for event in events] == CHAIN
    assert events[0]["ts"] + events[0]["dur"] <= events[1]["ts"]
    assert [word for word in build.stderr.partition("critical path")[2].split() if word in CHAIN] == CHAIN


def test_jobs_run_side_by_side(toy, gate):
    toy.targets({name: {"source": "a.toy", "options": {"gate": gate, "prefix": name}} for name in "abc"})
    with toy.start("//...", "-j", "3") as running:
        gate.reached(3)
        gate.open()
        running.communicate()
    assert running.returncode == 0


def test_watch_rebuilds_and_survives_a_broken_build_file(toy):
    toy.write("inspect.py", "raise SystemExit('the standard library was shadowed')")

    def becomes(text):
        artifact = toy.root / "build-out/a.txt"
        until(lambda: artifact.exists() and artifact.read_text() == text)

    with toy.start("//:a", "--watch") as watching:
        try:
            becomes("apple\n")
            toy.write("a.toy", "mango\n")
            becomes("mango\n")
            toy.write("BUILD.yaml", "workspace: [")
            assert any("invalid YAML" in line for line in watching.stderr)
            toy.targets({"a": {"source": "later.toy"}})
            assert any("no such file" in line for line in watching.stderr)
            toy.write("later.toy", "lime\n")
            becomes("lime\n")
        finally:
            watching.send_signal(signal.SIGINT)
        watching.communicate()
    assert watching.returncode == 130


def test_clean_removes_only_the_outputs(toy):
    toy.build("//:a")
    assert toy.command("clean").returncode == 0
    assert not (toy.root / "build-out").exists()
    assert toy.build("//:a").ran == []


def test_the_schema_follows_the_plugins(toy):
    validator = jsonschema.Draft7Validator(json.loads(toy.command("schema").stdout))
    validator.check_schema(validator.schema)

    def is_valid(**keys):
        return validator.is_valid({"targets": {"t": {"source": "a.toy", "backend": "toy", **keys}}})

    assert is_valid(options={"case": "upper", "scale": "1e-4"}, tags="one", passes=["toy.repeat"])
    assert is_valid(backend="TFLite", quantization="INT8")
    assert not is_valid(options={"case": "lower"})
    assert not is_valid(options={"flex_ops": True})
    assert not is_valid(colour="red")
    assert is_valid(**{"x-note": 1}, variants={"loud": {"options": {"case": "upper"}}})
    assert is_valid(options={"script": {"python": "s.py:f", "env": ["SCALE"]}})
    assert not is_valid(variants={"loud": {"colour": "red"}})
    assert not is_valid(run="true")
    rule = {"rule": "command", "run": "true", "outputs": ["out"]}
    assert validator.is_valid({"workspace": {"defaults": {"backend": "toy"}}, "targets": {"t": rule}})
    assert not validator.is_valid({"targets": {"t": {**rule, "url": "http://x"}}})


def test_init_writes_what_builds_and_never_overwrites(toy):
    toy.write("p/no.toy", "one\n")
    toy.write("p/more/no.toy", "two\n")
    assert toy.command("init", cwd="p").returncode == 0
    written = (toy.root / "p/BUILD.yaml").read_text()
    assert list(yaml.safe_load(written)["targets"]) == ["no", "no_2"]
    assert toy.build(":all", cwd="p").exit_code == 0
    assert toy.command("init", "no.toy", cwd="p").returncode == 2
    assert (toy.root / "p/BUILD.yaml").read_text() == written


def test_init_writes_the_keys_that_plugins_suggest(toy):
    offers = (
        "[S('tags', ['off'], enabled=False), S('tags', ['a: b'], 'why'), S('check', False, enabled=False)]"
    )
    hook = f"@hookimpl\ndef modelbuild_suggest_keys(source):\n    return {offers}"
    toy.write("helpful.py", f"from modelbuild import Suggestion as S, hookimpl\n{hook}")
    toy.targets({}, plugins=["helpful.py"])
    toy.write("p/m.toy", "one\n")
    toy.command("init", cwd="p")
    written = (toy.root / "p/BUILD.yaml").read_text()
    assert yaml.safe_load(written)["targets"]["m"] == {"source": "m.toy", "backend": "toy", "tags": ["a: b"]}
    assert "  # why\n" in written and "    # check: false\n" in written


def test_a_new_plugin_does_not_take_a_built_in_package(workspace):
    assert workspace.command("init", "--plugin", "rules").returncode == 0
    assert [path.name for path in workspace.root.glob("rules/src/*")] == ["modelbuild_rules_plugin"]


def test_every_command_has_help_with_an_example(workspace):
    overview = workspace.command("--help").stdout
    names = [
        line.split()[0] for line in overview.partition("commands (")[2].split("\n\n")[0].splitlines()[1:]
    ]
    assert {"query", "cache", "run", "translate"} <= set(names)
    for name in names:
        assert f"build {name}" in workspace.command(name, "--help").stdout.partition("example:")[2]


@pytest.mark.parametrize("arguments", [["query"], ["schema"], ["//:a", "--json"]])
def test_a_closed_pipe_is_no_error(toy, arguments):
    with toy.start(*arguments) as running:
        running.stdout.close()
        stderr = running.stderr.read()
    assert running.returncode == 0 and "Error" not in stderr


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_live_rows(toy, no_color):
    ours, theirs = pty.openpty()
    variables = {"TERM": "xterm", "COLUMNS": "40", "NO_COLOR": no_color, **toy.environment}
    command = [sys.executable, "-m", "modelbuild", "//:a", "--cache-dir", toy.cache_dir]
    with subprocess.Popen(command, cwd=toy.root, env={**os.environ, **variables}, stderr=theirs):
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError), open(ours, "rb", buffering=0) as screen:
            while True:
                shown += screen.read(4096)
    assert b"\x1b[?25l" in shown and b"build-out/a.txt" in shown and b"took" not in shown
    assert (b"\x1b[32m" in shown) == (not no_color)
