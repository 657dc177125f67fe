"""What runs again after each kind of change."""

import os
import py_compile
import shutil

from core.toy_workspace import CHAIN, PLUGIN, ToyWorkspace, rewrite_unnoticeably


def test_nothing_runs_after_changes_that_do_not_matter(toy):
    assert toy.build("//:a").ran == CHAIN
    artifact = toy.root / "build-out/a.txt"
    for change in (
        lambda: None,
        (toy.root / "a.toy").touch,
        lambda: toy.targets({"a": {"source": "a.toy", "tags": ["new"]}}),
        artifact.unlink,
        lambda: rewrite_unnoticeably(artifact, "apple", "mango"),
        lambda: shutil.rmtree(toy.root / "build-out"),
    ):
        change()
        build = toy.build("//:a")
        assert (build.ran, build.target("//:a")["status"], toy.text()) == ([], "cached", "apple\n")


def test_a_repeated_build_imports_almost_nothing_and_says_the_same(toy):
    toy.build("//:a")
    full_path = toy.build("//:a", "-k").json
    toy.environment["PYTHONPROFILEIMPORTTIME"] = "1"
    short_path = toy.build("//:a")
    imported = {line.rpartition("|")[2].strip() for line in short_path.stderr.splitlines()}
    assert "modelbuild.base.record" in imported
    assert not imported & {"pluggy", "yaml", "rich", "sqlite3", "argparse", "dataclasses"}
    assert short_path.json == full_path


def test_another_label_in_another_checkout_shares_the_work(toy, tmp_path):
    toy.build("//:a")
    other = ToyWorkspace(tmp_path / "other", cache_dir=toy.cache_dir)
    other.write("deep/renamed.toy", "apple\n")
    other.targets({"z": {"source": "renamed.toy"}}, "deep")
    assert other.build("//deep:z").ran == []
    assert other.text("deep/z") == "apple\n"


def test_an_unchanged_output_stops_the_rebuild(toy):
    toy.build("//:a")
    toy.write("a.toy", "# a comment\napple\n")
    assert toy.build("//:a").ran == ["toy.import"]


def test_an_edit_that_keeps_size_and_mtime_is_seen(toy):
    toy.build("//:a")
    rewrite_unnoticeably(toy.root / "a.toy", "apple", "mango")
    build = toy.build("//:a")
    assert (build.ran, toy.text()) == (CHAIN, "mango\n")
    assert "rebuilding //:a: a.toy changed" in build.stderr


def test_an_older_mtime_is_seen(toy):
    toy.build("//:a")
    os.utime(toy.write("a.toy", "mango\n"), (1, 1))
    toy.build("//:a")
    assert toy.text() == "mango\n"


def test_an_option_reruns_its_stage_and_is_named(toy):
    toy.build("//:a")
    toy.options(case="upper")
    build = toy.build("//:a")
    assert (build.ran, toy.text()) == (CHAIN[1:], "APPLE\n")
    assert "option case changed from keep to upper" in build.stderr


def test_a_file_option_is_keyed_by_content_not_name(toy):
    toy.options(footer="b.toy")
    toy.build("//:a")
    (toy.root / "b.toy").rename(toy.root / "c.toy")
    toy.options(footer="c.toy")
    assert toy.build("//:a").ran == []
    toy.write("c.toy", "cherry\n")
    assert (toy.build("//:a").ran, toy.text()) == (CHAIN[1:], "apple\ncherry\n")


def test_a_tool_version_reruns_the_stages_that_use_it(toy):
    toy.install("toy-tool", "1.0")
    toy.build("//:a")
    toy.install("toy-tool", "1.1")
    build = toy.build("//:a")
    assert build.ran == ["toy.convert"]
    assert "toy-tool changed from 1.0 to 1.1" in build.stderr


def test_only_declared_variables_count(toy):
    toy.build("//:a")
    toy.environment["UNRELATED"] = "1"
    assert toy.build("//:a").ran == []
    toy.environment["TOY_SUFFIX"] = "!"
    assert (toy.build("//:a").ran, toy.text()) == (CHAIN[1:], "apple\n!")


def test_editing_a_file_that_a_plugin_imports_rebuilds(toy):
    toy.write("words/joiner.py", "GLUE = 'one'\n")
    toy.write("toy_plugin.py", "from words.joiner import GLUE\n" + PLUGIN.replace("self.prefix +", "GLUE +"))
    toy.build("//:a")
    rewrite_unnoticeably(toy.root / "words/joiner.py", "one", "two")
    toy.build("//:a")
    assert toy.text() == "twoapple\n"


def test_editing_an_installed_plugin_rebuilds_despite_its_bytecode_and_warm_workers(toy):
    code = PLUGIN.replace("self.prefix +", "'one' +")
    module = toy.install("toys", "1", {"toys.py": code}, plugin="toys") / "toys.py"
    py_compile.compile(module)
    toy.write("BUILD.yaml", "targets: {a: {source: a.toy, backend: toy}}")
    toy.build("//:a")
    rewrite_unnoticeably(module, "'one'", "'two'")
    assert "the code of toys changed" in toy.build("//:a").stderr
    assert toy.text() == "twoapple\n"


def test_a_folder_is_keyed_by_its_file_names_too(toy):
    toy.write("parts.toy/1", "first\n")
    toy.write("parts.toy/2", "second\n")
    toy.targets({"a": {"source": "parts.toy"}})
    toy.build("//:a")
    (toy.root / "parts.toy/1").rename(toy.root / "parts.toy/3")
    toy.build("//:a")
    assert toy.text() == "second\nfirst\n"


def test_a_retargeted_link_is_seen(toy):
    link = toy.root / "link.toy"
    link.symlink_to("a.toy")
    toy.targets({"a": {"source": "link.toy"}})
    toy.build("//:a")
    link.unlink()
    link.symlink_to("b.toy")
    toy.build("//:a")
    assert toy.text() == "berry\n"


def test_an_edit_while_the_stage_runs_cannot_poison_the_cache(toy, gate):
    toy.options(gate=gate, footer="b.toy")
    with toy.start("--json", "//:a") as running:
        gate.reached()
        rewrite_unnoticeably(toy.root / "b.toy", "berry", "mango")
        gate.open()
        running.communicate()
    assert toy.text() == "apple\nberry\n"
    assert (toy.build("//:a").ran, toy.text()) == (CHAIN[1:], "apple\nmango\n")
    rewrite_unnoticeably(toy.root / "b.toy", "mango", "berry")
    assert (toy.build("//:a").ran, toy.text()) == ([], "apple\nberry\n")


def test_a_source_edited_after_it_was_keyed_is_keyed_again(toy, gate):
    toy.write("c.toy", "cherry\n")
    targets = {
        "a": {"source": "a.toy", "options": {"gate": gate}},
        "c": {"source": ":a", "options": {"footer": "c.toy"}},
    }
    toy.targets(targets)
    with toy.start("//:c") as running:
        gate.reached()
        toy.write("c.toy", "citrus\n")
        gate.open()
        running.communicate()
    assert (running.returncode, toy.text("c")) == (0, "apple\ncitrus\n")


def test_one_change_among_many_leaves_the_others_cached_and_listed(toy):
    toy.targets({"a": {"source": "a.toy"}, "b": {"source": "b.toy"}, "c": {"source": ":b"}})
    toy.build("//...")
    toy.write("b.toy", "blackberry\n")
    statuses = {target["label"]: target["status"] for target in toy.build("//...").json["targets"]}
    assert statuses == {"//:a": "cached", "//:b": "built", "//:c": "built"}
    assert toy.text("c") == "blackberry\n"
    toy.targets({"d": {"source": "../../a.toy"}}, "new/package")
    assert toy.build("//...").target("//new/package:d")["status"] == "cached"


def test_equal_work_runs_once(toy):
    toy.write("copy.toy", "apple\n")
    upper = {"source": "a.toy", "options": {"case": "upper"}}
    toy.targets({"a": {"source": "a.toy"}, "copy": {"source": "copy.toy"}, "upper": upper})
    stages = toy.build("//...").json["stages"]
    assert [stage["targets"] for stage in stages if stage["name"] == "toy.import"] == [
        ["//:a", "//:copy", "//:upper"]
    ]
    assert len(stages) == 5


def test_an_artifact_that_is_no_longer_made_is_removed(toy):
    toy.options(layout="folder")
    toy.build("//:a")
    assert (toy.root / "build-out/a.bundle/empty").is_dir()
    toy.write("build-out/a.bundle/stray", "")
    toy.build("//:a")
    assert set(toy.published()) == {"a.bundle/text", "a.txt", "a.report.json"}
    toy.options()
    toy.build("//:a")
    assert set(toy.published()) == {"a.txt", "a.report.json"}
