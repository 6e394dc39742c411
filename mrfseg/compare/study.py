"""Many cases as tasks, each of which leaves its runs in a file so that a study can resume."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from mrfseg import __version__, report
from mrfseg.batch import files
from mrfseg.batch.checksums import checksum, contents
from mrfseg.batch.plan import plan
from mrfseg.compare.cases import Case, Skipped
from mrfseg.compare.loading import load_case
from mrfseg.compare.page import page
from mrfseg.compare.runs import Run, run_case
from mrfseg.compare.tables import Result, rows
from mrfseg.errors import InputError
from mrfseg.settings import Settings
from mrfseg.settings.compare import Comparing
from mrfseg.settings.run import Inputs, Outputs, Running

TABLE, PAGE = "results.tsv", "results.html"


@dataclass(frozen=True)
class Task:
    """All that a worker needs to run one case. Paths are absolute."""

    name: str
    case: Case
    variants: dict[str, Settings]
    comparing: Comparing
    file: Path
    resume: bool


def plan_tasks(
    cases: Sequence[Case], variants: Mapping[str, Settings], comparing: Comparing, running: Running
) -> list[Task]:
    """Return a task for each case, once it is clear that no result stands in the way."""
    folder = Path(running.folder).expanduser().absolute()
    jobs = plan([case.image for case in cases], Inputs(), Settings(), Outputs(), running)
    tasks = [
        Task(
            job.stem,
            case,
            {n: replace(s, contrast=case.contrast, threads=None) for n, s in variants.items()},
            comparing,
            folder / "cases" / f"{job.stem}.json",
            running.resume,
        )
        for case, job in zip(cases, jobs, strict=True)
    ]
    if not running.overwrite:
        _check_way(folder, tasks, running.resume)
    files.prepare(folder)
    return tasks


def run_task(task: Task) -> Result:
    """Return a case's runs, from its file if that is up to date and the study is resumed."""
    case, comparing = task.case, task.comparing
    request = checksum(
        [
            __version__,
            [contents(path) for path in (case.image, case.truth, case.mask) if path],
            [(name, asdict(settings)) for name, settings in task.variants.items()],
            [comparing.repeats, comparing.from_truth],
        ]
    )
    earlier = _read(task.file) if task.resume else None
    if earlier and earlier.checksum == request:
        runs = earlier.runs
    else:
        plane = next(iter(task.variants.values())).plane
        subject = load_case(case, plane, comparing.from_truth)
        runs = run_case(subject, task.variants, comparing.repeats)
    leaks = ["class parameters"] * comparing.from_truth + ["mask"] * bool(case.truth_mask)
    result = Result(task.name, str(case.image), str(case.truth), leaks, runs, request)
    if result != earlier:
        files.publish({task.file: json.dumps(asdict(result), indent=1).encode()})
    return result


def write_results(
    folder: Path, results: Sequence[Result], skipped: Sequence[Skipped], settings: Settings
) -> None:
    """Write the page and the table of all runs."""
    files.publish(
        {
            folder / PAGE: page(results, skipped, settings).encode(),
            folder / TABLE: report.tsv(rows(results)).encode(),
        }
    )


def _check_way(folder: Path, tasks: list[Task], resume: bool) -> None:
    for path in [] if resume else [folder / TABLE, folder / PAGE, *(task.file for task in tasks)]:
        if path.exists():
            raise InputError(f"{path}: exists; add --resume to keep or --overwrite to replace it")
    for task in tasks:
        earlier = _read(task.file)
        if earlier and Path(earlier.image).resolve() != task.case.image.resolve():
            raise InputError(
                f"{task.file}: was made from {earlier.image}; add --overwrite or choose another -o"
            )


def _read(file: Path) -> Result | None:
    try:
        stored = json.loads(file.read_bytes())
        return Result(**stored | {"runs": [Run(**run) for run in stored["runs"]]})
    except (OSError, ValueError, LookupError, TypeError):  # absent or damaged, so to be redone
        return None
