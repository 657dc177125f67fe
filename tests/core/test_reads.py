"""What a user's Python reads, and the programs that a plugin calls, count without being declared."""

import os

import pytest

from core.toy_workspace import PLUGIN


def script(toy, body, **declared):
    toy.write(
        "s.py", "import glob, importlib, os, pathlib, sys\ndef f():\n    " + body.replace("\n", "\n    ")
    )
    toy.options(script={"python": "s.py:f", **declared})


def appended(toy):
    build = toy.build("//:a")
    assert build.exit_code == 0, build.stderr
    return toy.text().removeprefix("apple\n")


def program(toy, text):
    path = toy.write("../bin/stamp", f"#!/bin/sh\nprintf {text}\n")
    path.chmod(0o755)
    toy.environment["PATH"] = f"{path.parent.resolve()}:{os.environ['PATH']}"


def test_a_variable_reaches_the_function_that_asks_and_is_not_stored(toy):
    script(toy, "return str(len(os.environ.get('SCALE', '1')))")
    assert appended(toy) == "1"
    toy.environment["SCALE"] = "s3cret"
    assert "$SCALE changed" in toy.command("explain", "//:a").stdout
    assert appended(toy) == "6"
    toy.environment["UNRELATED"] = "x"
    assert toy.build("//:a", "-k").ran == []
    kept = [path for path in toy.cache_dir.rglob("*") if path.is_file()]
    assert not any(b"s3cret" in path.read_bytes() for path in kept)


@pytest.mark.parametrize(
    "body",
    [
        "return open(os.path.join({folder!r}, 'x')).read()",
        "return ''.join(open(name).read() for name in glob.glob({folder!r} + '/*'))",
        "return open({folder!r} + '/x').read() if os.path.exists({folder!r} + '/x') else ''",
        "return os.popen('cat ' + '{folder}/x').read() + '{folder}/x'[:0]",
        "global X\nX = os.path.join({folder!r}, 'x')\nreturn os.popen('cat ' + X).read()",
        "return os.popen('cat ' + os.fspath(pathlib.Path({folder!r}, 'x'))).read()",
    ],
    ids=["open", "listing", "existence", "named in the code", "a global", "a Path"],
)
def test_a_file_outside_counts(toy, tmp_path, body):
    folder = tmp_path / "data-packages"
    folder.mkdir()
    script(toy, body.format(folder=str(folder)))
    if "glob.glob" in body or "exists" in body:
        assert appended(toy) == ""
    else:
        (folder / "x").write_text("one")
        assert appended(toy) == "one"
    (folder / "x").write_text("two")
    assert appended(toy) == "two"


def test_a_log_that_the_function_writes_does_not_count(toy, tmp_path):
    script(toy, f"open({str(tmp_path / 'log')!r}, 'a').write('ran')\nreturn ''")
    appended(toy)
    (tmp_path / "log").write_text("edited")
    assert toy.build("//:a").ran == []


@pytest.mark.parametrize("statement", ["import lib", "lib = importlib.import_module('l' + 'ib')"])
def test_an_upgraded_library_counts(toy, tmp_path, statement):
    site = tmp_path / "site-packages"
    toy.environment["PYTHONPATH"] = str(site)
    script(toy, f"{statement}\nreturn lib.WORD")
    for version, word in (("1", "old"), ("2", "newer")):
        toy.write("../site-packages/lib.py", f"WORD = {word!r}")
        toy.write("../site-packages/lib_dist-0.dist-info/RECORD", "lib.py,,\n")
        toy.write("../site-packages/lib_dist-0.dist-info/METADATA", f"Version: {version}\n")
        assert appended(toy) == word


def test_a_module_from_a_folder_that_the_code_adds_counts(toy, tmp_path):
    script(toy, f"sys.path.append({str(tmp_path / 'far')!r})\nimport helper\nreturn helper.WORD")
    for word in ("old", "newer"):
        toy.write("../far/helper.py", f"WORD = {word!r}")
        assert appended(toy) == word


def test_a_program_that_a_plugin_calls_counts(toy):
    toy.write(
        "toy_plugin.py", PLUGIN.replace("self.prefix +", "subprocess.check_output(['stamp'], text=True) +")
    )
    for word in ("one", "two"):
        program(toy, word)
        build = toy.build("//:a")
        assert toy.text() == f"{word}apple\n"
    assert "the program stamp changed" in build.stderr


def test_env_and_tools_declare_what_cannot_be_seen(toy):
    script(toy, "return os.popen('printf $WORD; env stamp').read()", env=["WORD"], tools=["stamp"])
    for variable, printed in ("ab", "cb", "cd"):
        toy.environment["WORD"] = variable
        program(toy, printed)
        assert appended(toy) == variable + printed
