"""Classes as the user draws and names them."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from mrfseg._arrays import Bools, Floats, Labels
from mrfseg.anatomy.labels import LAST_LABEL, TISSUES, LabelTable, spelling
from mrfseg.errors import InputError, UsageError
from mrfseg.image.scan import Frame
from mrfseg.image.values import as_intensities, as_labels, as_region
from mrfseg.image.volume import Volume

_FULL_SCALES = (1, 100, 255)  # how probability maps store certainty


def draw_rois(roi: Volume | dict[str, Volume]) -> tuple[Volume, LabelTable]:
    """Return the ROIs' table, and a map with 1 + the row of each voxel that was drawn."""
    if isinstance(roi, Volume):
        return _from_label_map(roi)
    masks = by_name(roi)
    if len(masks) < 2:
        raise UsageError("ROIs must cover at least two classes; give NAME=FILE for each")
    table = LabelTable.named(masks)
    first = masks[table[0].name]
    drawn = np.zeros(first.grid, np.uint8, order="F")
    for row, label in enumerate(table, 1):
        region = as_region(masks[label.name])
        if (clash := region & (drawn != 0)).any():
            other = int(drawn[clash].min())
            raise InputError(
                f"{masks[label.name].name}: the ROI of {label.name} overlaps that of "
                f"{table[other - 1].name} in {np.count_nonzero(drawn[clash] == other)} voxels; "
                "give each voxel to one class"
            )
        np.copyto(drawn, np.uint8(row), where=region)
    return replace(first.holding(drawn), name="the ROIs"), table


def crop_rois(drawn: Volume, table: LabelTable, frame: Frame, mask: Bools) -> Labels:
    """Return the ROIs inside the mask, if enough of each is there."""
    rois = frame.crop(drawn.data) * mask
    for label, size in zip(table, np.bincount(rois[rois != 0], minlength=256)[1:], strict=False):
        if size < 2:
            raise InputError(
                f"{drawn.name}: class {label.name} has {size} voxel{'' if size else 's'} inside "
                "the mask; draw at least 2"
            )
    return rois


def class_table(drawn: LabelTable | None, priors: Collection[str], count: int | None) -> LabelTable:
    """Return the ROIs' classes, else those of a full set of priors, else numbered ones."""
    if drawn and count not in (None, len(drawn)):
        raise UsageError(f"the ROIs have {len(drawn)} classes, not {count}; omit --classes")
    table = drawn or LabelTable.numbered(range(1, 1 + (count or len(TISSUES))))
    unknown = [name for name in priors if name not in table.names.values()]
    if unknown and not drawn and len(priors) == len(table):
        return LabelTable.named(priors)
    if unknown:
        raise InputError(
            f"the prior {unknown[0]} is for none of the classes {', '.join(table.names.values())}; "
            "rename it, or give --classes N with a prior for each class"
        )
    return table


def crop_priors(priors: dict[str, Volume], frame: Frame, mask: Bools) -> dict[str, Floats]:
    """Return probabilities from 0 to 1 by class name, whichever scale they were stored on."""
    maps = {}
    for name, volume in by_name(priors).items():
        data = as_intensities(volume).data
        if data.ndim == 4:
            raise InputError(f"{volume.name} holds colours; give a grey probability map")
        maps[name] = np.nan_to_num(frame.crop(data, np.float32), posinf=0).clip(0) * mask
        if not maps[name].any():
            raise InputError(f"{volume.name} is zero throughout the mask; give a probability map")
        if 2 <= maps[name].max() < 20 and (maps[name] % 1 == 0).all():
            raise InputError(f"{volume.name} holds labels; give a probability map for each class")
    peak = max((float(each.max()) for each in maps.values()), default=0)
    scale = next((full for full in _FULL_SCALES if peak < 1.2 * full), peak)
    return {name: np.minimum(each / np.float32(scale), 1) for name, each in maps.items()}


def by_name(volumes: dict[str, Volume]) -> dict[str, Volume]:
    """Return volumes sorted by class name, with the tissues' names in capitals."""
    if len({spelling(name).lower() for name in volumes}) < len(volumes):
        raise UsageError(f"a class is named twice in {', '.join(volumes)}; name each once")
    for name in volumes:
        if not name or not name.isprintable() or set(name) & set("/\\"):
            raise UsageError(f"{name!r} cannot name a class: names become part of file names")
    return dict(sorted((spelling(name), each) for name, each in volumes.items()))


def _from_label_map(volume: Volume) -> tuple[Volume, LabelTable]:
    data = as_labels(volume)
    flat = data.ravel("K")
    labels = [int(label) for label in np.unique(flat[flat != 0])]
    if stray := [label for label in labels if not 0 < label <= LAST_LABEL]:
        raise InputError(
            f"{volume.name} holds the value {stray[-1]}; number the classes from 1 to {LAST_LABEL}"
        )
    if len(labels) < 2:
        raise InputError(
            f"{volume.name} marks {'one' if labels else 'no'} class; label at least two, "
            "or give --roi NAME=FILE for each class"
        )
    rows = np.zeros(LAST_LABEL + 1, np.uint8)
    rows[labels] = np.arange(len(labels)) + 1
    drawn = np.zeros_like(data, np.uint8)
    drawn[data != 0] = rows[data[data != 0].astype(int)]
    return volume.holding(drawn), LabelTable.numbered(labels)
