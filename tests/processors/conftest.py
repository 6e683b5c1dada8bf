import pytest

from tests.processors.plain import log, log_in_json, seam


@pytest.fixture(params=[log, log_in_json], ids=["body", "content"])
def event(request):
    """Builds a record in each of the two forms that harness releases send."""
    return request.param


@pytest.fixture(scope="session")
def default():
    return seam()
