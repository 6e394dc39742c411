"""Conform: a subject's files on one grid, and the classes that they name."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from mrfseg.anatomy.labels import LabelTable
from mrfseg.image import space
from mrfseg.image.values import as_intensities
from mrfseg.image.volume import Volume
from mrfseg.pipeline.classes import by_name, class_table, draw_rois
from mrfseg.settings.method import Settings


@dataclass(frozen=True)
class Subject:
    """Images of one head, on one grid up to flips and permutations of the axes."""

    image: Volume
    mask: Volume | None = None
    roi: Volume | dict[str, Volume] | None = None  # one label map, or a mask for each class name
    exclude: Volume | None = None
    channels: tuple[Volume, ...] = ()
    priors: dict[str, Volume] = field(default_factory=dict)
    truth: Volume | None = None


class Conformed(NamedTuple):
    """A subject whose files all lie on the image's grid, and its classes."""

    subject: Subject
    layers: list[Volume]  # the image and its channels, as intensities
    table: LabelTable
    drawn: Volume | None  # 1 + the row of each voxel of the ROIs


def conform(subject: Subject, settings: Settings) -> Conformed:
    """Bring a subject's files onto one grid, and find which classes they name."""
    subject = _on_one_grid(subject)
    layers = [as_intensities(each) for each in (subject.image, *subject.channels)]
    drawn, table = (None, None) if subject.roi is None else draw_rois(subject.roi)
    count = settings.classes if isinstance(settings.classes, int) else None
    return Conformed(subject, layers, class_table(table, by_name(subject.priors), count), drawn)


def _on_one_grid(subject: Subject) -> Subject:
    """Return the subject with every file in the image's own axis order."""

    def bring(given: Any) -> Any:
        if isinstance(given, dict):
            return {name: bring(each) for name, each in given.items()}
        if isinstance(given, tuple):
            return tuple(map(bring, given))
        return given and space.align(given, subject.image)

    others = {role: bring(given) for role, given in vars(subject).items() if role != "image"}
    return replace(subject, **others)
