from typing import NamedTuple

import pytest

from tests.cli.support import PLAIN, mrfseg, scan, snapshot


class Study(NamedTuple):
    images: list
    files: dict  # what single runs write


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    images = [scan(folder / f"s{seed}.nii.gz", seed) for seed in range(8)]
    for image in images:
        mrfseg("segment", image, *PLAIN, "-o", folder / "out")
    return Study(images, snapshot(folder / "out"))
