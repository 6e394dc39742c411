"""Many cases as tasks, each of which leaves its runs in the store so that a study can resume."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

from mrfseg import __version__
from mrfseg.report.text import tsv
from mrfseg.settings.compare import Comparing
from mrfseg.settings.method import Settings
from mrfseg.settings.run import Running
from mrfseg.study.compare.cases import Case, Skipped
from mrfseg.study.compare.runs import Run, load_case, run_case
from mrfseg.study.compare.tables import Compared, comparison_page, rows
from mrfseg.study.format1 import adopt_case, adopt_shared
from mrfseg.study.naming import names
from mrfseg.study.results import Result, checksum, contents
from mrfseg.study.store import Entry, prepare, refuse_existing

TABLE, PAGE = "results.tsv", "results.html"


@dataclass(frozen=True)
class Task:
    """All that a worker needs to run one case. Paths are absolute."""

    name: str
    case: Case
    variants: dict[str, Settings]
    comparing: Comparing
    folder: Path
    running: Running


def plan_tasks(
    cases: Sequence[Case], variants: Mapping[str, Settings], comparing: Comparing, running: Running
) -> list[Task]:
    """Return a task for each case, once it is clear that the table and the page may be written."""
    folder = Path(running.folder).expanduser().absolute()
    refuse_existing(folder, [] if running.overwrite or running.resume else [TABLE, PAGE])
    for name in (TABLE, PAGE):
        adopt_shared(Entry(folder, name))
        Entry(folder, name).check([name], running.overwrite)
    prepare(folder)
    called = names([case.image for case in cases], [folder / "cases"] * len(cases), ".json")
    return [
        Task(
            name,
            case,
            {n: replace(s, contrast=case.contrast, threads=None) for n, s in variants.items()},
            comparing,
            folder,
            running,
        )
        for case, name in zip(cases, called, strict=True)
    ]


def run_task(task: Task) -> Compared:
    """Return a case's runs, from the store if they are up to date and the study is resumed."""
    case, comparing, entry = (
        task.case,
        task.comparing,
        Entry(task.folder, f"cases/{task.name}.json"),
    )
    sources = [contents(path) for path in (case.image, case.truth, case.mask) if path]
    variants = [(name, asdict(settings)) for name, settings in task.variants.items()]
    request = checksum([__version__, sources, variants, comparing.repeats, comparing.from_truth])
    upgrade = partial(adopt_case, entry)
    result = Result(entry, case.image, checksum(sources[0]), request, task.running, upgrade=upgrade)
    if record := result.current():
        runs = [Run(**run) for run in record["runs"]]
    else:
        subject = load_case(case, next(iter(task.variants.values())).plane, comparing.from_truth)
        runs = run_case(subject, task.variants, comparing.repeats)
        inputs = {"image": str(case.image), "truth": str(case.truth)}
        result.write({"inputs": inputs, "runs": [asdict(run) for run in runs]}, {})
    leaks = ["class parameters"] * comparing.from_truth + ["mask"] * bool(case.truth_mask)
    return Compared(task.name, str(case.truth), leaks, runs)


def write_results(
    task: Task, results: Sequence[Compared], skipped: Sequence[Skipped], settings: Settings
) -> None:
    """Write the page and the table of all runs, beside those of a task."""
    for name, text in (
        (PAGE, comparison_page(results, skipped, settings)),
        (TABLE, tsv(rows(results))),
    ):
        Entry(task.folder, name).share(text.encode(), task.running.overwrite)
