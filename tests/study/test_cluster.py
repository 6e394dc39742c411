import json
import socket
import subprocess
import sys

import dask
import distributed
import pytest

from tests.cli.support import PLAIN, SUMMARY, launch, mrfseg, names, snapshot, summary, until

LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def cluster(tmp_path_factory):
    """A scheduler's address and its two workers, which work in another folder than the client."""
    folder = tmp_path_factory.mktemp("dask")
    card = folder / "scheduler.json"

    def start(*words):
        command = [sys.executable, "-m", "dask", *words, *LOCAL, "--scheduler-file", card]
        return subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL)

    scheduler = start("scheduler", "--port", "0")
    workers = [start("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
    try:
        until(lambda: card.exists() and card.read_text().endswith("}"))
        address = json.loads(card.read_text())["address"]
        with distributed.Client(address) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, workers
    finally:
        for process in (*workers, scheduler):
            process.kill()
            process.wait()


def test_a_cluster_that_loses_a_worker_gives_the_same_files(study, cluster, tmp_path, monkeypatch):
    address, workers = cluster
    monkeypatch.chdir(tmp_path)
    out = tmp_path / "out"
    process = launch(
        "segment", *PLAIN, *study.images, "absent.nii", "--scheduler", address, "-qo", "out"
    )
    until(lambda: any(out.glob("*_report.json")) or process.poll() is not None)
    workers[0].kill()
    assert len(list(out.glob("*_report.json"))) < len(study.images)

    _, error = process.communicate()
    assert error.count("\n") == 1, error
    assert process.returncode == 1
    assert "absent.nii" in error
    assert names(out) == {*study.files, *SUMMARY, "failed"}
    assert snapshot(out, "*.nii.gz").items() <= study.files.items()
    assert [row["status"] for row in summary(out).values()] == ["failed"] + ["ok"] * 8


def test_no_scheduler_is_a_clear_error(study, tmp_path):
    with socket.socket() as closed, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        words = ["segment", study.images[0], "--scheduler", address, "-o", tmp_path]
        assert f"{address}: no Dask scheduler answers" in mrfseg(*words, status=1).stderr


def test_no_dask_is_a_clear_error(study, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    words = ["segment", study.images[0], "--scheduler", "tcp://127.0.0.1:0", "-o", tmp_path]
    assert "pip install" in mrfseg(*words, status=2).stderr


def test_a_worker_with_another_version_is_refused(study, cluster, tmp_path):
    with distributed.Client(cluster[0]) as client:
        client.run(exec, "import mrfseg; mrfseg.__version__ = '0.0.1'")
    words = ["segment", study.images[0], "--scheduler", cluster[0], "-o", tmp_path]
    assert "a worker has mrfseg 0.0.1" in mrfseg(*words, status=1).stderr
    assert not names(tmp_path)
