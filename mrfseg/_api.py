"""`segment` and `evaluate` for Python, on paths, nibabel images and arrays alike."""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from inspect import signature
from typing import Any

import numpy as np
from nibabel.spatialimages import SpatialImage
from numpy.typing import ArrayLike

from mrfseg.errors import UsageError
from mrfseg.image.formats.neuro import from_nibabel
from mrfseg.image.names import stem
from mrfseg.image.reading import read
from mrfseg.image.scores import Scores
from mrfseg.image.volume import Volume, from_array
from mrfseg.pipeline import stages
from mrfseg.pipeline.assemble import Segmentation
from mrfseg.pipeline.conform import Subject
from mrfseg.settings.config import load, spared
from mrfseg.settings.method import Settings
from mrfseg.settings.run import Inputs
from mrfseg.study.saving import Origin, Result

Source = str | os.PathLike[str] | SpatialImage | Volume | ArrayLike


def segment(
    image: Source,
    *,
    roi: Source | Mapping[str, Source] | None = None,
    mask: Source | None = None,
    exclude: Source | None = None,
    channels: Sequence[Source] = (),
    priors: Mapping[str, Source] | None = None,
    truth: Source | None = None,
    parcellation: Source | None = None,
    spacing: ArrayLike | None = None,
    config: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Result:
    """Segment an image as `mrfseg segment` does, and write nothing.

    Each image is a path, a nibabel image or a 2-D or 3-D array. With `model="label-cost"`, an
    array of shape (rows, columns, 3 or 4) is a colour picture. `roi` is one label map, or a mask
    for each class name. `spacing` is the voxel size in millimetres of an image that has none.
    `options` are the command's, as in `solver="iceps"`, and win over the TOML file `config`.

    >>> result = segment("t1.nii.gz", beta=0.5)
    >>> result.labels.to_array()  # in the input's shape
    >>> result.labels.to_nibabel().to_filename("labels.nii.gz")
    >>> result.maps["pve_GM"]().to_array()
    >>> pandas.DataFrame(result.volumes)
    >>> result.save("out")
    """
    settings, started = _settings(config, options), time.perf_counter()
    if not isinstance(channels, list | tuple):
        raise UsageError("channels must be a list of images, as in channels=[t2]")
    further = {"mask": mask, "roi": roi, "exclude": exclude, "channel": channels, "prior": priors}
    further |= {"truth": truth, "parcellation": parcellation}
    # With a spacing, the image is no longer what the command would read from its file.
    origin = Origin.of(image if spacing is None else None, further, settings)
    image, *channels = map(_series, [image, *channels], settings.chosen_series(len(channels)))
    main = _with_spacing(
        _volume(image, "the image", colour=settings.model == "label-cost"), spacing
    )

    def beside(source: Source | None, role: str) -> Any:
        return None if source is None else _beside(source, role, image, main)

    def named(sources: Mapping[str, Source], role: str) -> dict[str, Volume]:
        return {name: beside(source, f"the {name} {role}") for name, source in sources.items()}

    subject = Subject(
        main,
        mask=beside(mask, "the mask"),
        roi=named(roi, "ROI") if isinstance(roi, Mapping) else beside(roi, "the ROI"),
        exclude=beside(exclude, "the excluded region"),
        channels=tuple(beside(each, f"channel {n}") for n, each in enumerate(channels, 1)),
        priors=named(priors or {}, "prior"),
        truth=beside(truth, "the truth"),
        parcellation=beside(parcellation, "the parcellation"),
    )
    made = stages.segment(subject, settings)
    name = "image" if main.name == "the image" else stem(main.name)
    origin = origin._replace(stem=name, seconds=time.perf_counter() - started)
    return Result(**vars(made), origin=origin)


def evaluate(
    labels: Source | Segmentation,
    truth: Source,
    classes: Mapping[int, str] | Iterable[int] | None = None,
) -> Scores:
    """Score a label map on labels 1 to 3, or on `classes`: labels, or labels and their names."""
    labels = labels.labels if isinstance(labels, Segmentation) else labels
    given = _volume(labels, "the label map")
    return stages.evaluate(given, _beside(truth, "the truth", labels, given), classes)


def _settings(config: str | os.PathLike[str] | None, options: dict[str, Any]) -> Settings:
    stored = {} if config is None else load(os.fspath(config))
    for name in stored.keys() & {field.name for field in fields(Inputs)}:
        raise UsageError(f"{config} names a {name} file; in Python, pass images as arguments")
    stored = {field.name: stored[field.name] for field in fields(Settings) if field.name in stored}
    settings = Settings.of(signature(segment).parameters, **stored | options)
    settings.refuse_idle(settings.choices, spared(stored, options))
    return settings


def _series(source: Source, series: str | None) -> Source:
    if series is None:
        return source
    if not isinstance(source, str | os.PathLike):
        raise UsageError("series chooses within a DICOM folder; give its path, or leave series out")
    return read(source, series)


def _volume(source: Source, role: str, colour: bool = False) -> Volume:
    if isinstance(source, Volume):
        return source
    if isinstance(source, str | os.PathLike):
        return read(source)
    if isinstance(source, SpatialImage):
        return from_nibabel(source, source.get_filename() or role)
    return from_array(source, role, colour)


def _beside(source: Source, role: str, main_source: Source, main: Volume) -> Volume:
    """Return a further image. An array is indexed like the file beside it, picture or not."""
    volume = _volume(source, role)
    bare = isinstance(source, np.ndarray | list) or isinstance(main_source, np.ndarray | list)
    return replace(volume, picture=main.picture) if bare else volume


def _with_spacing(volume: Volume, spacing: ArrayLike | None) -> Volume:
    if spacing is None:
        return volume
    if volume.affine is not None:
        raise UsageError(f"{volume.name} has a voxel size of its own; leave out spacing")
    axes = min(volume.axes, 3)
    sizes = np.atleast_1d(np.asarray(spacing, float))
    if sizes.shape not in ((1,), (axes,), (3,)) or not (np.isfinite(sizes) & (sizes > 0)).all():
        raise UsageError(f"spacing must be one or {axes} sizes in millimetres, not {spacing}")
    affine = np.eye(4)
    np.fill_diagonal(affine[: max(axes, len(sizes))], sizes)
    return replace(volume, affine=affine, placed=False)
