import os
import shutil
import sys
import tarfile

import pytest
from firefox import set_viewport, start_firefox
from program import BUILD, DATA, TINY, class_folders, swaflow
from servers import Bucket, Minio

# The package is whole only in the build folder.
sys.path.insert(0, str(BUILD / "python"))
# These tests compare runs bit for bit. tests/gpu_check.sh is for a real GPU.
os.environ["CUDA_VISIBLE_DEVICES"] = ""
# The AWS SDK, in swaflow and in pyarrow, would otherwise look for a cloud machine's credentials.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    """Class folders under train (48 images), valid (12) and test (12)."""
    root = tmp_path_factory.mktemp("images")
    for split, count, first_seed in [("train", 16, 0), ("valid", 4, 100), ("test", 4, 200)]:
        class_folders(root / split, count, first_seed=first_seed)
    return root


@pytest.fixture(scope="session")
def data(images, tmp_path_factory):
    out = tmp_path_factory.mktemp("packed") / "data"
    swaflow("pack", images, "--out", out)
    return out


@pytest.fixture(scope="session")
def run(data, tmp_path_factory):
    """The folder of a tiny SWA-Net that has learnt `data`."""
    out = tmp_path_factory.mktemp("trained") / "run"
    swaflow("train", data, "--out", out, "--recipe", "paper", "--epochs", 4, "--set", "rate=1e-3", *TINY)
    return out


@pytest.fixture(scope="session")
def ferplus(tmp_path_factory):
    """The unpacked data set, for tests that are marked `needs_data`."""
    root = tmp_path_factory.mktemp("ferplus")
    with tarfile.open(DATA / "ferplus.tar.xz") as archive:
        archive.extractall(root, filter="data")
    yield root / "ferplus"
    shutil.rmtree(root)


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with Minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture
def bucket(minio, tmp_path):
    """An empty bucket behind a proxy, with an environment that leads swaflow to it."""
    with Bucket(minio, tmp_path / "cache") as made:
        yield made


@pytest.fixture(scope="session")
def browser():
    with start_firefox() as started:
        yield started


@pytest.fixture(scope="session")
def open_page(browser):
    """Opens a file in Firefox at a width in pixels, and checks that it is whole, offline and no wider than that."""

    def open_page(path, width=1280):
        set_viewport(browser, width)
        browser.get(path.resolve().as_uri())
        ask = browser.execute_script
        assert ask("return innerWidth") == width
        assert ask("return document.documentElement.scrollWidth") <= width
        assert ask("return [...document.images].every(i => i.src.startsWith('data:') && i.naturalWidth > 0)")
        assert ask("return document.querySelectorAll('script, link, iframe').length") == 0
        return browser

    return open_page
