"""A build deletes or overwrites only what it can prove that it wrote, and leaves nothing stale."""

import json
import os

import pytest


def test_a_folder_with_the_users_files_is_not_taken_for_a_cache(toy):
    files = [
        toy.write(f"store/v1/{name}", "mine") for name in ("scratch/notes", "records/notes", "index.sqlite")
    ]
    for command in (["query"], ["cache", "gc"]):
        done = toy.command(*command, "--cache-dir", "store")
        assert (done.returncode, "is not a modelbuild cache" in done.stderr) == (2, True)
    assert [file.read_text() for file in files] == ["mine"] * 3


def test_the_users_files_inside_a_cache_survive_its_upkeep(toy):
    toy.command("query")
    files = [toy.cache_dir / "v1" / name for name in ("scratch/own/notes", "records/notes", "blobs/ab/notes")]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("mine")
        os.utime(file, (1, 1))
    for action in (["gc", "--max-size", "0"], ["verify"]):
        assert toy.command("cache", *action).returncode == 0
    assert [file.read_text() for file in files] == ["mine"] * 3


def test_an_output_that_is_an_input_is_refused_and_kept(toy):
    toy.build("//:a")
    toy.targets({"a": {"source": {"path": "build-out/a.txt", "format": "toy"}, "options": {"prefix": "x"}}})
    for _ in range(2):
        build = toy.build("//:a")
        assert (build.exit_code, toy.text()) == (2, "apple\n")
        assert "build-out/a.txt is also an input" in build.stderr


def test_in_a_linked_folder_only_our_files_are_touched(toy):
    mine = [toy.write(f"shared/{name}", "mine") for name in ("a.txt", "a.report.json.bak", ".logs/own.log")]
    (toy.root / "build-out").symlink_to("shared")
    toy.targets({"a": {"source": "a.toy"}, "b": {"source": "b.toy"}})
    build = toy.build("-k", "//...")
    assert (build.exit_code, toy.text("b")) == (1, "berry\n")
    assert "build-out/a.txt is in the way" in build.stderr
    assert toy.build("clean").json["removed"]
    assert sorted(path for path in (toy.root / "shared").rglob("*") if path.is_file()) == sorted(mine)
    assert [file.read_text() for file in mine] == ["mine"] * 3 and (toy.root / "build-out").is_symlink()


def test_a_repository_inside_an_artifact_is_kept(toy):
    toy.options(layout="folder")
    toy.build("//:a")
    toy.write("build-out/a.bundle/.git/HEAD", "mine")
    assert toy.build("//:a").exit_code == 0
    assert [path.read_text() for path in toy.root.glob("build-out/**/.git/HEAD")] == ["mine"]


def test_an_edited_artifact_is_moved_aside(toy):
    toy.build("//:a")
    toy.write("build-out/a.txt", "my edit")
    (warning,) = toy.build("//:a").json["warnings"]
    aside = toy.root / warning.split()[-1]
    assert (toy.text(), aside.read_text(), toy.build("//:a").json["warnings"]) == ("apple\n", "my edit", [])
    assert toy.build("clean").json["kept"] == [warning.split()[-1]]


@pytest.mark.parametrize("flag", ["--profile", "--junit", "--markdown"])
def test_a_flag_overwrites_only_what_it_wrote(toy, flag):
    assert (toy.build("//:a", flag, "a.toy").exit_code, (toy.root / "a.toy").read_text()) == (2, "apple\n")
    assert [toy.build("//:a", flag, "out/file").exit_code for _ in range(2)] == [0, 0]


@pytest.mark.parametrize(("make", "words"), [("touch", "is a file"), ("symlink_to", "does not exist")])
def test_a_build_out_that_is_no_folder_is_explained_before_anything_runs(toy, make, words):
    getattr(toy.root / "build-out", make)(*["nowhere"] * (make == "symlink_to"))
    build = toy.build("//:a")
    assert (build.exit_code, build.ran, words in build.stderr) == (1, [], True)


def test_the_outputs_of_renamed_removed_and_skipped_targets_leave(toy):
    toy.targets({"a": {"source": "a.toy"}, "b": {"source": "b.toy"}, "old": {"source": "a.toy"}})
    removed = toy.targets({"t": {"source": "../a.toy"}}, "p")
    toy.build("//...")
    # The first release kept no list of what it wrote.
    (toy.root / "build-out/.logs/.written.json").unlink()
    toy.targets({"a": {"source": "a.toy"}, "b": {"source": "b.toy"}, "new": {"source": "a.toy"}})
    removed.unlink()
    toy.build("//:new")
    assert {name.partition(".")[0] for name in toy.published()} == {"a", "b", "new"}
    assert not (toy.root / "build-out/p").exists()
    toy.write("a.toy", "unreadable\n")
    toy.write("b.toy", "newer\n")
    assert toy.build("-j1", "//...").target("//:b")["status"] == "skipped"
    assert toy.published() == {}


def test_the_output_of_a_removed_target_stays_while_any_target_reads_it(toy):
    toy.targets({name: {"source": "a.toy"} for name in ("a", "read", "unread")})
    toy.build("//...")
    toy.targets({"a": {"source": "a.toy"}})
    toy.targets({"reader": {"source": {"path": "../build-out/read.txt", "format": "toy"}}}, "p")
    toy.build("//:a")
    assert sorted(toy.published()) == ["a.report.json", "a.txt", "read.txt"]


def test_a_broken_packages_old_output_is_not_taken_for_a_source(toy):
    toy.targets({"reader": {"source": {"path": "build-out/p/t.txt", "format": "toy"}}})
    package = toy.targets({"t": {"source": "../a.toy"}}, "p")
    toy.build("//...")
    sound = package.read_text()
    package.write_text("targets: [")
    assert (toy.build("-k", "//...").target("//:reader")["status"], toy.published()) == ("failed", {})
    package.write_text(sound)
    assert toy.build("//...").exit_code == 0


def test_a_report_cannot_point_a_build_at_other_files(toy):
    listed = [{"path": "../../b.toy", "sha256": ""}]
    toy.write("build-out/gone.report.json", json.dumps({"label": "//:gone", "artifacts": listed}))
    (toy.root / "build-out/gone").mkdir()
    assert (toy.build("//:a").exit_code, (toy.root / "b.toy").read_text()) == (0, "berry\n")
