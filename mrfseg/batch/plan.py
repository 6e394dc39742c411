"""From a command's images and options to one job for each image."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from mrfseg.batch.executor import threads_each
from mrfseg.batch.job import Job
from mrfseg.errors import Flag, UsageError
from mrfseg.io.names import stem
from mrfseg.settings import Settings
from mrfseg.settings.run import Inputs, Outputs, Running, split_name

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
    images = list({locate(image): image for image in images}.values())
    _check(len(images), inputs, settings, outputs)
    settings = replace(settings, threads=threads_each(running, settings.threads, len(images)))
    if not inputs.roi:
        outputs = replace(outputs, write_fractions=True)
    folders = [Path(os.path.realpath(locate(_fill(running.folder, image)))) for image in images]
    jobs = [
        adapt(
            Job(locate(image), _companions(inputs, image), settings, outputs, running, folder, name)
        )
        for image, folder, name in zip(images, folders, _names(images, folders), strict=True)
    ]
    taken: dict[Path, Path] = {}
    for job in jobs:
        if (other := taken.setdefault(job.report, job.image)) != job.image:
            raise UsageError(f"{other} and {job.image} would both be named {job.stem}; rename one")
    return _protect_inputs(_flag_shared(jobs))


def locate(path: str | Path) -> Path:
    """Return an absolute path. A link keeps its own name, as DataLad's files are links."""
    path = Path(path).expanduser().absolute()
    return path.resolve() if path.name == ".." else path.parent.resolve() / path.name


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
    values = {"dir": str(locate(image).parent), "stem": stem(locate(image))}
    return _PLACEHOLDER.sub(lambda match: values[match[1]], template)


def _companions(inputs: Inputs, image: Path) -> Inputs:
    def expand(role: str, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(expand(role, item) for item in value)
        name, file = split_name(value) if role in ("roi", "prior") else ("", value)
        path = locate(_fill(file, image))
        return f"{name}={path}" if name else str(path)

    return Inputs(**{role: expand(role, value) for role, value in asdict(inputs).items() if value})


def _names(images: Sequence[Path], folders: Sequence[Path]) -> list[str]:
    """Return each image's stem, with what sets it apart from namesakes in its output folder."""
    paths = [Path(os.path.abspath(image)) for image in images]  # noqa: PTH100 (links as typed)
    namesakes = defaultdict(list)
    for path, folder in zip(paths, folders, strict=True):
        namesakes[folder, stem(path)].append(path)
    names = {path: name for group in namesakes.values() for path, name in _set_apart(group).items()}
    return [names[path] for path in paths]


def _set_apart(group: list[Path]) -> dict[Path, str]:
    """Prefix the folders that differ, and within one folder append the extension."""
    start = len(Path(os.path.commonpath([path.parent for path in group])).parts)
    branches = [path.parent.parts[start:] for path in group]
    common = set.intersection(*(set(enumerate(branch)) for branch in branches))
    crowded = Counter(path.parent for path in group)
    return {
        path: "_".join(
            [
                *(part for level, part in enumerate(branch) if (level, part) not in common),
                path.name.replace(".", "_") if crowded[path.parent] > 1 else stem(path),
            ]
        )
        for path, branch in zip(group, branches, strict=True)
    }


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
    inputs = defaultdict(set)
    for path in {path for job in jobs for *_, path in job.sources}:
        for place in (path, Path(os.path.realpath(path))):
            inputs[place.parent].add(place.name)
    return [
        replace(
            job,
            protected=frozenset(
                name for name in inputs[job.folder.resolve()] if name.startswith(job.stem)
            ),
        )
        for job in jobs
    ]
