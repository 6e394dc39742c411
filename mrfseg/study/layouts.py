"""Which files a result has, and what follows `<stem>_` in their names."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from mrfseg.anatomy.labels import LESION
from mrfseg.errors import InputError
from mrfseg.image.writing import encode
from mrfseg.report.records import volume_rows
from mrfseg.report.text import colour_table, tsv
from mrfseg.settings.run import Outputs

if TYPE_CHECKING:
    from mrfseg.pipeline.assemble import ClassSummary, Segmentation

Makers = dict[str, Callable[[], bytes]]  # by the ending of each file's name
Layout = Callable[["Segmentation", Outputs], Makers]

_COLOUR_TABLES = {"itksnap": "itksnap.label", "fsleyes": "fsleyes.lut", "freeview": "freeview.txt"}


def standard(segmentation: Segmentation, outputs: Outputs) -> Makers:
    """Return the volumes under our names or FAST's."""
    suffix = ".png" if segmentation.labels.picture else ".nii.gz"
    colour = segmentation.table.colours
    palette = [colour.get(label, (0, 0, 0)) for label in range(max(colour) + 1)]
    labels = cache(partial(encode, segmentation.labels, suffix, labels=True, palette=palette))
    fast = outputs.layout == "fast"
    kinds = ("pve_", "posterior_") if outputs.write_fractions and not fast else "posterior_"
    maps = [name for name in segmentation.maps if name.startswith(kinds)]
    names = {name: name for name in [*maps, *requested(segmentation, outputs)]}
    makers: Makers = {
        f"{end}{suffix}": labels for end in (["seg", "pveseg"] if fast else ["labels"])
    }
    if fast:
        names |= {"corrected": "restore"} if outputs.write_corrected else {}
        for index, summary in enumerate(segmentation.classes):
            if (
                index + 1 < len(segmentation.classes) or summary.name != LESION
            ):  # a lesion has no fractions
                makers[f"pve_{index}.nii.gz"] = partial(fractions, segmentation, summary)
            if summary.name == "WM":
                makers["wmseg.nii.gz"] = partial(_mask_of, segmentation, summary)  # for epi_reg
            if f"posterior_{summary.name}" in names:
                names[f"posterior_{summary.name}"] = f"prob_{index}"
    makers |= {f"{ending}.nii.gz": map_maker(segmentation, name) for name, ending in names.items()}
    tables = {"": segmentation.table}
    if anatomy := segmentation.anatomy:
        tables["structures_"] = anatomy.table
        makers |= {
            "structures.nii.gz": partial(encode, anatomy.labels, labels=True),
            "intracranial.nii.gz": partial(encode, anatomy.intracranial, labels=True),
        }
    makers |= volume_table(segmentation)
    if outputs.write_colours:
        makers |= {
            f"{kind}{ending}": colour_table(table, viewer).encode
            for kind, table in tables.items()
            for viewer, ending in _COLOUR_TABLES.items()
        }
    return makers


def volume_table(segmentation: Segmentation) -> Makers:
    """Return the table of volumes, if it would have more than the classes."""
    wanted = segmentation.anatomy or segmentation.parcels
    return {"volumes.tsv": tsv(volume_rows(segmentation)).encode} if wanted else {}


def requested(segmentation: Segmentation, outputs: Outputs) -> list[str]:
    """Return the names of the maps that the user asked for."""
    names = [
        name
        for name in ("bias", "corrected", "brain", "edges")
        if getattr(outputs, f"write_{name}")
    ]
    for name in names:
        if name not in segmentation.maps:
            raise InputError(f"these settings make no {name} map; leave out --write-{name}")
    return names


def fractions(segmentation: Segmentation, summary: ClassSummary) -> bytes:
    """Return a class's fractions, or else its posteriors, or else 1 where it is the label."""
    labels, maps = segmentation.labels, segmentation.maps
    if soft := maps.get(f"pve_{summary.name}") or maps.get(f"posterior_{summary.name}"):
        return encode(soft())
    return encode(labels.holding((labels.data == summary.label).astype(np.float32)))


def _mask_of(segmentation: Segmentation, summary: ClassSummary) -> bytes:
    labels = segmentation.labels
    return encode(labels.holding(labels.data == summary.label), labels=True)


def map_maker(segmentation: Segmentation, name: str) -> Callable[[], bytes]:
    """Return a function that builds one map and encodes it, so that few are in memory at once."""
    return lambda: encode(segmentation.maps[name]())
