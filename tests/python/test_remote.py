"""The package on a bucket, in processes of their own."""

import signal
import threading

import pytest
import scripts
from scripts import finish, python, start

LOAD = """
def epoch(source):
    loader = swaflow.Loader(source | n.resize(size=8) | n.batch(size=16), seed=0)
    return [(batch.images.tobytes(), batch.labels.tolist()) for batch in loader]
"""


@pytest.fixture(autouse=True)
def environment(bucket, monkeypatch):
    monkeypatch.setattr(scripts, "ENVIRONMENT", bucket.environment | {"PYTHONPATH": scripts.ENVIRONMENT["PYTHONPATH"]})


def test_loaders_and_label_give_what_they_give_locally(bucket, data, images):
    paths = [(str(data), str(images)), (bucket.upload(data, "data"), bucket.upload(images, "images"))]
    code = f"""
results = []
for data, images in {paths}:
    results.append([
        epoch(n.read_shards(path=data + "/train", shuffle=True)),
        epoch(n.read_dataset(path=images, split="train", shuffle=True) | n.load() | n.decode()),
        swaflow.label(images + "/test", out={bucket / "f.csv"!r}, overwrite=True, model="fast", detector="none")
        .label.tolist(),
    ])
print(results[0] == results[1], [len(result) for result in results[0]])
"""
    assert python(LOAD + code) == "True [3, 3, 12]\n"
    assert bucket.get("f.csv").count(b"s3://") == 12


@pytest.mark.parametrize("first", ["swaflow", "pyarrow"])
def test_it_lives_beside_pyarrow_and_a_forked_child_ends(bucket, data, first):
    code = f"""
def use_pyarrow():
    import pyarrow.fs
    keys = dict(access_key=os.environ["AWS_ACCESS_KEY_ID"], secret_key=os.environ["AWS_SECRET_ACCESS_KEY"])
    files = pyarrow.fs.S3FileSystem(endpoint_override="http://{bucket.minio.host}", region="us-east-1", **keys)
    assert files.get_file_info("{bucket.name}/train/shard-000000.h5").size > 0
def use_swaflow():
    assert len(epoch(n.read_shards(path={bucket.upload(data / "train", "train")!r}))) == 3
use_{first}()
if {first == "swaflow"}:
    import warnings
    warnings.simplefilter("ignore")
    if os.fork() == 0:
        sys.exit(0)
    assert os.wait()[1] == 0
use_pyarrow()
use_swaflow()
"""
    assert python(LOAD + code) == ""


def test_ctrl_c_and_exit_do_not_wait_for_a_silent_server(bucket, images):
    source = bucket.upload(images / "test", "test")
    reached, released = threading.Event(), threading.Event()

    def hold(request):
        if request.key.endswith(".png"):
            reached.set()
            released.wait(900)

    bucket.intercept = hold
    scripts.ENVIRONMENT["SWAFLOW_RETRY_SECONDS"] = "100000"
    process = start(f"""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            swaflow.label({source!r}, model="fast", detector="none")
        except KeyboardInterrupt:
            print("interrupted")
    """)
    assert reached.wait(300)
    process.send_signal(signal.SIGINT)
    assert (*finish(process), process.returncode) == ("interrupted\n", "", 0)
    released.set()
