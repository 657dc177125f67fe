"""A cache that is damaged, full, read-only, shared or trimmed."""

import json
import os
import shutil
import subprocess

import pytest

from core.toy_workspace import CHAIN, PLUGIN, ToyWorkspace
from modelbuild.base.record import cache_dir


def flip(path):
    content = bytearray(path.read_bytes())
    for index in range(0, len(content), 97):
        content[index] ^= 0x10
    path.write_bytes(content)


def flip_inside(path):
    """Damage that leaves a database's structure sound."""
    content = path.read_bytes()
    path.write_bytes(content.replace(b"model.txt", b"model.txx").replace(b"apple", b"applf"))


DAMAGE = {
    "flipped": flip,
    "flipped inside": flip_inside,
    "truncated": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "emptied": lambda path: path.write_bytes(b""),
    "deleted": lambda path: path.unlink(),
}


@pytest.mark.parametrize("files", ["blobs/*/*", "index.sqlite", "records/*"])
def test_damage_to_any_cache_file_is_only_a_miss(toy, files):
    toy.options(prefix="x")
    toy.build("//:a")
    expected = toy.published()
    for name, damage in DAMAGE.items():
        for path in list((toy.cache_dir / "v1").glob(files)):
            damage(path)
        shutil.rmtree(toy.root / "build-out")
        build = toy.build("//:a")
        assert (build.exit_code, toy.published()) == (0, expected), f"{name}: {build.stderr}"
    shutil.rmtree(toy.root / "build-out")
    assert toy.build("//:a").ran == [], "the rerun replaced what was damaged"


def test_a_damaged_input_is_made_again_before_a_stage_sees_it(toy):
    toy.build("//:a")
    for blob in toy.blobs():
        flip(blob)
    toy.options(case="upper")
    assert (toy.build("//:a").ran, toy.text()) == (CHAIN, "APPLE\n")


def test_stats_verify_and_gc(toy):
    def cache(*arguments):
        return json.loads(toy.command("cache", *arguments, "--json").stdout)

    toy.options(prefix="x")
    toy.build("//:a")
    stored = ["apple\n", "xapple\n", PLUGIN]
    assert cache("stats").items() >= {"results": 3, "files": 3, "bytes": sum(map(len, stored))}.items()
    assert cache("gc")["freed_bytes"] == len(PLUGIN), "no result holds this copy of an input"
    assert cache("verify")["damaged"] == 0
    flip(toy.blobs()[0])
    assert (cache("verify")["damaged"], cache("verify")["damaged"]) == (1, 0)
    cache("gc", "--max-size", "0")
    assert cache("stats").items() >= {"results": 0, "bytes": 0}.items()


def test_the_cache_keeps_to_its_limit_and_keeps_the_newest(toy):
    toy.environment["MODELBUILD_CACHE_SIZE"] = "25KB"
    for letter in "abcd":
        toy.write("a.toy", letter * 10_000)
        toy.build("//:a")
        assert sum(blob.stat().st_size for blob in toy.blobs()) <= 25_000
    shutil.rmtree(toy.root / "build-out")
    assert toy.build("//:a").ran == []


@pytest.mark.parametrize("trim", ["gc", "delete"])
def test_trimming_does_not_harm_a_running_build(toy, gate, trim):
    toy.targets({"a": {"source": "a.toy", "options": {"gate": gate}}, "b": {"source": "b.toy"}})
    toy.build("//:b")
    shutil.rmtree(toy.root / "build-out")
    with toy.start("//...") as running:
        gate.reached()
        if trim == "gc":
            assert toy.command("cache", "gc", "--max-size", "0").returncode == 0
            assert {b"apple\n", b"berry\n"} <= {blob.read_bytes() for blob in toy.blobs()}
        else:
            shutil.rmtree(toy.cache_dir / "v1/blobs")
        gate.open()
        running.communicate()
    assert (running.returncode, toy.text("a"), toy.text("b")) == (0, "apple\n", "berry\n")


def test_builds_at_once_in_one_workspace_and_in_several(toy, tmp_path):
    checkouts = [toy, *(ToyWorkspace(tmp_path / name, cache_dir=toy.cache_dir) for name in "xy")]
    for checkout in checkouts:
        checkout.targets({n: {"source": "a.toy", "options": {"prefix": n, "layout": "folder"}} for n in "ab"})
    builds = [checkout.start("//...") for checkout in (toy, toy, *checkouts)]
    errors = [build.communicate()[1] for build in builds]
    assert [build.returncode for build in builds] == [0] * 5, errors
    assert all(checkout.published() == toy.published() for checkout in checkouts)
    assert (toy.text("b"), toy.scratch()) == ("bapple\n", [])


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.parametrize("what", ["source", "stage", "everything", "artifact"])
def test_a_full_disk_is_an_error_and_leaves_nothing_broken(toy, small_disk, what):
    if what == "artifact":
        (toy.root / "build-out").symlink_to(small_disk)
    else:
        toy.cache_dir = small_disk / "cache"
    times = 1 if what == "source" else 2000
    toy.write("a.toy", "x" * (2_000_000 // times))
    toy.targets({"a": {"source": "a.toy", "passes": [{"toy.repeat": {"times": times}}]}})
    if what == "everything":
        subprocess.run(["dd", "if=/dev/zero", f"of={small_disk}/filler"], capture_output=True)
    build = toy.build("//:a")
    assert (build.exit_code, build.json["error"]["code"], toy.published()) == (1, "disk_full", {})
    subprocess.run(["mount", "-o", "remount,size=64m", small_disk], check=True)
    assert (toy.build("//:a").exit_code, toy.text(), toy.scratch()) == (0, "x" * 2_000_000, [])


def test_a_read_only_cache_is_still_read(toy, small_disk):
    toy.cache_dir = small_disk
    toy.build("//:a")
    subprocess.run(["mount", "-o", "remount,ro", small_disk], check=True)
    toy.options(case="upper")
    build = toy.build("//:a")
    assert (build.ran, toy.text()) == (CHAIN[1:], "APPLE\n")
    assert build.stderr.count("cannot write to the cache") == 1
    assert toy.command("cache", "gc").returncode == 1


def test_a_file_in_place_of_a_folder_is_cleared(toy):
    (toy.cache_dir / "v1").mkdir(parents=True)
    for name in ("blobs", "records", "scratch"):
        (toy.cache_dir / "v1" / name).touch()
    assert toy.build("//:a").exit_code == 0


def test_blobs_follow_the_commands_umask_and_not_the_servers(toy):
    toy.build("//:a")
    toy.options(prefix="x")
    before, umask = set(toy.blobs()), os.umask(0o077)
    try:
        toy.build("//:a")
    finally:
        os.umask(umask)
    assert {blob.stat().st_mode & 0o777 for blob in set(toy.blobs()) - before} == {0o600}


def test_a_relative_cache_home_is_ignored(monkeypatch):
    monkeypatch.delenv("MODELBUILD_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", "cache")
    monkeypatch.setenv("HOME", "/home/someone")
    assert cache_dir([]).startswith("/home/someone/")


def test_a_cache_that_cannot_exist_costs_a_warning(toy):
    build = toy.build("//:a", "--cache-dir", "a.toy/cache")
    assert (build.exit_code, toy.text()) == (0, "apple\n")
    assert "cannot write to the cache" in build.stderr
