"""Which files a result has, and what follows `<stem>_` in their names."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from mrfseg import io, report
from mrfseg.errors import InputError
from mrfseg.report.palette import colours
from mrfseg.result import ClassSummary, Segmentation
from mrfseg.settings.run import Outputs

Makers = dict[str, Callable[[], bytes]]  # by the ending of each file's name
Layout = Callable[[Segmentation, Outputs], Makers]

_COLOUR_TABLES = {"itksnap": "itksnap.label", "fsleyes": "fsleyes.lut", "freeview": "freeview.txt"}


def standard(segmentation: Segmentation, outputs: Outputs) -> Makers:
    """Return the volumes under our names or FAST's."""
    classes = {summary.label: summary.name for summary in segmentation.classes}
    suffix = ".png" if segmentation.labels.picture else ".nii.gz"
    colour = colours(classes)
    palette = [colour.get(label, (0, 0, 0)) for label in range(max(classes) + 1)]
    labels = cache(partial(io.encode, segmentation.labels, suffix, labels=True, palette=palette))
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
            if summary.label in segmentation.fit.names:  # a lesion has no fractions
                makers[f"pve_{index}.nii.gz"] = partial(fractions, segmentation, summary)
            if f"posterior_{summary.name}" in names:
                names[f"posterior_{summary.name}"] = f"prob_{index}"
    makers |= {f"{ending}.nii.gz": map_maker(segmentation, name) for name, ending in names.items()}
    if outputs.write_colours:
        makers |= {
            ending: report.colour_table(classes, viewer).encode
            for viewer, ending in _COLOUR_TABLES.items()
        }
    return makers


def requested(segmentation: Segmentation, outputs: Outputs) -> list[str]:
    """Return the names of the maps that the user asked for."""
    names = [name for name in ("bias", "corrected", "edges") if getattr(outputs, f"write_{name}")]
    for name in names:
        if name not in segmentation.maps:
            raise InputError(f"these settings make no {name} map; leave out --write-{name}")
    return names


def fractions(segmentation: Segmentation, summary: ClassSummary) -> bytes:
    """Return a class's fractions, or else its posteriors, or else 1 where it is the label."""
    labels, maps = segmentation.labels, segmentation.maps
    if soft := maps.get(f"pve_{summary.name}") or maps.get(f"posterior_{summary.name}"):
        return io.encode(soft())
    return io.encode(labels.holding((labels.data == summary.label).astype(np.float32)))


def map_maker(segmentation: Segmentation, name: str) -> Callable[[], bytes]:
    """Return a function that builds one map and encodes it, so that few are in memory at once."""
    return lambda: io.encode(segmentation.maps[name]())
