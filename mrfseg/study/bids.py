"""Finding the scans of a BIDS dataset, and writing results as a derivative of it."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mrfseg import __version__
from mrfseg.anatomy.labels import BIDS, TISSUES
from mrfseg.errors import InputError, UsageError
from mrfseg.image import names
from mrfseg.image.names import absolute
from mrfseg.image.writing import encode
from mrfseg.report.text import tsv
from mrfseg.settings.run import Inputs, Outputs
from mrfseg.study.format1 import adopt_shared
from mrfseg.study.job import Job
from mrfseg.study.layouts import Makers, fractions, map_maker, requested
from mrfseg.study.store import Entry
from mrfseg.study.summary import Place

if TYPE_CHECKING:
    from mrfseg.pipeline.assemble import Segmentation

SUFFIXES = {"t1": "T1w", "t2": "T2w", "pd": "PDw", "flair": "FLAIR"}
_LONG_NAMES = {"GM": "Gray Matter", "WM": "White Matter", "CSF": "Cerebrospinal Fluid"}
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
    *entities, _ = names.stem(image).split("_")
    depth = 3 if image.parent.parent.name.startswith("ses-") else 2
    stem = "_".join(entity for entity in entities if not entity.startswith("desc-"))
    return absolute(output).joinpath(*image.parent.parts[-depth:]), stem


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
    options = [absolute(f"{root / within}{end}") for root in roots for end in (".nii.gz", ".nii")]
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
    if ours.keys() - {"lesion"} != set(TISSUES.names.values()):
        raise InputError(f"BIDS output needs the classes CSF, GM and WM, not {', '.join(ours)}")
    theirs = {label.name: label.number for label in BIDS}
    numbers = np.zeros(256, np.uint8)
    numbers[[summary.label for summary in ours.values()]] = [theirs[name] for name in ours]
    suffix = SUFFIXES[segmentation.settings.contrast]
    return {
        "dseg.nii.gz": partial(encode, labels.holding(numbers[labels.data]), labels=True),
        **{
            f"label-{name}_probseg.nii.gz": partial(fractions, segmentation, ours[name])
            for name in TISSUES.names.values()
        },
        **{
            f"desc-{name}_{suffix}.nii.gz": map_maker(segmentation, name)
            for name in requested(segmentation, outputs)
        },
    }


def describe(dataset: Path, output: Path, overwrite: bool) -> None:
    """Write the files that make `output` a derivative dataset, unless it is someone else's."""
    description = output / "dataset_description.json"
    if output.resolve() == dataset.resolve() or (
        description.exists() and not re.search(rb'"Name":\s*"mrfseg"', description.read_bytes())
    ):
        raise UsageError(f"{output}: holds another dataset; try {dataset / 'derivatives/mrfseg'}")
    about = {
        "Name": "Tissue segmentation by mrfseg",
        "BIDSVersion": "1.10.0",
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": "mrfseg", "Version": __version__}],
    }
    rows = [
        {
            "index": label.number,
            "name": _LONG_NAMES.get(label.name, label.name.title()),
            "abbreviation": label.name,
            "color": label.hex,
        }
        for label in BIDS
    ]
    files = {"dseg.tsv": tsv(rows), ".bidsignore": "".join(f"{line}\n" for line in _NOT_BIDS)}
    if not description.exists():  # authors and a licence may have been added since
        files[description.name] = f"{json.dumps(about, indent=2)}\n"
    for name, text in files.items():
        adopt_shared(Entry(output, name))
        Entry(output, name).share(text.encode(), overwrite)
