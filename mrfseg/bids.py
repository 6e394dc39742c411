"""Finding the scans of a BIDS dataset, and writing results as a derivative of it."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mrfseg import __version__, io, report
from mrfseg.batch import files
from mrfseg.batch.job import Job
from mrfseg.batch.layouts import Makers, fractions, map_maker, requested
from mrfseg.batch.plan import locate
from mrfseg.batch.study import Place
from mrfseg.errors import InputError, UsageError
from mrfseg.report.palette import hex_colours
from mrfseg.result import Segmentation
from mrfseg.scan import TISSUES
from mrfseg.settings.run import Inputs, Outputs

SUFFIXES = {"t1": "T1w", "t2": "T2w", "pd": "PDw", "flair": "FLAIR"}
# BIDS's own numbers and names, by ours.
LABELS = {
    "GM": (1, "Gray Matter"),
    "WM": (2, "White Matter"),
    "CSF": (3, "Cerebrospinal Fluid"),
    "lesion": (7, "Lesion"),
}
_NOT_BIDS = ("summary.*", "*_report.*", "*_thumbnail.png", "failed/")


def find_images(dataset: Path, participants: Sequence[str], contrast: str) -> list[Path]:
    """Return the magnitude images of one contrast, for the participants or else for all."""
    suffix = SUFFIXES[contrast]
    images = sorted(
        path
        for pattern in ("sub-*/anat", "sub-*/ses-*/anat")
        for extension in (".nii", ".nii.gz")
        for path in dataset.glob(f"{pattern}/sub-*_{suffix}{extension}")
        if not re.search(r"_part-(?!mag_)", path.name)
    )
    if not images:
        raise InputError(f"{dataset}: has no sub-*/anat/*_{suffix}.nii.gz; name a BIDS dataset")
    owners = {image: image.relative_to(dataset).parts[0] for image in images}
    wanted = {f"sub-{label.removeprefix('sub-')}" for label in participants}
    if absent := sorted(wanted - set(owners.values())):
        raise UsageError(f"{dataset}: has no {suffix} image of {', '.join(absent)}")
    return [image for image in images if not wanted or owners[image] in wanted]


def place(image: Path, output: Path) -> Place:
    """Return the folder and stem of an image's result: its entities, less any `desc`."""
    *entities, _ = io.stem(image).split("_")
    depth = 3 if image.parent.parent.name.startswith("ses-") else 2
    stem = "_".join(entity for entity in entities if not entity.startswith("desc-"))
    return locate(output).joinpath(*image.parent.parts[-depth:]), stem


def adapt(job: Job, dataset: Path, derivatives: Path | None) -> Job:
    """Return a job that writes BIDS files, and uses the scan's brain mask if there is one."""
    folder, stem = place(job.image, job.folder)

    def fill(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(fill, value))
        return value and value.replace("{entities}", stem)

    inputs = Inputs(**{role: fill(value) for role, value in asdict(job.inputs).items()})
    if inputs.mask is None:
        within = folder.relative_to(job.folder) / f"{stem}_desc-brain_mask"
        inputs = replace(inputs, mask=_find_mask(within, dataset, derivatives))
    return replace(job, inputs=inputs, folder=folder, stem=stem, layout=layout)


def _find_mask(within: Path, dataset: Path, derivatives: Path | None) -> str | None:
    roots = [derivatives] if derivatives else [dataset, *sorted(dataset.glob("derivatives/*"))]
    options = [locate(f"{root / within}{end}") for root in roots for end in (".nii.gz", ".nii")]
    masks = [path for path in options if path.exists() or path.is_symlink()]
    if len(masks) > 1:
        raise UsageError(f"{masks[0]} and {masks[1]} are both masks; choose with --derivatives DIR")
    if masks:
        return str(masks[0])
    return str(options[0]) if derivatives else None  # one that was promised fails if it is absent


def layout(segmentation: Segmentation, outputs: Outputs) -> Makers:
    """Return a dseg with BIDS's numbers, and a probseg for each tissue."""
    labels = segmentation.labels
    ours = {summary.name: summary for summary in segmentation.classes}
    if ours.keys() - {"lesion"} != set(TISSUES.values()):
        raise InputError(f"BIDS output needs the classes CSF, GM and WM, not {', '.join(ours)}")
    numbers = np.zeros(256, np.uint8)
    numbers[[summary.label for summary in ours.values()]] = [LABELS[name][0] for name in ours]
    suffix = SUFFIXES[segmentation.settings.contrast]
    return {
        "dseg.nii.gz": partial(io.encode, labels.holding(numbers[labels.data]), labels=True),
        **{
            f"label-{name}_probseg.nii.gz": partial(fractions, segmentation, ours[name])
            for name in TISSUES.values()
        },
        **{
            f"desc-{name}_{suffix}.nii.gz": map_maker(segmentation, name)
            for name in requested(segmentation, outputs)
        },
    }


def describe(dataset: Path, output: Path) -> None:
    """Write the files that make `output` a derivative dataset, unless it is someone else's."""
    description = output / "dataset_description.json"
    if output.resolve() == dataset.resolve() or (
        description.exists() and b'"Name": "mrfseg"' not in description.read_bytes()
    ):
        raise UsageError(f"{output}: holds another dataset; try {dataset / 'derivatives/mrfseg'}")
    about = {
        "Name": "Tissue segmentation by mrfseg",
        "BIDSVersion": "1.10.0",
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": "mrfseg", "Version": __version__}],
    }
    if not description.exists():  # authors and a licence may have been added since
        files.share(description, f"{json.dumps(about, indent=2)}\n".encode())
    colours = hex_colours({index: name for name, (index, _) in LABELS.items()})
    rows = [
        {"index": index, "name": name, "abbreviation": short, "color": colours[index]}
        for short, (index, name) in LABELS.items()
    ]
    files.share(output / "dseg.tsv", report.tsv(rows).encode())
    files.share(output / ".bidsignore", "".join(f"{line}\n" for line in _NOT_BIDS).encode())
