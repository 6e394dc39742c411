import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits SIG_IGN


@pytest.fixture(scope="session")
def data():
    """The folder of real scans, laid out as data/README.md describes."""
    if not os.environ.get("MRFSEG_DATA"):
        pytest.skip("set MRFSEG_DATA to run the tests on real scans")
    return Path(os.environ["MRFSEG_DATA"]).resolve()
