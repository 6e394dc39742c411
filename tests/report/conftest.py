import pytest

from mrfseg.anatomy.phantom import phantom as make_phantom
from mrfseg.pipeline import stages
from mrfseg.pipeline.conform import Subject
from mrfseg.report.records import record as make_record
from mrfseg.settings.compare import PlainSettings


@pytest.fixture(scope="session")
def phantom():
    return make_phantom((40, 48, 20), bias=0)


@pytest.fixture(scope="session")
def run():
    """Return a function that segments with the plain model, and gives the result and record."""

    def run(image, settings=None, **companions):
        subject = Subject(image, **companions)
        result = stages.segment(subject, PlainSettings(solver="icm", **settings or {}))
        return result, make_record(result, {"image": image.name}, {}, 1.5)

    return run


@pytest.fixture(scope="session")
def brain(run, phantom):
    return run(phantom.image, roi=phantom.rois, truth=phantom.truth)
