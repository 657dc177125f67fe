"""A release's cache opens whole. Its results serve only the code that made them, as their keys say."""

import hashlib
import json
import shutil

import pytest

from compat.file_server import served
from modelbuild import Settings
from modelbuild.store.store import Store
from modelbuild.testing import Workspace
from modelbuild_remote.plugin import modelbuild_caches


@pytest.fixture
def caches(release, tmp_path):
    shutil.unpack_archive(release / "cache.zip", tmp_path)
    return tmp_path


def test_upkeep_finds_everything_and_drops_nothing(release, caches):
    recorded = json.loads((release / "commands.json").read_text())["cache stats"]["json"]
    workspace = Workspace(caches, cache_dir=caches / "local")
    verified, collected, counted = (workspace.build("cache", each).json for each in ("verify", "gc", "stats"))
    assert (verified["damaged"], verified["removed_results"], collected["removed_results"]) == (0, 0, 0)
    assert verified["files"] == counted["files"] == len(list(caches.glob("local/v1/blobs/*/*")))
    assert collected["freed_bytes"] == 0
    assert counted["results"] == recorded["results"] > 0


def test_each_remote_result_is_read_whole_and_equals_the_local_one(caches):
    keys = [path.name for path in caches.glob("remote/ac/*")]
    assert keys
    local, fetched, warnings = Store(caches / "local"), Store(caches / "fetched"), []
    with served(caches / "remote") as url:
        flags = {"remote_cache_url": url}
        (remote,) = modelbuild_caches(Settings(flags, {}, caches / "fetched", warnings.append))
        for key in keys:
            result = remote.get(key)
            assert result is not None, warnings
            assert result == local.get(key)
            for digest, _ in filter(all, result.files.values()):
                assert remote.fetch(digest, fetched.blobs), warnings
                assert hashlib.sha256(b"".join(local.blobs.read(digest))).hexdigest() == digest
    local.close()
    fetched.close()
    assert warnings == []
