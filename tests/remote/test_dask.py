"""Building on a scheduler with two workers."""

import hashlib
import json
import random
import signal

import pytest

from core.toy_workspace import CHAIN, is_gone, until
from remote.builds import published, warnings
from remote.cluster import Cluster
from remote.daemons import LOOPBACK, free_port, make_certificate


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    """With two workers, whatever an earlier test did to them."""
    shared_cluster.add_workers(2 - len(shared_cluster.workers))
    return shared_cluster


def test_a_real_model_is_the_same_from_here_the_cluster_and_the_remote_cache(cluster, nginx, digits_checkout):
    here, there, later = digits_checkout(), digits_checkout(), digits_checkout()
    local, remote = here.build("//..."), cluster.build(there, "//...", "--remote-cache", nginx.url)
    assert (remote.exit_code, sorted(remote.ran)) == (0, sorted(local.ran)), remote.stderr
    fetched = later.build("//...", "--remote-cache", nginx.url)
    assert {stage["status"] for stage in fetched.json["stages"]} == {"remote"}
    assert fetched.target("//digits:foo")["check"]["status"] == "passed"
    assert published(here) == published(there) == published(later)
    assert sum(blob.stat().st_size for blob in later.cache_dir.glob("v1/blobs/*/*")) < (
        sum(blob.stat().st_size for blob in nginx.stored("cas")) / 2
    )


def test_a_command_runs_there_and_python_gets_only_the_variables_that_it_asks_for(cluster, checkout):
    toy = checkout()
    toy.write("s.py", "import os\ndef f():\n    return os.environ['WORD'] + str('OTHER' in list(os.environ))")
    made = {"rule": "command", "run": "echo $GIVEN > out.toy", "outputs": ["out.toy"], "env": ["GIVEN"]}
    toy.targets({"made": made, "a": {"source": ":made", "options": {"script": "s.py:f"}}})
    toy.environment.update(GIVEN="given", WORD="word", OTHER="other")
    build = cluster.build(toy, "//:a")
    assert (build.ran, warnings(build), toy.text()) == (["rules.command", *CHAIN], [], "given\nwordFalse")
    assert toy.build("//:a").ran == []


def test_both_workers_get_all_that_their_stages_read(cluster, checkout, gate):
    here, there = checkout(), checkout()
    for toy in (here, there):
        toy.write("a.toy", random.Random(0).randbytes(4_000_000).hex())
        toy.write("footer.txt", "teh end")
        toy.write("b.toy", "teh berry")
        toy.environment["TOY_SUFFIX"] = "!"
        options = {"gate": gate, "footer": "footer.txt", "layout": "folder"}
        toy.targets({name: {"source": f"{name}.toy", "options": options} for name in "ab"})
    with cluster.start_build(there, "//...", "--dump-ir", "ir") as build:
        gate.reached(2)
        assert {cluster.worker_of(stage) for stage, _ in gate.waiting()} == set(cluster.workers)
        # Nothing that a stage is told names a place on the client's disk.
        jobs = [told.read_bytes() for told in gate.folder.glob("told*")]
        assert len(jobs) == 2
        assert not any(bytes(there.root.parent) in job for job in jobs)
        gate.open()
        assert "corrected teh" in build.communicate()[1]
    assert here.build("//...").exit_code == 0
    assert published(there) == published(here)
    assert (there.root / "ir/b/toy.convert/before.ir").read_text() == "the berry"


def test_a_failing_stage_fails_only_its_target(cluster, checkout, gate):
    toy = checkout()
    options = {"crash": {"fault": "segfault"}, "wrong": {"fault": "check"}, "hang": {"gate": gate}, "a": {}}
    toy.targets({name: {"source": "a.toy", "options": given} for name, given in options.items()})
    build = cluster.build(toy, "//...", "--keep-going", "--stage-timeout", "3")
    errors = {name: build.target(f":{name}")["error"] for name in options}
    codes = {name: error and error["code"] for name, error in errors.items()}
    assert codes == {"crash": "crashed", "wrong": "check_failed", "hang": "timeout", "a": None}
    assert "SIGSEGV" in errors["crash"]["message"]
    assert "chatter" in (toy.root / errors["crash"]["log"]).read_text()
    assert (build.exit_code, toy.text()) == (1, "apple\n")
    assert [worker.process.poll() for worker in cluster.workers] == [None, None]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_stage_ends_with_its_command(cluster, checkout, gate, ending):
    toy = checkout()
    toy.options(gate=gate)
    with cluster.start_build(toy, "//:a") as build:
        stage, _ = gate.reached()
        worker = cluster.worker_of(stage)
        build.send_signal(ending)
        assert "Traceback" not in build.communicate()[1]
    assert build.returncode == (130 if ending == signal.SIGINT else -ending)
    until(lambda: is_gone(stage) and not any(worker.folder.glob("cache/v1/scratch/*")))


def test_a_worker_is_killed_mid_stage(cluster, checkout, gate):
    here, there = checkout(), checkout()
    for toy in (here, there):
        toy.options(gate=gate, case="upper")
    with cluster.start_build(there, "//:a") as build:
        stage, _ = gate.reached()
        victim = cluster.worker_of(stage)
        victim.kill()
        until(lambda: is_gone(stage))
        gate.reached(2)
        gate.open()
        stderr = build.communicate()[1]
    assert build.returncode == 0, stderr
    here.build("//:a")
    assert published(there) == published(here)


def test_a_damaged_file_on_a_worker_is_sent_again(cluster, checkout):
    toy = checkout()
    toy.write("a.toy", "quince\n")
    digest = hashlib.sha256(b"quince\n").hexdigest()
    for worker in cluster.workers:
        blob = worker.folder / "cache/v1/blobs" / digest[:2] / digest
        blob.parent.mkdir(parents=True, exist_ok=True)
        blob.write_text("quints\n")
    assert (cluster.build(toy, "//:a").ran, toy.text()) == (CHAIN, "quince\n")
    held = [blob for worker in cluster.workers for blob in worker.folder.glob(f"cache/v1/blobs/*/{digest}")]
    assert "quince\n" in [blob.read_text() for blob in held]


def test_a_worker_with_other_tools_is_refused(cluster, checkout):
    toy = checkout()
    toy.install("toy-tool", "1.0")
    error = cluster.build(toy, "//:a").target("//:a")["error"]
    assert error["code"] == "version_mismatch"
    assert "toy-tool" in error["message"] and ", not 1.0" in error["message"]
    cluster.workers[0].kill()
    (suitable,) = cluster.add_workers(1, PYTHONPATH=toy.environment["PYTHONPATH"])
    build = cluster.build(toy, "//:a")
    suitable.kill()
    (warning,) = warnings(build)
    assert "is refused: it has toy-tool" in warning
    assert (build.ran, toy.text()) == (CHAIN[1:], "apple\n")


def test_a_scheduler_behind_tls_is_lost_mid_stage(checkout, gate, tmp_path):
    certificate, key = map(str, make_certificate(tmp_path))
    tls = {"DASK_DISTRIBUTED__COMM__TLS__CA_FILE": certificate}
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        tls[f"DASK_DISTRIBUTED__COMM__TLS__{role}__CERT"] = certificate
        tls[f"DASK_DISTRIBUTED__COMM__TLS__{role}__KEY"] = key
    toy = checkout()
    toy.options(gate=gate)
    # That is also how long a client tries to get its scheduler back.
    toy.environment.update(tls, DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT="4s")
    with Cluster(tmp_path / "cluster", "tls", tls) as cluster:
        cluster.add_workers(1)
        with cluster.start_build(toy, "//:a", "--json") as build:
            stage, _ = gate.reached()
            cluster.scheduler.kill()
            stdout, stderr = build.communicate()
        until(lambda: is_gone(stage))
    assert json.loads(stdout)["targets"][0]["error"]["code"] == "scheduler_unreachable", stderr
    assert "Traceback" not in stderr
    gate.open()
    assert toy.build("//:a").ran == CHAIN[1:]


def test_a_local_cluster(checkout):
    toy = checkout()
    build = toy.build("//:a", "--executor", "dask")
    assert (build.exit_code, build.ran, toy.text()) == (0, CHAIN, "apple\n")
    assert "distributed" not in build.stderr
    assert toy.scratch() == []


def test_an_absent_scheduler_matters_only_when_there_is_work(checkout):
    toy, address = checkout(), f"tcp://{LOOPBACK}:{free_port()}"
    toy.environment["DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT"] = "1s"
    build = toy.build("//:a", "--dask-scheduler", address)
    assert build.exit_code == 1
    assert f"cannot reach the Dask scheduler at {address}" in build.stderr
    toy.build("//:a")
    assert toy.build("//:a", "--dask-scheduler", address).exit_code == 0


def test_a_malformed_address(checkout):
    build = checkout().build("//:a", "--dask-scheduler", f"http://{LOOPBACK}:{free_port()}")
    assert build.exit_code == 2
    assert "write tcp://HOST:PORT" in build.stderr
