"""A study's record of failures and its summary, both kept in its output folder."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from mrfseg import report
from mrfseg.batch import files
from mrfseg.batch.job import Job
from mrfseg.errors import InputError

Place = tuple[Path, str]  # a result's folder and stem

_MARKS = {"summary.tsv": b"subject\tstatus\t", "summary.html": b"mrfseg</title>"}


def study_folder(jobs: Sequence[Job]) -> Path:
    """Return the folder that holds the results of all the jobs."""
    return Path(os.path.commonpath([job.folder for job in jobs]))


def note_failure(job: Job, message: str) -> None:
    """Keep the reason why a job failed, for this run's summary and for those of others."""
    failure = _subject(job.folder, job.stem).failure
    with suppress(OSError, InputError):  # the folder itself may be the reason
        files.clear_drafts(job.report)
        files.publish({failure: f"{message}\n".encode(errors="replace")})


def note_success(job: Job) -> None:
    """Forget that a job once failed."""
    failure = _subject(job.folder, job.stem).failure
    files.clear_drafts(failure)
    with suppress(OSError):  # it never failed, or others did too
        failure.unlink()
        failure.parent.rmdir()


def check_summary(folder: Path, overwrite: bool) -> None:
    """Refuse to go on if the summary would replace a file of the user's own."""
    for name, mark in _MARKS.items():
        path = folder / name
        with suppress(OSError):  # it is absent, or writing will say what is wrong
            if not overwrite and mark not in path.read_bytes():
                raise InputError(f"{path}: is not mrfseg's; add --overwrite or choose another -o")


def summarise(folder: Path, expected: Iterable[Place], html: bool) -> Path:
    """Write the summary of the `expected` results and of all beside them, whoever made those."""
    expected, seen = set(expected), None
    while (found := _find({place for place, _ in expected})) != seen:  # others may still be at work
        seen = found
        places = expected | {place for place, _ in found}
        names = Counter(stem for _, stem in places)
        subjects = [
            _subject(place, stem)._replace(
                subject=os.path.relpath(place / stem, folder) if names[stem] > 1 else stem
            )
            for place, stem in places
        ]
        rows = report.summary_rows(subjects, folder)
        if html:
            files.share(folder / "summary.html", report.group_page(rows).encode(errors="replace"))
        else:
            (folder / "summary.html").unlink(missing_ok=True)
        files.share(folder / "summary.tsv", report.tsv(rows).encode(errors="replace"))
    return folder / "summary.tsv"


def _find(folders: set[Path]) -> set[tuple[Place, Path]]:
    """Return each result or failure in the folders, with the file that shows it."""
    return {
        ((folder, path.name.removesuffix(ending)), path)
        for folder in folders
        for within, ending in ((folder, "_report.json"), (folder / "failed", ".txt"))
        for path in within.glob(f"*{ending}")
    }


def _subject(folder: Path, stem: str) -> report.SubjectFiles:
    return report.SubjectFiles(
        stem,
        record=folder / f"{stem}_report.json",
        page=folder / f"{stem}_report.html",
        thumbnail=folder / f"{stem}_thumbnail.png",
        failure=folder / "failed" / f"{stem}.txt",
    )
