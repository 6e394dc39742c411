"""A study's notes of failure and its summary, both kept in its output folder.

Resumed runs and the tasks of a job array share that folder, so no one process knows every result.
"""

import json
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from mrfseg.errors import InputError
from mrfseg.report.group import Standing, tabulate
from mrfseg.report.methods import methods
from mrfseg.report.review import group_page
from mrfseg.report.text import tsv
from mrfseg.settings.run import Running
from mrfseg.study.format1 import adopt_shared
from mrfseg.study.job import Job
from mrfseg.study.results import read_record
from mrfseg.study.store import Entry

Place = tuple[Path, str]  # a result's folder and stem

TABLE, SIDECAR, METHODS, PAGE = "summary.tsv", "summary.json", "summary_methods.md", "summary.html"


def study_folder(jobs: Sequence[Job]) -> Path:
    """Return the folder that holds the results of all the jobs."""
    return Path(os.path.commonpath([job.folder for job in jobs]))


def note_failure(job: Job, message: str) -> None:
    """Keep the reason why a job failed, for the summaries of later runs."""
    with suppress(OSError, InputError):  # the folder may be the reason, or the user's file be there
        job.entry.tidy()
        _note(job.folder, job.stem).share(f"{message}\n".encode(errors="replace"), overwrite=False)


def note_success(job: Job) -> None:
    """Forget that a job once failed."""
    note = _note(job.folder, job.stem)
    if note.recorded():
        note.withdraw()
        with suppress(OSError):  # others failed too
            note.path.parent.rmdir()


def check_summary(folder: Path, html: bool, running: Running) -> None:
    """Refuse to go on if the summary would replace a file of the user's."""
    for name in (TABLE, PAGE):
        adopt_shared(Entry(folder, name))
    for name in (TABLE, SIDECAR, METHODS, *[PAGE] * html):
        Entry(folder, name).check([name], running.overwrite)


def summarise(
    folder: Path,
    expected: Iterable[Place],
    failures: Mapping[Place, str],
    html: bool,
    running: Running,
) -> Path:
    """Write the summary of the `expected` results and of all beside them, whoever made those."""
    expected, seen = set(expected), None
    while (found := _find({place for place, _ in expected})) != seen:  # others may still be at work
        seen = found
        places = expected | {place for place, _ in found}
        known = {place: _standing(*place, failures.get(place), folder) for place in places}
        known = {p: each for p, each in known.items() if p in expected or each.status != "missing"}
        stems = Counter(stem for _, stem in known)
        summary = tabulate(
            each._replace(subject=os.path.relpath(place / stem, folder))
            if stems[stem] > 1
            else each
            for (place, stem), each in known.items()
        )
        used = methods(each.record for _, each in sorted(known.items()) if each.record)
        files = {PAGE: group_page(summary, used)} if html else {}
        files |= {METHODS: str(used), SIDECAR: f"{json.dumps(summary.sidecar, indent=2)}\n"}
        if not html:
            Entry(folder, PAGE).withdraw()
        for name, text in (files | {TABLE: tsv(summary.rows)}).items():
            Entry(folder, name).share(text.encode(errors="replace"), running.overwrite)
    return folder / TABLE


def _find(folders: set[Path]) -> set[tuple[Place, tuple[str, int]]]:
    """Return what may be a result or failure in the folders, with the file that shows it."""
    found = set()
    for folder in folders:
        for within, ending in ((folder, "_report.json"), (folder / "failed", ".txt")):
            with suppress(OSError), os.scandir(within) as listing:
                for file in (each for each in listing if each.name.endswith(ending)):
                    found.add(((folder, file.name.removesuffix(ending)), (ending, file.inode())))
    return found


def _note(folder: Path, stem: str) -> Entry:
    return Entry(folder, f"failed/{stem}.txt")


def _standing(folder: Path, stem: str, failure: str | None, top: Path) -> Standing:
    """Return how a subject stands. The last attempt's failure outranks an older result."""
    note, result = _note(folder, stem), Entry(folder, f"{stem}_report.json")
    with suppress(OSError):  # other runs may be changing its files
        if failure or note.is_ours(note.name):
            return Standing(
                stem, "failed", failure or note.path.read_text("utf-8", "replace").strip()
            )
    if (record := read_record(result.path)) and {"classes", "flags"} <= record.keys():
        links = (folder / f"{stem}_{ending}" for ending in ("report.html", "thumbnail.png"))
        shown = (Path(os.path.relpath(p, top)).as_posix() if p.exists() else None for p in links)
        record.pop("energy", None)  # whose trace is most of a record
        return Standing(stem, "ok", " ".join(f["message"] for f in record["flags"]), record, *shown)
    if result.path.exists() and result.recorded():
        return Standing(stem, "failed", f"{result.name} is damaged; run again with --overwrite")
    return Standing(stem, "missing", "no result yet")
