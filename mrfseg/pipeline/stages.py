"""The stages of a segmentation, in order."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from threadpoolctl import threadpool_limits

from mrfseg import intensity, metrics, space, threads
from mrfseg.errors import InputError
from mrfseg.pipeline.assembling import assemble
from mrfseg.pipeline.energy import minimise
from mrfseg.pipeline.preparing import Prepared, prepare
from mrfseg.pipeline.regions import segment_regions
from mrfseg.pipeline.subject import Subject, as_labels
from mrfseg.result import Scores, Segmentation
from mrfseg.scan import TISSUES, name_labels
from mrfseg.settings import Settings
from mrfseg.solution import Progress
from mrfseg.volume import Volume


def segment(subject: Subject, settings: Settings, progress: Progress | None = None) -> Segmentation:
    """Label a subject's image."""
    with threads.limit(settings.threads), threadpool_limits(1):  # BLAS only spins on our sizes
        prepared = prepare(subject, settings)
        scan = prepared.scan
        with _about(subject.image):
            if settings.model == "label-cost":
                return segment_regions(prepared, settings, progress)
            _check_classes(prepared, settings)
            fit = intensity.fit_classes(scan, settings)
            minimum = minimise(scan, fit, settings, progress)
            flags = intensity.check_result(scan, fit, minimum.classes, settings)
            return assemble(prepared, fit, minimum, flags)


def evaluate(
    labels: Volume, truth: Volume, classes: Mapping[int, str] | Iterable[int] | None = None
) -> Scores:
    """Score labels 1 to 3, or `classes`. A slice is scored against that slice of the truth."""
    if not isinstance(classes, Mapping):
        classes = name_labels(TISSUES if classes is None else classes)
    truth = space.align(space.slice_at(truth, labels), labels)
    given, true = as_labels(labels), as_labels(truth)
    with _about(truth):
        return metrics.score(given, true, dict(classes))


def _check_classes(prepared: Prepared, settings: Settings) -> None:
    """Refuse classes that the input contradicts."""
    drawn, tissues = len(prepared.scan.names), settings.classes == len(TISSUES)
    if drawn and not tissues and settings.classes != drawn:
        raise InputError(f"the ROIs have {drawn} classes, not {settings.classes}; omit --classes")
    if not drawn and tissues and prepared.frame.image.data.ndim == 4:
        raise InputError(
            "a colour picture has no CSF, GM and WM; add --model label-cost --classes auto"
        )


@contextmanager
def _about(volume: Volume) -> Iterator[None]:
    """Name the file in the errors of stages that see only arrays."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{volume.name}: {error}") from error
