"""From a command's images and options to one job for each image."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from mrfseg.errors import Flag, UsageError
from mrfseg.image.names import absolute, stem
from mrfseg.settings.method import ATLASES, Settings
from mrfseg.settings.run import Inputs, Outputs, Running, split_name
from mrfseg.study.executor import threads_each
from mrfseg.study.job import Job
from mrfseg.study.naming import names
from mrfseg.study.results import read_record
from mrfseg.study.store import Entry, InTheWay

_PLACEHOLDER = re.compile(r"\{(dir|stem)\}")


def plan(
    images: Sequence[Path],
    inputs: Inputs,
    settings: Settings,
    outputs: Outputs,
    running: Running,
    adapt: Callable[[Job], Job] = lambda job: job,
) -> list[Job]:
    """Return the jobs of a command. `adapt` may change each one's files before they are checked."""
    images = list({absolute(image): image for image in images}.values())
    images = [image for image in images if not _is_output(absolute(image))] or images
    _check(len(images), inputs, settings, outputs)
    settings = replace(settings, threads=threads_each(running, settings.threads, len(images)))
    if settings.atlas not in ATLASES:
        settings = replace(settings, atlas=str(absolute(settings.atlas)))
    if not inputs.roi:
        outputs = replace(outputs, write_fractions=True)
    folders = [output_folder(running, image) for image in images]
    jobs = [
        adapt(
            Job(
                absolute(image),
                _companions(inputs, image),
                settings,
                outputs,
                running,
                folder,
                name,
            )
        )
        for image, folder, name in zip(images, folders, names(images, folders), strict=True)
    ]
    taken: dict[Path, Path] = {}
    for job in jobs:
        if (other := taken.setdefault(job.entry.path, job.image)) != job.image:
            raise UsageError(f"{other} and {job.image} would both be named {job.stem}; rename one")
    return _protect_inputs(_flag_shared(jobs))


def output_folder(running: Running, image: Path) -> Path:
    """Return where an image's result goes."""
    return Path(os.path.realpath(absolute(_fill(running.folder, image))))


def _is_output(path: Path) -> bool:
    """Return whether a file is part of a result, as a pattern finds in the output folder."""
    stems = (path.name[: gap.start()] for gap in re.finditer("_", path.name))
    for entry in (Entry(path.parent, f"{each}_report.json") for each in stems):
        with suppress(InTheWay):
            outputs = (read_record(entry.path) or {}).get("outputs", {}).values()
            if path.name in {*dict(entry.recorded()), *(Path(file).name for file in outputs)}:
                return True
    return False


def _check(count: int, inputs: Inputs, settings: Settings, outputs: Outputs) -> None:
    personal = [("truth", inputs.truth), ("exclude", inputs.exclude)]
    for role, text in [*personal, *(("channel", text) for text in inputs.channel)]:
        if count > 1 and text and "{" not in text:
            raise UsageError(
                f"--{role} {text} can belong to only one of {count} images; "
                f"name each one's own, as in '{{dir}}/{{stem}}_{role}.nii.gz'"
            )
    if outputs.write_edges and settings.model != "compound":
        raise UsageError("--write-edges needs --model compound")
    if outputs.write_fractions and not settings.partial_volume:
        raise UsageError("--write-fractions needs mixed voxels; add --partial-volume")
    if (outputs.write_bias or outputs.write_corrected) and not settings.bias:
        raise UsageError("--write-bias and --write-corrected need a bias field; add --bias")


def _fill(template: str, image: Path) -> str:
    values = {"dir": str(absolute(image).parent), "stem": stem(absolute(image))}
    return _PLACEHOLDER.sub(lambda match: values[match[1]], template)


def _companions(inputs: Inputs, image: Path) -> Inputs:
    def expand(role: str, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(expand(role, item) for item in value)
        name, file = split_name(value) if role in ("roi", "prior") else ("", value)
        path = absolute(_fill(file, image))
        return f"{name}={path}" if name else str(path)

    return Inputs(**{role: expand(role, value) for role, value in asdict(inputs).items() if value})


def _flag_shared(jobs: list[Job]) -> list[Job]:
    """Flag a subject's file that serves others too, as '{dir}/t2.nii' does within one folder."""

    def personal(job: Job) -> set[tuple[str, Path]]:
        return {(role, path) for role, _, path in job.sources if role not in ("image", "prior")}

    uses = Counter(source for job in jobs for source in personal(job))
    advice = "it suits them only if they are aligned"
    return [
        replace(
            job,
            flags=tuple(
                Flag(f"shared-{role}", f"{path.name} serves {uses[role, path]} images; {advice}.")
                for role, path in sorted(personal(job))
                if uses[role, path] > 1
            ),
        )
        for job in jobs
    ]


def _protect_inputs(jobs: list[Job]) -> list[Job]:
    """Tell each job which inputs, its own or another's, lie where it might write."""
    inputs = defaultdict(set)  # by each folder and stem whose result could have their name
    for path in {path for job in jobs for *_, path in job.sources}:
        for place in (path, Path(os.path.realpath(path))):
            for gap in re.finditer("_", place.name):
                inputs[place.parent, place.name[: gap.start()]].add(place.name)
    return [
        replace(job, protected=frozenset(inputs[job.folder.resolve(), job.stem])) for job in jobs
    ]
