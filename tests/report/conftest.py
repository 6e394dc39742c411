import pytest

from mrfseg import pipeline, report
from mrfseg.settings.compare import PlainSettings
from mrfseg.synthetic import make_phantom


@pytest.fixture(scope="session")
def phantom():
    return make_phantom((40, 48, 20), bias=0)


@pytest.fixture(scope="session")
def run():
    """Return a function that segments with the plain model, and gives the result and record."""

    def run(image, settings=None, **companions):
        subject = pipeline.Subject(image, **companions)
        result = pipeline.segment(subject, PlainSettings(solver="icm", **settings or {}))
        return result, report.record(result, {"image": image.name}, {}, 1.5)

    return run


@pytest.fixture(scope="session")
def brain(run, phantom):
    return run(phantom.image, roi=phantom.rois, truth=phantom.truth)
