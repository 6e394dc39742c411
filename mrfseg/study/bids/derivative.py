"""Results as a BIDS derivative: in RAS order, with BIDS's numbers, names and sidecars."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mrfseg import __version__
from mrfseg.anatomy.labels import BIDS, LESION, TISSUES, LabelTable
from mrfseg.errors import InputError, UsageError
from mrfseg.image import space
from mrfseg.image.scan import Frame
from mrfseg.image.volume import Volume
from mrfseg.image.writing import encode
from mrfseg.report.text import tsv
from mrfseg.study.bids.dataset import SUFFIXES
from mrfseg.study.format1 import adopt_shared
from mrfseg.study.layouts import Makers, fractions, map_maker, requested, volume_table
from mrfseg.study.store import Entry

if TYPE_CHECKING:
    from mrfseg.pipeline.assemble import Segmentation
    from mrfseg.settings.run import Outputs

DESCRIPTION = "dataset_description.json"
_LONG_NAMES = {"GM": "Gray Matter", "WM": "White Matter", "CSF": "Cerebrospinal Fluid"}
_NOT_BIDS = ("summary*", "*_report.*", "*_thumbnail.png", "*_volumes.tsv", "failed")


def in_bids_terms(segmentation: Segmentation) -> Segmentation:
    """Return a result with BIDS's numbers, and in RAS order, which sMRIPrep takes for granted."""
    names = [label.name for label in segmentation.table]
    if set(names) - {LESION} != set(TISSUES.names.values()):
        raise InputError(f"BIDS output needs the classes CSF, GM and WM, not {', '.join(names)}")
    theirs = {label.name: label.number for label in BIDS}
    numbers = np.zeros(256, np.uint8)
    numbers[segmentation.table.numbers] = [theirs[name] for name in names]
    labels, anatomy = segmentation.labels, segmentation.anatomy
    return replace(
        segmentation,
        labels=_in_ras(labels.holding(numbers[labels.data])),
        # The rows keep their order, which the model and the histograms share.
        table=LabelTable(each._replace(number=theirs[each.name]) for each in segmentation.table),
        classes=[replace(each, label=theirs[each.name]) for each in segmentation.classes],
        maps={
            name: partial(lambda make: _in_ras(make()), make)
            for name, make in segmentation.maps.items()
        },
        anatomy=anatomy
        and replace(
            anatomy, labels=_in_ras(anatomy.labels), intracranial=_in_ras(anatomy.intracranial)
        ),
    )


def _in_ras(volume: Volume) -> Volume:
    affine = Frame(volume, (slice(0, None),) * 3, None).affine
    if affine is None or (affine == volume.affine).all():
        return volume
    return replace(volume, data=space.ras(volume), affine=affine, header=None)


def layout(segmentation: Segmentation, outputs: Outputs) -> Makers:
    """Return a dseg, a probseg for each tissue, and what the atlas and the options add."""
    makers: Makers = {"dseg.nii.gz": partial(encode, segmentation.labels, labels=True)}
    for each in (each for each in segmentation.classes if each.name != LESION):
        makers[f"label-{each.name}_probseg.nii.gz"] = partial(fractions, segmentation, each)
    for name in requested(segmentation, outputs):
        ending = f"desc-{name}_{SUFFIXES[segmentation.settings.contrast]}"
        makers[f"{ending}.nii.gz"] = map_maker(segmentation, name)
        makers[f"{ending}.json"] = _sidecar(SkullStripped=name != "bias").encode
    if anatomy := segmentation.anatomy:
        meaning = "The skull's cavity: brain and CSF."
        makers |= {
            "desc-structures_dseg.nii.gz": partial(encode, anatomy.labels, labels=True),
            "desc-structures_dseg.tsv": _lookup(anatomy.table).encode,
            "desc-brain_mask.nii.gz": partial(encode, anatomy.intracranial, labels=True),
            "desc-brain_mask.json": _sidecar(Type="Brain", Description=meaning).encode,
        }
    return makers | volume_table(segmentation)


def is_ours(folder: Path) -> bool:
    """Return whether a folder is a dataset that mrfseg made."""
    with suppress(OSError):
        return bool(re.search(rb'"Name":\s*"mrfseg"', (folder / DESCRIPTION).read_bytes()))
    return False


def describe(dataset: Path, output: Path, overwrite: bool) -> None:
    """Write the files that make `output` a derivative dataset, unless it is someone else's."""
    described = (output / DESCRIPTION).exists()
    if output.resolve() == dataset.resolve() or (described and not is_ours(output)):
        raise UsageError(f"{output}: holds another dataset; try {dataset / 'derivatives/mrfseg'}")
    tissues = [
        {"index": x.number, "name": _LONG_NAMES.get(x.name, x.name.title())}
        | {"abbreviation": x.name, "color": x.hex}
        for x in BIDS
    ]
    files = {"dseg.tsv": tsv(tissues), ".bidsignore": "".join(f"{line}\n" for line in _NOT_BIDS)}
    files["dseg.json"] = _sidecar(Description="Each voxel's tissue, or its structure.")
    files["probseg.json"] = _sidecar(Description="Each voxel's fraction of one tissue.")
    if not described:  # authors and a licence may have been added since
        files[DESCRIPTION] = _json(
            Name="Tissue segmentation by mrfseg",
            BIDSVersion="1.10.0",
            DatasetType="derivative",
            GeneratedBy=[{"Name": "mrfseg", "Version": __version__}],
        )
    for name, text in files.items():
        adopt_shared(Entry(output, name))
        Entry(output, name).share(text.encode(), overwrite)


def _lookup(table: LabelTable) -> str:
    return tsv([{"index": x.number, "name": x.name, "color": x.hex} for x in table])


def _sidecar(**fields: Any) -> str:
    return _json(**fields, SpatialReference="orig")


def _json(**fields: Any) -> str:
    return f"{json.dumps(fields, indent=2)}\n"
