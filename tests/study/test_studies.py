import os
import random
import signal
import time

import psutil

from tests.cli.support import PLAIN, SUMMARY, launch, mrfseg, names, scan, snapshot, summary, until


def volumes(files):
    return {name: data for name, data in files.items() if name.endswith(".nii.gz")}


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_bad_scan_costs_only_itself_until_it_is_mended(study, tmp_path):
    bad, out = tmp_path / "=1+1<script>.nii.gz", tmp_path / "out"
    bad.write_bytes(b"no image")
    command = ["segment", *PLAIN, study.images[0], bad, *study.images[1:3], "--jobs", 2, "-o", out]

    [error] = mrfseg(*command, "--quiet", status=1).output.splitlines()
    assert str(bad) in error
    rows = summary(out)
    assert [row["status"] for row in rows.values()] == ["failed", "ok", "ok", "ok"]
    assert rows["'=1+1<script>"]["message"] in error
    assert "1+1<script>" not in (out / "summary.html").read_text("utf-8")
    assert volumes(snapshot(out)).items() <= study.files.items()

    done = snapshot(out, "s?_*")
    scan(bad)
    assert "1 segmented" in mrfseg(*command, "--resume").stderr
    assert snapshot(out, "s?_*") == done
    assert {row["status"] for row in summary(out).values()} == {"ok"}
    assert not (out / "failed").exists()


def test_a_repeated_command_spoils_neither_results_nor_summary(study, tmp_path):
    command = ["segment", *PLAIN, *study.images[:2], "--quiet", "-o", tmp_path]
    assert mrfseg(*command).output == ""
    before = snapshot(tmp_path)
    assert mrfseg(*command, status=1).stderr.count("--overwrite") == 2
    assert snapshot(tmp_path) == before


def test_array_tasks_share_a_folder_and_a_summary(study, tmp_path):
    tasks = [launch("segment", *PLAIN, *study.images[n::2], "-q", "-o", tmp_path) for n in range(2)]
    assert [task.communicate() for task in tasks] == [("", "")] * 2
    assert names(tmp_path) == {*study.files, *SUMMARY}
    assert list(summary(tmp_path)) == [f"s{n}" for n in range(8)]


def test_killed_and_resumed_it_ends_as_if_undisturbed(study, tmp_path):
    command = ["segment", *PLAIN, *study.images, "--jobs", 2, "--resume", "-o", tmp_path]
    moments = random.Random(0)
    for _ in range(3):
        before = names(tmp_path)
        process = launch(*command)
        until(lambda: names(tmp_path) - before or process.poll() is not None)  # noqa: B023
        time.sleep(moments.choice([0, 0, 0.002, 0.05]))  # so most fall amid a write
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
        found = snapshot(tmp_path)
        assert volumes(found).items() <= study.files.items()
        for report in tmp_path.glob("*_report.json"):
            assert {name for name in study.files if name[:2] == report.name[:2]} <= found.keys()
    mrfseg(*command)
    assert names(tmp_path) == {*study.files, *SUMMARY}
    assert volumes(snapshot(tmp_path)) == volumes(study.files)


def test_workers_do_not_outlive_a_killed_parent(tmp_path):
    images = [scan(tmp_path / f"{name}.nii.gz") for name in "ab"]
    process = launch("segment", *images, "-o", tmp_path / "out", MRFSEG_CACHE=str(tmp_path))
    assert process.stderr.readline().startswith("Compiling")  # so a worker is busy for long
    children = psutil.Process(process.pid).children()
    process.kill()
    process.communicate()
    until(lambda: all(map(gone, children)))
    assert children
    assert not names(tmp_path / "out")


def test_ctrl_c_leaves_whole_results_only(study, tmp_path):
    process = launch("segment", *PLAIN, *study.images, "-q", "-o", tmp_path)
    until(lambda: names(tmp_path))
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait() == 130
    found = names(tmp_path)
    assert found == {name for name in study.files if f"{name[:2]}_report.json" in found}
    assert process.communicate() == ("", "Interrupted.\n")
