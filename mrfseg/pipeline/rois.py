"""Classes as the user draws and names them."""

from collections.abc import Iterable

import numpy as np

from mrfseg import space
from mrfseg.arrays import Bools, Floats, Labels
from mrfseg.errors import InputError, UsageError
from mrfseg.pipeline.frame import Frame
from mrfseg.pipeline.subject import as_intensities, as_labels, as_region
from mrfseg.scan import TISSUES, name_labels
from mrfseg.volume import Volume

LAST_LABEL = 255
_FULL_SCALES = (1, 100, 255)  # how probability maps store certainty


def bind_rois(
    roi: Volume | dict[str, Volume], frame: Frame, mask: Bools
) -> tuple[Labels, dict[int, str], int]:
    """Return the ROI labels inside the mask, their names, and how many voxels fell outside."""
    image = frame.image
    if isinstance(roi, Volume):
        drawn, names = _from_label_map(space.align(roi, image))
        sources = dict.fromkeys(names, roi.name)
    else:
        masks = _by_name(roi)
        if len(masks) < 2:
            raise UsageError("ROIs must cover at least two classes; give NAME=FILE for each")
        names = _number(masks)
        sources = {label: masks[name].name for label, name in names.items()}
        drawn = _from_masks({label: masks[name] for label, name in names.items()}, names, image)
    rois = frame.crop(drawn) * mask
    sizes = np.bincount(rois[rois != 0], minlength=LAST_LABEL + 1)
    for label, name in names.items():
        if sizes[label] < 2:
            raise InputError(
                f"{sources[label]}: class {name} has {sizes[label]} "
                f"voxel{'' if sizes[label] else 's'} inside the mask; draw at least 2"
            )
    return rois, names, int(np.count_nonzero(drawn) - sizes.sum())


def bind_priors(priors: dict[str, Volume], frame: Frame, mask: Bools) -> dict[str, Floats]:
    """Return probabilities from 0 to 1 by class name, whichever scale they were stored on."""
    maps = {}
    for name, volume in _by_name(priors).items():
        data = as_intensities(space.align(volume, frame.image)).data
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


def _by_name(volumes: dict[str, Volume]) -> dict[str, Volume]:
    """Return volumes sorted by class name, with the tissues' names in capitals."""
    if len({name.lower() for name in volumes}) < len(volumes):
        raise UsageError(f"a class is named twice in {', '.join(volumes)}; name each once")
    for name in volumes:
        if not name or not name.isprintable() or set(name) & set("/\\"):
            raise UsageError(f"{name!r} cannot name a class: names become part of file names")
    tissues = {name.lower(): name for name in TISSUES.values()}
    return dict(sorted((tissues.get(name.lower(), name), each) for name, each in volumes.items()))


def _number(names: Iterable[str]) -> dict[int, str]:
    """Give the tissues their own numbers, and other classes the following ones in order."""
    tissues = {label: name for label, name in TISSUES.items() if name in names}
    others = [name for name in names if name not in tissues.values()]
    return tissues | dict(enumerate(others, len(TISSUES) + 1 if tissues else 1))


def _from_label_map(volume: Volume) -> tuple[Labels, dict[int, str]]:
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
    return data.astype(np.uint8, copy=False), name_labels(labels)


def _from_masks(masks: dict[int, Volume], names: dict[int, str], image: Volume) -> Labels:
    drawn = np.zeros(image.grid, np.uint8, order="F")
    for label, volume in masks.items():
        region = as_region(space.align(volume, image))
        if (clash := region & (drawn != 0)).any():
            other = int(drawn[clash].min())
            raise InputError(
                f"{volume.name}: the ROI of {names[label]} overlaps that of {names[other]} in "
                f"{np.count_nonzero(drawn[clash] == other)} voxels; give each voxel to one class"
            )
        np.copyto(drawn, np.uint8(label), where=region)
    return drawn
