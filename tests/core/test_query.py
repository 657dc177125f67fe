"""Patterns and tags, seen through `build query`."""

import json
import os
import re
import subprocess
import sys

import pytest

from core.toy_workspace import ToyWorkspace


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    toy = ToyWorkspace(tmp_path_factory.mktemp("tree"))
    toy.targets(
        {
            "m": {"source": "../b.toy", "tags": ["mobile"]},
            "small": {"source": "//:a", "tags": ["mobile", "slow"]},
            "rare": {"source": ":m", "tags": ["manual"]},
        },
        "m",
    )
    toy.targets({"deep": {"source": "//m:small"}}, "m/x")
    toy.write("nested/BUILD.yaml", "workspace: {}\ntargets: {other: {}}\n")
    toy.write(".hidden/BUILD.yaml", "nonsense")
    return toy


@pytest.mark.parametrize(
    ("arguments", "labels"),
    [
        ("//...", "//:a //m:m //m:small //m/x:deep"),
        ("//m", "//m:m"),
        ("//m:all", "//m:m //m:small"),
        ("//m:rare //m:rare", "//m:rare"),
        (":small", "//m:small"),
        ("//m/... --manual", "//m:m //m:small //m:rare //m/x:deep"),
        ("-- //... -//m/... //m/x:deep", "//:a //m/x:deep"),
        ("//... --tags mobile,-slow", "//m:m"),
        ("--tags -mobile //...", "//:a //m/x:deep"),
        ("//m/x:deep --deps", "//:a //m:small //m/x:deep"),
        ("--rdeps ../a.toy", "//:a //m:small //m/x:deep"),
        ("x:deep x:all", "//m/x:deep"),
        ("-- ... -x/...", "//m:m //m:small"),
        ("--rdeps ../b.toy //...", "//m:m"),
        ("--rdeps gone.txt ../b.toy --rdeps x/BUILD.yaml", "//m:m //m/x:deep"),
        ("--rdeps ../BUILD.yaml", "//:a //m:m //m:small //m/x:deep"),
        ("--rdeps :small", "//m:small //m/x:deep"),
    ],
)
def test_patterns(tree, arguments, labels):
    assert tree.command("query", *arguments.split(), cwd="m").stdout.split() == labels.split()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("//m:smal", "did you mean `small`?"),
        ("//mm:small", "did you mean `//m`?"),
        ("//../x:y", "not a valid pattern"),
        ("m/small", "like //m/small"),
        ("qeury", "did you mean `query`?"),
        ("//... -//m/...", "put `--` before"),
        ("//... --keep-goin", "did you mean `--keep-going`?"),
        ("//... -j 0", "the least is 1"),
        ("build //...", "needs no command"),
        ("//... --dump-ir a.toy/ir", "a.toy is a file"),
        ("//... --profile m", "m is a folder"),
        ("//... --executor dusk", "unknown executor"),
    ],
)
def test_wrong_usage_exits_2_with_json_too(tree, arguments, words):
    build = tree.build(*arguments.split())
    assert (build.exit_code, build.json["ok"]) == (2, False)
    assert words in build.stderr


def test_json_has_tags_and_dependencies(tree):
    (target,) = json.loads(tree.command("query", "//m:small", "--json").stdout)["targets"]
    assert (target["tags"], target["deps"], target["backend"]) == (["mobile", "slow"], ["//:a"], "toy")


def test_deleted_files_from_stdin_reach_their_targets(toy):
    toy.write("parts.toy/kept", "")
    sources = {"a": "a.toy", "gone": "gone.toy", "after": ":gone", "parts": "parts.toy", "accent": "é.toy"}
    toy.targets({name: {"source": source} for name, source in sources.items()})
    as_git_writes = r'"\303\251.toy"'
    lines = f"gone.toy\r\nparts.toy/deleted\r\nREADME\r\n{as_git_writes}\n"
    done = toy.command("query", "--rdeps", "-", stdin=lines)
    assert (done.returncode, done.stdout.split()) == (0, ["//:gone", "//:after", "//:parts", "//:accent"])


def test_a_long_listing_is_plain_text(workspace):
    workspace.targets({"t": {"tags": ["\x1b[2Jtwo\tcells"]}})
    assert workspace.command("query", "--long").stdout == "//:t\t\t\\x1b[2Jtwo cells\n"


def test_bash_completes_commands_flags_and_labels(tree):
    lines = ["build que", "build query --rde", "build //m", "build -k //m:sm", "build //m/", "build cache v"]
    asks = "".join(
        f"COMP_LINE='{line}' COMP_POINT=99; _modelbuild; echo ${{COMPREPLY[*]}}\n" for line in lines
    )
    script = (
        f'build() {{ "$0" -m modelbuild "$@"; }}; eval "$(build completion bash)"; COMP_WORDS=(build)\n{asks}'
    )
    variables = {**os.environ, "MODELBUILD_CACHE_DIR": str(tree.cache_dir)}
    done = subprocess.run(
        ["bash", "-c", script, sys.executable], cwd=tree.root, env=variables, capture_output=True, text=True
    )
    assert done.stdout.splitlines() == [
        "query",
        "--rdeps",
        "//m/ //m:",
        "small",
        "//m/... //m/x:",
        "verify",
    ], done.stderr


def test_the_root_is_the_git_root_when_no_file_claims_it(workspace):
    workspace.write("BUILD.yaml", "targets: {top: {}}")
    workspace.write(".git/HEAD", "")
    workspace.write("p/BUILD.yaml", "targets: {t: {}}")
    assert workspace.command("query", cwd="p").stdout.split() == ["//:top", "//p:t"]


def test_graphs_keep_names_as_text(toy):
    toy.write('x"] --> <b>.toy', "")
    toy.targets({"a": {"source": 'x"] --> <b>.toy'}})
    text, dot, mermaid = (
        toy.command("query", "--graph", style).stdout for style in ("text", "dot", "mermaid")
    )
    assert re.findall(r"toy\.\w+", text) == ["toy.export", "toy.convert", "toy.import"]
    assert r'label="x\"] --> <b>.toy"' in dot and dot.count(" -> ") == 4
    assert mermaid.count("-->") == 4 and "<b>" not in mermaid
