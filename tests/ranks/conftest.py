import pytest
from launching import SHORT, Job


@pytest.fixture(scope="session")
def unbroken(data, tmp_path_factory):
    """The model and metrics of two ranks that met no fault."""
    job = Job(tmp_path_factory.mktemp("unbroken"), data, *SHORT)
    job.train(2)
    return job.result()


@pytest.fixture
def job(data, tmp_path):
    return Job(tmp_path, data, *SHORT)
