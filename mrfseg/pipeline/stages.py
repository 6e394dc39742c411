"""The stages of a segmentation, in order. Each is a function from one value to the next."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from threadpoolctl import threadpool_limits

from mrfseg.anatomy.labels import TISSUES, LabelTable
from mrfseg.errors import InputError
from mrfseg.image.resampling import bring_labels
from mrfseg.image.scores import Scores, score
from mrfseg.image.values import as_labels
from mrfseg.image.volume import Volume
from mrfseg.jit import threads
from mrfseg.mrf.solving import Progress
from mrfseg.pipeline.assemble import Segmentation, assemble
from mrfseg.pipeline.classes import as_numbered
from mrfseg.pipeline.conform import Subject, conform
from mrfseg.pipeline.fit import Fitted, fit
from mrfseg.pipeline.locate import locate
from mrfseg.pipeline.parcels import parcels_of
from mrfseg.pipeline.regions import segment_regions
from mrfseg.pipeline.solve import solve
from mrfseg.settings.method import Settings


def segment(subject: Subject, settings: Settings, progress: Progress | None = None) -> Segmentation:
    """Label a subject's image."""
    measure = parcels_of(subject.parcellation, subject.image, settings.plane)
    if settings.model == "label-cost" and subject.roi is None:
        with _working_on(subject.image, settings):
            result = segment_regions(subject, settings, progress)
    else:
        result = label(describe(subject, settings), settings, progress)
    return replace(result, parcels=measure(result.labels, result.table))


def describe(subject: Subject, settings: Settings) -> Fitted:
    """Run the stages that are the same for every energy and solver."""
    with _working_on(subject.image, settings):
        conformed = conform(subject, settings)
        located = locate(conformed, settings)
        return fit(located, settings)


def label(fitted: Fitted, settings: Settings, progress: Progress | None = None) -> Segmentation:
    """Run the others."""
    with _working_on(fitted.located.frame.image, settings):
        solved = solve(fitted, settings, progress)
        return assemble(fitted, solved)


def evaluate(
    labels: Volume, truth: Volume, classes: Mapping[int, str] | Iterable[int] | None = None
) -> Scores:
    """Score labels 1 to 3, or `classes`. The truth is brought onto the labels' grid."""
    if not isinstance(classes, Mapping):
        classes = (TISSUES if classes is None else LabelTable.numbered(classes)).names
    labels = as_numbered(labels)
    truth = bring_labels(as_numbered(truth), labels)
    given, true = as_labels(labels), as_labels(truth)
    with _working_on(truth, Settings()):
        return score(given, true, dict(classes))


@contextmanager
def _working_on(volume: Volume, settings: Settings) -> Iterator[None]:
    """Keep to the threads, and name the file in the errors of stages that see only arrays."""
    try:
        with threads.limit(settings.threads), threadpool_limits(1):  # BLAS only spins on our sizes
            yield
    except InputError as error:
        if volume.name in str(error):
            raise
        raise InputError(f"{volume.name}: {error}") from error
