import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True)
def serial_blas():
    """As in the pipeline: on matrices this small, BLAS's threads only spin."""
    with threadpool_limits(1):
        yield
