"""The job of one image in a BIDS dataset: its result's name, its mask and its channels."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from mrfseg.errors import Flag, UsageError
from mrfseg.image.names import absolute
from mrfseg.settings.run import Inputs
from mrfseg.study.bids.dataset import SUFFIXES, Dataset, entities, images_in, suffix
from mrfseg.study.bids.derivative import in_bids_terms, is_ours, layout
from mrfseg.study.job import Job
from mrfseg.study.results import read_record
from mrfseg.study.summary import Place


def place(image: Path, output: Path) -> Place:
    """Return the folder and stem of an image's result: its entities, less any `desc`.

    Where images differ only in their suffix, all but the first in SUFFIXES add it as their space.
    That keeps their results apart, and hides them from sMRIPrep, which wants those of the T1w.
    """
    depth = 3 if image.parent.parent.name.startswith("ses-") else 2
    folder, stem = absolute(output).joinpath(*image.parent.parts[-depth:]), _stem(image)
    kinds = {suffix(each) for each in images_in(image.parent) if _stem(each) == stem}
    first = next((kind for kind in SUFFIXES.values() if kind in kinds), min(kinds))
    if suffix(image) == first or "space" in entities(image):
        return folder, stem
    earlier = read_record(folder / f"{stem}_report.json")  # a result keeps its name
    kept = earlier and Path(earlier["inputs"]["image"]).name == image.name
    return folder, stem if kept else f"{stem}_space-{suffix(image)}"


def _stem(image: Path) -> str:
    *words, _ = image.name.split("_")
    return "_".join(word for word in words if not word.startswith("desc-"))


def adapter(
    dataset: Path, derivatives: Path | None, tell: Callable[[str], None]
) -> Callable[[Job], Job]:
    """Return what makes a job write BIDS files, and use the scan's brain mask if there is one."""
    others = [each for each in sorted(dataset.glob("derivatives/*")) if not is_ours(each)]
    roots = [derivatives] if derivatives else [dataset, *others]

    def adapt(job: Job) -> Job:
        folder, stem = place(job.image, job.folder)

        def fill(value: Any) -> Any:
            if isinstance(value, tuple):
                return tuple(map(fill, value))
            return value and value.replace("{entities}", _stem(job.image))

        inputs = Inputs(**{role: fill(value) for role, value in asdict(job.inputs).items()})
        if inputs.mask is None:
            within = folder.relative_to(job.folder)
            mask = _mask(job.image, [absolute(root) for root in roots], within, tell)
            if derivatives and not mask:  # one that was promised fails if it is absent
                mask = absolute(derivatives / within / f"{_stem(job.image)}_desc-brain_mask.nii.gz")
            inputs = replace(inputs, mask=str(mask) if mask else None)
        return replace(
            job, inputs=inputs, folder=folder, stem=stem, layout=layout, present=in_bids_terms
        )

    return adapt


def _mask(image: Path, roots: list[Path], within: Path, tell: Callable[[str], None]) -> Path | None:
    """Return the brain mask that shares most of an image's entities, and contradicts none."""
    own = entities(image) | {"desc": "brain"}
    spaces = [own["space"]] if "space" in own else [None, "T1w", "orig", suffix(image)]

    def masks(folder: Path) -> list[Path]:
        found = (each for each in images_in(folder) if suffix(each) == "mask")
        return [each for each in found if entities(each).get("desc") == "brain"]

    def agreement(mask: Path) -> int:
        its = entities(mask)
        return len(its) * (its.pop("space", None) in spaces and its.items() <= own.items())

    fitting = []
    for candidates in (masks(root / within) for root in roots):
        if (best := max(map(agreement, candidates), default=0)) > 0:
            fitting.append(next(each for each in candidates if agreement(each) == best))
    if len(fitting) > 1:
        raise UsageError(
            f"{fitting[0]} and {fitting[1]} are both masks; choose with --derivatives DIR"
        )
    if not fitting:
        near = dict.fromkeys([within, Path(within.parts[0], "anat")])
        for unused in [each for root in roots for at in near for each in masks(root / at)][:1]:
            tell(f"Passed over: {unused} is not {image.name}'s by its name; use it with --mask.")
    return next(iter(fitting), None)


def with_channels(job: Job, dataset: Dataset, contrasts: Sequence[str]) -> Job:
    """Add the session's image of each contrast: of several, the one that is named most alike."""
    own, beside = entities(job.image).items(), images_in(job.image.parent)
    for contrast in contrasts:
        found = [each for each in dataset.chosen(beside, contrast) if each != job.image]
        shared = [len(own & entities(each).items()) for each in found]
        best = [each for each, count in zip(found, shared, strict=True) if count == max(shared)]
        if len(best) > 1:
            raise UsageError(
                f"{best[0]} and {best[1].name} both go with {job.image.name}; "
                "choose with --bids-filter-file"
            )
        if best:
            job = replace(
                job, inputs=replace(job.inputs, channel=(*job.inputs.channel, str(*best)))
            )
        else:
            message = f"The session has no {SUFFIXES[contrast]}, so this result was made without."
            job = replace(job, flags=(*job.flags, Flag(f"no-{contrast}", message)))
    return job
