"""beside_others.py before|after|alone PHOTO DATA: uses swaflow, with other native libraries imported at that point."""

import ctypes
import hashlib
import importlib.util
import json
import sys
import tempfile
from pathlib import Path

order, photo, data = sys.argv[1:]


def use_others():
    import h5py
    import pyarrow as pa
    import pyarrow.parquet as pq
    import torch

    table, file = pa.table({"a": [1, 2]}), pa.BufferOutputStream()
    pq.write_table(table, file)
    assert pq.read_table(pa.BufferReader(file.getvalue())) == table
    with h5py.File(next(Path(data).glob("train/*.h5"))) as shard:
        assert len(shard["label"][:]) > 0
    assert torch.nn.functional.conv2d(torch.ones(8, 3, 64, 64), torch.ones(4, 3, 3, 3)).mean() == 27
    assert "1.5" in str(torch.tensor(1.5).type_as(torch.ones(1)))
    if importlib.util.find_spec("cv2"):
        import cv2

        assert cv2.resize(cv2.imread(photo), (64, 32)).shape == (32, 64, 3)


def use_swaflow():
    import swaflow
    from swaflow import nodes as n

    try:
        swaflow.Labeller("no such model")
    except swaflow.Error as error:
        assert "no such model" in str(error)
    else:
        raise AssertionError("A C++ exception was lost.")
    (face,) = swaflow.Labeller()(photo)
    with tempfile.TemporaryDirectory() as folder:
        assert list(swaflow.label(photo, model="fast", out=f"{folder}/a.parquet")["label"]) == ["happiness"]
        assert Path(folder, "a.parquet").read_bytes().endswith(b"PAR1")
    flow = n.read_shards(path=f"{data}/train", shuffle=True) | n.resize(size=48) | n.color_jitter() | n.flip()
    batches = swaflow.Loader(flow | n.normalize() | n.batch(size=16), seed=1)
    hashes = [hashlib.sha256(images.tobytes() + labels.tobytes()).hexdigest() for images, labels in batches]
    assert len(hashes) == 3
    return {"module": swaflow.__file__, "probabilities": list(face.probabilities.values()), "batches": hashes}


if order == "before":
    use_others()
result = use_swaflow()
if order != "alone":
    use_others()
    assert use_swaflow() == result
    # Loading OpenCV turns this on, in whichever OpenMP runtime it binds to.
    openmp = ctypes.CDLL(str(Path(sys.modules["torch"].__file__).with_name("lib") / "libtorch_cpu.so"))
    result["openmp_is_dynamic"] = bool(openmp.omp_get_dynamic())
print(json.dumps(result))
