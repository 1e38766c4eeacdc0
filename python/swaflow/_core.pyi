import enum
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Input = str | bytes | NDArray[np.uint8]
_Settings = Mapping[str, Setting]

version: str

def launched_rank() -> tuple[int, int]: ...
def find_model(name: str, /) -> str: ...
def node_kinds() -> dict[str, NodeKind]: ...
def node_kind(name: str, where: str, /) -> NodeKind: ...
def load_plugin(path: str, /) -> None: ...
def read_graph(path: str, /) -> GraphSpec: ...
def without_secrets(text: str, /) -> str: ...
def local_copy(path: str, /) -> str: ...
def remove_local_copy(path: str, /) -> None: ...
def label_graph(crops: bool, embeddings: bool, /) -> GraphSpec: ...
def draw_boxes(image: _Input, captions: Sequence[tuple[Sequence[int], str]], /) -> bytes: ...

class Setting:
    words: list[str]
    is_list: bool
    def __init__(self, words: Sequence[str], is_list: bool, /) -> None: ...

class Parameter:
    name: str
    help: str
    type: str
    default: Setting
    expected: str
    choices: list[str]
    required: bool

class NodeKind:
    name: str
    help: str
    parameters: list[Parameter]
    other_keys: str
    is_source: bool
    input: str | None
    output: str | None
    def check(self, settings: _Settings, /) -> None: ...

class NodeSpec:
    kind: str
    name: str
    settings: dict[str, Setting]
    concurrency: int
    where: str
    def __init__(
        self, kind: str, name: str, settings: _Settings, inputs: Sequence[str], concurrency: int, where: str, /
    ) -> None: ...

class GraphSpec:
    seed: int
    in_flight: int
    in_flight_megabytes: int
    nodes: list[NodeSpec]
    def add(self, node: NodeSpec, /) -> None: ...
    def set(self, key: str, value: Setting, /) -> None: ...
    def inputs_of(self, node: int, /) -> list[str]: ...
    def to_yaml(self) -> str: ...

class Failure:
    """Why an item is bad."""

    item: str
    node: str
    status: str
    message: str

class Sample:
    name: str
    label: int
    classes: list[str]
    votes: list[float]
    box: tuple[float, float, float, float]
    score: float
    rotation: int
    boxes: list[tuple[float, float, float, float]]
    landmarks: list[tuple[float, float]]
    predicted_classes: list[str]
    probabilities: list[float]
    embedding: list[float]
    def image(self) -> NDArray[np.uint8]: ...
    def set_image(self, image: NDArray[np.uint8], /) -> None: ...
    def fields(self) -> dict[str, Any]: ...
    def set_field(self, key: str, value: bool | float | str, /) -> None: ...

class Tensors:
    mix: float
    is_padding: bool
    def images(self) -> NDArray[Any]: ...
    def labels(self) -> NDArray[np.int64]: ...
    def samples(self) -> list[Sample]: ...

class Role(enum.Enum):
    map = 0
    filter = 1
    indexed_source = 2
    source = 3
    one_pass_source = 4

class FunctionOptions:
    def __init__(
        self, role: Role, threads: int, size: int, shuffle: bool, gives_files: bool, classes: Sequence[str], /
    ) -> None: ...

class Call:
    index: int
    seed: int
    def take_sample(self) -> Sample: ...
    def answer(self, sample: Sample | None, /) -> None: ...
    def answer_with_input(self, image: _Input, name: str, label: int, /) -> None: ...

class NodeStatistics:
    name: str
    received: int
    emitted: int
    dropped: int
    failed: int
    busy_seconds: float

class Report:
    """How a run went. It prints as a table of the nodes, and names the bottleneck."""

    nodes: list[NodeStatistics]
    seconds: float
    failures: list[Failure]
    def __getitem__(self, node: str, /) -> NodeStatistics: ...

class Event(enum.Enum):
    timeout = 0
    epoch_end = 1
    end = 2

class Run:
    def add_function(self, kind: str, options: FunctionOptions, /) -> None: ...
    def add_distributed_batch(self, kind: str, rank: int, ranks: int, /) -> None: ...
    def add_tap(self, kind: str, position: tuple[int, int] | None, /) -> None: ...
    def build(self, spec: GraphSpec, threads: int, /) -> None: ...
    def start(self) -> None: ...
    def stop(self) -> None: ...
    def wait_until_open(self) -> bool: ...
    def wait_until_ended(self) -> bool: ...
    def has_ended(self) -> bool: ...
    def report(self) -> Report: ...
    def count(self) -> int | None: ...
    def classes(self) -> list[str]: ...
    def next(self) -> Sample | Tensors | Event: ...
    def next_call(self, kind: str, /) -> Call | None: ...
    def take_messages(self) -> tuple[list[str], list[str], list[Failure]]: ...

class PendingAnswer:
    def wait(self) -> bool: ...
    def take(self) -> tuple[list[Sample], list[Failure]]: ...

class Labeller:
    queue: int
    def __init__(self, faces: _Settings, infer: _Settings, batch: _Settings, threads: int, /) -> None: ...
    def submit(self, image: _Input, /) -> PendingAnswer: ...
    def close(self) -> None: ...
