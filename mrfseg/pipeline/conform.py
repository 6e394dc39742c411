"""Conform: a subject's files on one grid, and the classes that they name."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mrfseg.anatomy.labels import LabelTable
from mrfseg.errors import InputError
from mrfseg.image import space
from mrfseg.image.channels import Channel, bring_channel
from mrfseg.image.resampling import bring_labels, bring_map, bring_mask
from mrfseg.image.values import as_contrasts, as_region
from mrfseg.image.volume import Volume
from mrfseg.pipeline.classes import as_numbered, by_name, class_table, draw_rois, named_rois
from mrfseg.settings.method import Settings

_DARK = 0.05  # below this share of an image's bright tissue lies its background
_MISSED = 0.7  # a mask in its place is mostly bright, or if it is loose, holds most that is bright


@dataclass(frozen=True)
class Subject:
    """Images of one head, each on any grid."""

    image: Volume
    mask: Volume | None = None
    roi: Volume | dict[str, Volume] | None = None  # one label map, or a mask for each class name
    exclude: Volume | None = None
    channels: tuple[Volume, ...] = ()
    priors: dict[str, Volume] = field(default_factory=dict)
    truth: Volume | None = None
    parcellation: Volume | None = None


class Conformed(NamedTuple):
    """A subject whose files all lie on the image's grid, and its classes."""

    subject: Subject
    channels: list[Channel]  # how those came there
    table: LabelTable
    drawn: Volume | None  # 1 + the row of each voxel of the ROIs


def conform(subject: Subject, settings: Settings) -> Conformed:
    """Bring a subject's files onto one grid, and find which classes they name."""
    subject, channels = _on_one_grid(subject, settings)
    count = settings.classes if isinstance(settings.classes, int) else None
    drawn, table = (None, None) if subject.roi is None else draw_rois(subject.roi, count)
    return Conformed(subject, channels, class_table(table, by_name(subject.priors), count), drawn)


def _on_one_grid(subject: Subject, settings: Settings) -> tuple[Subject, list[Channel]]:
    """Return the subject with every file on the image's grid, and how its channels came there."""
    image, *others = (
        each for given in (subject.image, *subject.channels) for each in as_contrasts(given)
    )
    roi = subject.roi and named_rois(subject.roi)
    mask = subject.mask and bring_mask(subject.mask, image)
    truth = subject.truth and bring_labels(as_numbered(subject.truth), image)
    for given, brought in ((subject.mask, mask), (subject.truth, truth)):
        if given and brought and not space.is_same_grid(given, image):
            _check_overlap(brought, image)
    if isinstance(roi, dict):
        roi = {name: bring_mask(each, image) for name, each in roi.items()}
    elif roi:
        roi = bring_labels(roi, image)
    exclude = subject.exclude and bring_mask(subject.exclude, image)
    priors = {name: bring_map(each, image) for name, each in subject.priors.items()}
    channels = [bring_channel(each, image, settings.register) for each in others]
    volumes = tuple(each.volume for each in channels)
    return Subject(image, mask, roi, exclude, volumes, priors, truth), channels


def _check_overlap(brain: Volume, image: Volume) -> None:
    """Refuse a region that lies on the background and leaves out much of the image."""
    step = (slice(None, None, 2),) * 3
    marked, values = as_region(brain)[step], np.abs(np.nan_to_num(image.data[step] * 1.0))
    values = values.max(axis=3) if values.ndim == 4 else values
    bright = values > _DARK * np.quantile(values[values >= values.mean()], 0.9)
    shared = np.count_nonzero(marked & bright)
    if shared < _MISSED * min(marked.sum(), bright.sum()):
        raise InputError(
            f"{brain.name} misses the brain: {1 - shared / marked.sum():.0%} of it lies on the "
            f"background of {image.name}; check that it is that image's, or correct its header"
        )
