import os
from pathlib import Path

import pytest

from mrfseg.errors import UsageError
from mrfseg.settings.method import Settings
from mrfseg.settings.run import Inputs, Outputs, Running
from mrfseg.study import executor
from mrfseg.study.attempt import Failure
from mrfseg.study.job import run_job
from mrfseg.study.plan import plan
from mrfseg.study.results import contents
from mrfseg.study.store import InTheWay
from tests.study.tasks import obey


def jobs_for(*images, output="/out", **inputs):
    return plan(
        list(map(Path, images)), Inputs(**inputs), Settings(), Outputs(), Running(output=output)
    )


@pytest.mark.parametrize(
    ("images", "stems"),
    [
        ("/s/a/T1.nii /s/b/T1.nii /s/c/T2.nii", "a_T1 b_T1 T2"),
        ("/s/01/anat/T1.nii /s/02/anat/T1.nii", "01_T1 02_T1"),
        ("/s/01/x/T1.nii /s/01/y/T1.nii /s/02/x/T1.nii", "01_x_T1 01_y_T1 02_x_T1"),
        ("/s/T1.nii /s/old/T1.nii.gz", "T1 old_T1"),
        ("/s/T1.nii /s/T1.mgz", "T1_nii T1_mgz"),
        ("/s/T1.nii /s/x/../T1.nii", "T1"),
    ],
)
def test_namesakes_are_set_apart(images, stems):
    assert [job.stem for job in jobs_for(*images.split())] == stems.split()


def test_namesakes_in_their_own_output_folders_keep_their_names():
    jobs = jobs_for("/s/a/T1.nii", "/s/b/T1.nii", output="{dir}/seg")
    assert [str(job.entry.path) for job in jobs] == [f"/s/{x}/seg/T1_report.json" for x in "ab"]


def test_names_that_would_still_collide_are_refused():
    with pytest.raises(UsageError, match="both be named a_T1"):
        jobs_for("/s/a/T1.nii", "/s/b/T1.nii", "/s/a_T1.nii")


def test_only_a_shared_mask_is_flagged():
    images = "/s/a.nii", "/s/b.nii"
    assert [flag.code for flag in jobs_for(*images, mask="/m.nii")[1].flags] == ["shared-mask"]
    assert not jobs_for(*images, mask="/{stem}_m.nii")[1].flags


def test_a_pattern_that_gives_neighbours_one_file_is_flagged():
    jobs = jobs_for("/s/a.nii", "/s/b.nii", "/t/c.nii", exclude="{dir}/lesion.nii")
    assert [flag.code for job in jobs for flag in job.flags] == ["shared-exclude"] * 2


@pytest.mark.parametrize(
    ("jobs", "threads", "tasks", "each"),
    [
        (1, None, 9, 8),
        (3, None, 9, 2),
        (4, 8, 9, 2),
        (99, None, 99, 1),
        (4, None, 1, 8),
        (2, 1, 9, 1),
    ],
)
def test_jobs_times_threads_fits_the_cpus(jobs, threads, tasks, each, monkeypatch):
    monkeypatch.setattr(executor, "usable_cpus", lambda: 8)
    assert executor.threads_each(Running(jobs=jobs), threads, tasks) == each


def test_a_worker_stays_warm_and_its_death_costs_one_task():
    orders = ["work", "refuse", "work", "die", "work"]
    first, refused, second, died, third = dict(executor.execute(obey, orders, Running())).values()
    assert os.getpid() != first == second != third
    assert refused == Failure("refused")
    assert "worker died (Killed" in died.message


def test_a_job_that_is_run_again_knows_its_own_result(study, tmp_path):
    [job], [later] = (jobs_for(study.images[0], output=str(tmp_path)) for _ in range(2))
    assert run_job(job) == run_job(job)
    with pytest.raises(InTheWay):
        run_job(later)


@pytest.mark.parametrize(
    ("image", "header"),
    [("a.mhd", "ElementDataFile = v/1.raw\r\n"), ("a.nhdr", "data file: v/1.raw\n"), ("v", "")],
)
def test_checksums_cover_the_voxels(image, header, tmp_path):
    (tmp_path / "v").mkdir()
    if header:
        (tmp_path / image).write_text(header)
    sums = []
    for text in "121":
        (tmp_path / "v/1.raw").write_text(text)
        sums.append(contents(tmp_path / image))
    assert sums[0] == sums[2] != sums[1]
