from functools import partial
from pathlib import Path

import pytest

import mrfseg


@pytest.fixture(scope="session")
def brain():
    """A small phantom whose axes all differ in length and in spacing."""
    return mrfseg.phantom((44, 56, 40), seed=1)


@pytest.fixture(scope="session")
def paper():
    return Path(__file__).parents[2] / "configs" / "paper.toml"


@pytest.fixture(scope="session")
def plain(brain, paper):
    """Segment with the quickest settings, and with the phantom's ROIs unless told otherwise."""
    return partial(mrfseg.segment, roi=brain.rois, config=paper, solver="icm")


@pytest.fixture(scope="session")
def clean(brain, plain):
    """The labels of the phantom as it is."""
    return plain(brain.image).labels.data
