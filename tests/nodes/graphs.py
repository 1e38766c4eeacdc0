"""Runs small graphs of image nodes in the program."""

import io
import json

import numpy as np
from program import BUILD, swaflow

PLUGIN = BUILD / "lib/libtest_nodes.so"


def run(folder, nodes, *options):
    options = options if "--threads" in options else (*options, "--threads", 1)
    # JSON is YAML.
    (folder / "graph.yaml").write_text(json.dumps({"nodes": nodes}))
    return swaflow("graph", "run", "graph.yaml", "--plugin", PLUGIN, *options, cwd=folder)


def read_dump(path):
    stream = io.BytesIO(path.read_bytes())
    batches = []
    while head := stream.read(32):
        shape = np.frombuffer(head, np.int64)
        batches.append(np.frombuffer(stream.read(4 * shape.prod()), np.float32).reshape(shape))
    return batches


def outputs(folder, images, chains, *options, epochs=1, batch=1):
    """For each chain of nodes, the batches that it makes of the images: images x height x width x 3 floats."""
    (folder / "images/face").mkdir(parents=True)
    for number, image in enumerate(images):
        image.save(folder / f"images/face/{number:03}.png")
    nodes = [{"read_dataset": {"path": "images", "valid": "none"}}, "decode", {"cache": {"epochs": epochs}}]
    for number, chain in enumerate(chains):
        first, *rest = [*chain, {"batch": {"size": batch}}] if "batch" not in str(chain) else chain
        nodes += [first | {"from": "cache"}, *rest, "to_tensors", {"dump": {"out": f"{number}.bin"}}]
    run(folder, nodes, *options)
    return [read_dump(folder / f"{number}.bin") for number in range(len(chains))]
