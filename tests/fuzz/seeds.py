"""seeds.py FOLDER writes the files that each fuzzer starts from, into FOLDER/NAME."""

import sys
from pathlib import Path

import numpy as np
import torch

model = (Path(__file__).parents[1] / "fixtures/model-1.safetensors").read_bytes()
folder = Path(sys.argv[1])
for name in ("model", "npy", "pth"):
    (folder / name).mkdir(parents=True, exist_ok=True)

(folder / "model/checked").write_bytes(model)
# Without its checksum, a changed file gets further.
(folder / "model/unchecked").write_bytes(model.replace(b"swaflow_checksum", b"x" * 16).replace(b"xxh3", b"none"))

for kind in ("<U1", "S2", ">i8", "u1", "<f4", "<f8"):
    np.save(folder / f"npy/{kind[-2:]}", np.array(3, kind))

weights = torch.nn.BatchNorm1d(2).state_dict() | {"module.a": torch.nn.Parameter(torch.ones(2, 3).half().T)}
for zipped in (False, True):
    for protocol in (2, 4):
        form = {"_use_new_zipfile_serialization": zipped, "pickle_protocol": protocol}
        torch.save({"state_dict": weights, "best": [0.5, None, 2**40]}, folder / f"pth/{zipped}-{protocol}", **form)
