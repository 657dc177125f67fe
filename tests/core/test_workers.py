"""Warm workers: when they stay, and when they go."""

import os
import resource
import socket
import stat
import subprocess
import sys

import pytest

from core.toy_workspace import PLUGIN, is_gone, until
from modelbuild.workers import server


@pytest.fixture
def sockets(toy, gate, tmp_path):
    # Deeper than a socket's address may be.
    folder = tmp_path / ("deep" * 30)
    toy.environment["MODELBUILD_WORKERS_DIR"] = str(folder)
    toy.options(gate=gate)
    gate.open()
    yield folder / f"modelbuild-{os.getuid()}"
    toy.command("shutdown")


def servers(gate):
    return {pids[1] for pids in gate.waiting()}


def test_a_server_outlives_the_command_until_shutdown(toy, gate, sockets):
    toy.build("//:a")
    toy.write("a.toy", "again\n")
    toy.build("//:a")
    (pid,) = servers(gate)
    assert len(gate.waiting()) == 2, "each stage has a fresh process"
    assert stat.S_IMODE(sockets.stat().st_mode) == 0o700
    assert not is_gone(pid)
    assert toy.command("shutdown").returncode == 0
    until(lambda: is_gone(pid))
    (toy.root / "build-out/a.txt").unlink()
    assert toy.build("//:a").exit_code == 0
    assert not sockets.exists(), "with nothing to run, no server starts"


def test_the_named_folder_keeps_its_mode_and_its_files(toy, sockets):
    sockets.parent.mkdir(mode=0o755)
    (sockets.parent / "other.sock").touch()
    toy.build("//:a")
    toy.command("shutdown")
    assert (os.listdir(sockets.parent), stat.S_IMODE(sockets.parent.stat().st_mode)) == (
        ["other.sock"],
        0o755,
    )


def test_an_idle_server_exits(toy, gate, sockets):
    toy.environment["MODELBUILD_WORKERS_IDLE"] = "0.5"
    toy.build("//:a")
    until(lambda: all(map(is_gone, servers(gate))))
    until(lambda: not list(sockets.glob("*.sock")))


@pytest.mark.parametrize("short", [False, True])
def test_a_resting_server_gives_way_when_memory_is_short(monkeypatch, tmp_path, short):
    monkeypatch.setattr(server, "memory_is_short", lambda: short)
    with socket.socket(socket.AF_UNIX) as listener:
        resting = server.Server(listener, str(tmp_path / "socket"), idle_seconds=1800, owner=None)
        assert [resting._should_retire(seconds) for seconds in (1, 60, 2000)] == [False, short, True]


def test_one_commands_ulimit_does_not_bind_the_next(toy, sockets):
    toy.targets({"a": {"source": "a.toy", "passes": [{"toy.repeat": {"times": 500_000}}]}})
    limited = subprocess.run(
        [sys.executable, "-m", "modelbuild", "--json", "//:a"],
        cwd=toy.root,
        env={**os.environ, **toy.environment, "MODELBUILD_CACHE_DIR": str(toy.cache_dir)},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20)),
        capture_output=True,
        text=True,
    )
    assert (limited.returncode, "File too large" in limited.stderr) == (1, True)
    assert "did not expect" not in limited.stderr
    assert (toy.build("//:a").exit_code, len(toy.text())) == (0, 3_000_000)


def test_the_least_recently_used_servers_make_room(toy, gate, sockets):
    toy.environment["MODELBUILD_WORKERS_MAX"] = "3"
    for suffix in "123":  # Each value needs a server of its own, beside the plain one and the builder.
        toy.environment["TOY_SUFFIX"] = suffix
        toy.build("//:a")
    assert (len(servers(gate)), len(list(sockets.glob("*.sock")))) == (3, 3)
    until(lambda: sum(map(is_gone, servers(gate))) == 2)


def test_a_flag_turns_them_off(toy, gate, sockets):
    assert toy.build("//:a", "--no-warm-workers").exit_code == 0
    until(lambda: all(map(is_gone, servers(gate))))
    assert not sockets.exists()


@pytest.mark.parametrize("change", ["package", "plugin", "path", "variable"])
def test_a_server_retires_when_its_world_changes(toy, gate, sockets, change):
    toy.install("extra", "1", {"extra.py": ""}, plugin="extra")
    toy.build("//:a")
    (old,) = servers(gate)
    if change == "package":
        toy.install("newcomer", "1")
    elif change == "plugin":
        toy.install("extra", "1", {"extra.py": "# edited"}, plugin="extra")
    elif change == "path":  # As an editable install does.
        toy.environment["PYTHONPATH"] += os.pathsep + str(gate.folder)
    else:
        toy.environment["OMP_NUM_THREADS"] = "7"
    toy.write("a.toy", "again\n")
    toy.build("//:a")
    assert len(servers(gate)) == 2
    until(lambda: is_gone(old))


def test_a_stage_gets_its_preload_a_fixed_hash_seed_and_no_stray_variable(toy, sockets):
    stray = "os.getenv('SECRET') or os.getenv('PYTHONPATH')"
    probe = f"str([sys.flags.hash_randomization, 'wave' in sys.modules, {stray}]) +"
    plugin = PLUGIN.replace("self.prefix +", probe).replace("dumps_ir = True", "preload = ('csv', 'wave')")
    toy.write("toy_plugin.py", plugin)
    toy.environment.update(SECRET="x", PYTHONPATH="")
    toy.build("//:a")
    assert toy.text() == "[0, True, None]apple\n"


def test_a_preload_that_kills_its_server_is_an_error_not_a_hang(toy, sockets):
    toy.install("bomb", "1", {"bomb.py": "import os; os.abort()"})
    toy.write("toy_plugin.py", PLUGIN.replace("dumps_ir = True", "preload = ('bomb',)"))
    error = toy.build("//:a").target("//:a")["error"]
    assert error["code"] == "workers_failed" and "import bomb" in error["hint"]
