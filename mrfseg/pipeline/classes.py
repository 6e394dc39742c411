"""Classes as the user draws and names them."""

import re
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
_UNNAMED = r"Segment[ _]?\d+"  # as 3D Slicer calls a new segment
_PATCH = 9  # voxels in the smallest dab of a brush
_SLIGHT = 0.25  # a value out of sequence is stray with under this share of a tissue's voxels


def named_rois(roi: Volume | dict[str, Volume]) -> Volume | dict[str, Volume]:
    """Return a mask for each class wherever a file names its segments, else one label map."""
    if isinstance(roi, dict):
        return {name: _segments(each).get(spelling(name), each) for name, each in roi.items()}
    if not roi.segments:
        return roi
    masks = _segments(roi)
    if len(masks) < 2:
        raise _too_few(roi, len(masks))
    if not all(re.fullmatch(_UNNAMED, name) for name in masks):
        return masks
    if roi.data.ndim == 3:
        return roi.holding(roi.data)
    drawn = draw_rois({f"{n:03} ({name})": each for n, (name, each) in enumerate(masks.items())})[0]
    return replace(drawn, name=roi.name)


def as_numbered(volume: Volume) -> Volume:
    """Return a label map in which segments named after tissues have those tissues' numbers."""
    masks = _segments(volume)
    if not masks.keys() & set(TISSUES.names.values()):
        return volume
    drawn, table = _from_masks(masks)
    return replace(
        drawn, data=np.array([0, *table.numbers], np.uint8)[drawn.data], name=volume.name
    )


def draw_rois(
    roi: Volume | dict[str, Volume], count: int | None = None
) -> tuple[Volume, LabelTable]:
    """Return the ROIs' table, and a map with 1 + the row of each voxel that was drawn."""
    if isinstance(roi, Volume):
        return _from_label_map(roi, count)
    masks = by_name(roi)
    if len(masks) < 2:
        raise UsageError("ROIs must cover at least two classes; give NAME=FILE for each")
    return _from_masks(masks)


def _from_masks(masks: dict[str, Volume]) -> tuple[Volume, LabelTable]:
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


def _segments(volume: Volume) -> dict[str, Volume]:
    """Return a mask for each name. An empty segment is a leftover, unless it names a tissue."""
    layers, regions = volume.data.reshape(*volume.grid, -1), dict[str, Bools]()
    for name, layer, value in volume.segments:
        # Equal layers are read as one.
        region, name = layers[..., min(layer, layers.shape[3] - 1)] == value, spelling(name)
        if region.any() or name in TISSUES.names.values():
            regions[name] = regions.get(name, False) | region
    return {name: volume.holding(region) for name, region in regions.items()}


def _from_label_map(volume: Volume, count: int | None) -> tuple[Volume, LabelTable]:
    data = as_labels(volume)
    flat = data.ravel("K")
    values, sizes = np.unique(flat[flat != 0], return_counts=True)
    labels = [int(label) for label in values]
    if stray := [label for label in labels if not 0 < label <= LAST_LABEL]:
        raise InputError(
            f"{volume.name} holds the value {stray[-1]}; number the classes from 1 to {LAST_LABEL}"
        )
    if len(labels) < 2:
        raise _too_few(volume, len(labels))
    if count != len(labels):
        _refuse_strays(volume, dict(zip(labels, sizes.tolist(), strict=True)))
    rows = np.zeros(LAST_LABEL + 1, np.uint8)
    rows[labels] = np.arange(len(labels)) + 1
    drawn = np.zeros_like(data, np.uint8)
    drawn[data != 0] = rows[data[data != 0].astype(int)]
    return volume.holding(drawn), LabelTable.numbered(labels)


def _refuse_strays(volume: Volume, sizes: dict[int, int]) -> None:
    """Refuse a value beyond the tissues' that is a speck, or slight and out of sequence."""
    tissues = [sizes[label] for label in TISSUES.numbers if label in sizes]
    for label, size in sizes.items():
        if label in TISSUES.numbers or len(tissues) < 2:
            continue
        speck = size < min(_PATCH, max(tissues) / 2)
        if speck or (label - 1 not in sizes and size < _SLIGHT * max(tissues)):
            raise InputError(
                f"{volume.name} holds the value {label} in only {size} of its voxels, like "
                f"a slip of the brush; erase it, or add --classes {len(sizes)} if it is a class"
            )


def _too_few(volume: Volume, count: int) -> InputError:
    return InputError(
        f"{volume.name} marks {'one' if count else 'no'} class; label at least two, "
        "or give --roi NAME=FILE for each class"
    )
