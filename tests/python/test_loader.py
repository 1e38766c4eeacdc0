import io
import json
import random
import shutil
import tarfile

import numpy as np
import program
import pytest
import swaflow
import torch
from PIL import Image
from scripts import PLUGIN, contents, numbered
from swaflow import Loader
from swaflow import nodes as n
from videos import walking, write_video

AUGMENT = n.resize(40) | n.random_crop(32) | n.flip() | n.color_jitter(brightness=0.3)
KEEP_ALL = swaflow.filter(lambda image: True)


def shards(data):
    return n.read_shards(data / "train", shuffle=True, keep="labelled") | AUGMENT


def folders(path):
    return n.read_dataset(path, shuffle=True) | n.decode() | AUGMENT


def damaged_copy(images, tmp_path):
    folder = shutil.copytree(images / "train", tmp_path / "damaged")
    (folder / "neutral/3.png").write_text("not an image")
    (folder / "surprise/5.png").write_bytes((folder / "surprise/5.png").read_bytes()[:200])
    (folder / "surprise/gone.png").symlink_to("nowhere.png")
    return folder


@pytest.mark.parametrize("source", ["shards", "folders"])
def test_batches_equal_those_of_the_program(source, data, images, tmp_path):
    first = n.read_shards(data / "train", shuffle=True, epochs=2)
    if source == "folders":
        first = n.read_dataset(images / "train", shuffle=True, epochs=2) | n.decode()
    flow = first | AUGMENT | n.normalize() | n.random_erasing() | n.batch(10) | n.mixup() | n.to_tensors()
    (tmp_path / "graph.yaml").write_text(f"{flow}  - dump: {{out: batches}}\n")
    program.swaflow("graph", "run", "graph.yaml", "--plugin", PLUGIN, "--set", "seed=3", cwd=tmp_path)
    loader = Loader(flow, seed=3, threads=3)
    ours = [batch.images.transpose(0, 2, 3, 1) for _ in range(2) for batch in loader]
    assert len(ours) == 2 * len(loader) == 10
    assert (tmp_path / "batches").read_bytes() == b"".join(
        np.array(one.shape).tobytes() + one.tobytes() for one in ours
    )


def test_tensors_share_the_batchs_memory_and_outlive_the_loader(data):
    flow = shards(data) | n.batch(4)
    batch = next(iter(Loader(flow)))
    images, labels = torch.from_dlpack(batch.images), torch.from_dlpack(batch.labels)
    assert (images.shape, images.dtype, labels.dtype) == ((4, 3, 32, 32), torch.float32, torch.int64)
    assert images.data_ptr() == batch.images.ctypes.data
    assert not batch.images.flags.owndata
    assert images.is_contiguous(memory_format=torch.channels_last)

    kept = [images for images, _ in Loader(flow, convert=torch.from_dlpack)]
    assert torch.equal(torch.cat(kept), torch.cat([torch.tensor(batch.images) for batch in Loader(flow)]))


@pytest.mark.parametrize("steps", [n.resize(200) | n.flip(), AUGMENT | n.random_erasing(p=1, value=9)])
def test_uint8_is_the_floats_rounded(steps, data):
    flow = n.read_shards(data / "test") | steps | n.batch(12)
    (floats,), (small,) = Loader(flow), Loader(flow, dtype="uint8")
    assert small.images.dtype == np.uint8
    assert np.abs(small.images - floats.images).max() <= 0.501


def test_mistakes_are_explained(data):
    with pytest.raises(swaflow.UsageError, match="Remove normalize"):
        list(Loader(shards(data) | n.normalize() | n.batch(), dtype="uint8"))
    with pytest.raises(swaflow.UsageError, match="needs one batch node"):
        Loader(shards(data))
    with pytest.raises(swaflow.UsageError, match="'rank' cannot be 2"):
        Loader(shards(data) | n.batch(), rank=2, world_size=2)
    with pytest.raises(swaflow.UsageError, match="needs 'rank'"):
        Loader(shards(data) | n.batch(), world_size=2)
    with pytest.raises(TypeError, match="no length"):
        len(Loader(shards(data) | KEEP_ALL | n.batch()))
    few = Loader(shards(data) | n.take(5) | n.batch(2))
    assert [len(batch.labels) for batch in few] == [2, 2, 1]
    with pytest.raises(swaflow.Error, match="has no epoch 1"):
        list(few)


def test_each_pass_is_the_next_epoch_even_after_a_break(data):
    flow = shards(data) | n.batch(10)
    loader = Loader(flow)
    epochs = [contents(loader) for _ in range(3)]
    assert epochs[0] != epochs[1] != epochs[2]
    assert loader.classes == program.CLASSES

    loader = Loader(flow)
    earlier = iter(loader)
    assert contents([next(earlier)]) == epochs[0][:1]
    assert contents(loader) == epochs[1]
    with pytest.raises(swaflow.Error, match="another pass"):
        next(earlier)
    loader.set_epoch(0)
    assert contents(loader) == epochs[0]


@pytest.mark.parametrize("source", ["shards", "damaged folders", "filtered"])
@pytest.mark.parametrize("rank, world_size", [(0, 1), (1, 3)])
def test_it_resumes_after_any_batch_on_any_number_of_threads(source, rank, world_size, data, images, tmp_path):
    samples = folders(damaged_copy(images, tmp_path)) if source == "damaged folders" else shards(data)
    flow = (samples | n.filter(label="neutral", invert=True) if source == "filtered" else samples) | n.batch(5)
    unbroken = Loader(flow, seed=5, rank=rank, world_size=world_size, threads=1)
    steps = [(contents([batch]), json.dumps(unbroken.state_dict())) for _ in range(2) for batch in unbroken]
    for taken, (_, state) in enumerate(steps, 1):
        loader = Loader(flow, rank=rank, world_size=world_size, threads=1 + taken % 4)
        loader.load_state_dict(json.loads(state))
        rest = []
        for epoch in range(loader.epoch, 2):
            loader.set_epoch(epoch)
            rest += [contents([batch]) for batch in loader]
        assert rest == [batch for batch, _ in steps[taken:]]


def test_a_state_that_does_not_fit_is_refused():
    loader = Loader(numbered(9) | n.batch(2))
    next(iter(loader))
    with pytest.raises(swaflow.UsageError, match="must stay the same"):
        Loader(numbered(9) | n.batch(3)).load_state_dict(loader.state_dict())
    with pytest.raises(swaflow.UsageError, match="not the state of a Loader"):
        loader.load_state_dict({"epoch": 1})


def test_ranks_get_equally_many_batches_and_each_sample_once():
    draw = random.Random(0)
    cases = [(draw.randint(1, 30), draw.randint(1, 4), draw.randint(2, 4), draw.random() < 0.3) for _ in range(30)]
    for count, size, ranks, drop_last in [(65, 16, 2, False), (1, 4, 3, False), *cases]:
        counted, filtered = (
            [Loader(flow | n.batch(size, drop_last=drop_last), rank=rank, world_size=ranks) for rank in range(ranks)]
            for flow in (numbered(count, shuffle=True), numbered(count, shuffle=True) | KEEP_ALL)
        )
        shares = [list(loader) for loader in counted]
        assert [contents(share) for share in shares] == [contents(loader) for loader in filtered]
        assert {len(share) for share in shares} == {len(loader) for loader in counted} == {len(shares[0])}
        batches = sum(shares, [])
        assert all(1 <= len(batch.labels) <= size for batch in batches)
        assert size == 1 or count < ranks or not any(batch.is_padding for batch in batches)
        given = [label for batch in batches if not batch.is_padding for label in batch.labels]
        assert len(set(given)) == len(given) == count - (count % (size * ranks) if drop_last else 0)


def test_a_rank_decodes_only_its_own_images(images):
    seen = []
    note = swaflow.map(lambda image, sample: seen.append(sample.name) or image)
    flow = n.read_dataset(images / "train") | n.load() | n.decode() | n.random_crop(20) | note | n.batch(8)
    with Loader(flow, rank=1, world_size=3) as loader:
        names = [name for batch in loader for name in batch.names]
    assert set(seen) == set(names)
    assert len(names) == 16


@pytest.mark.parametrize("size", [1, 7])
@pytest.mark.parametrize("ranks", [1, 2])
def test_bad_images_are_reported_and_leave_the_ranks_in_step(size, ranks, images, tmp_path, caplog):
    flow = folders(damaged_copy(images, tmp_path)) | n.batch(size)
    loaders = [Loader(flow, rank=rank, world_size=ranks) for rank in range(ranks)]
    shares = [list(loader) for loader in loaders]
    names = [name for share in shares for batch in share if not batch.is_padding for name in batch.names]
    assert len(set(names)) == len(names) == 46
    if (size, ranks) != (1, 1):
        assert {len(share) for share in shares} == {len(loader) for loader in loaders}
    failures = {name: failure.status for loader in loaders for name, failure in loader.failures.items()}
    assert failures == {"neutral/3.png": "unreadable", "surprise/5.png": "truncated", "surprise/gone.png": "unreadable"}
    assert "Skipped neutral/3.png: unreadable" in caplog.text


@pytest.mark.parametrize("kind", ["tar", "gztar", "zip"])
def test_an_archive_is_shuffled_as_a_whole(kind, images, tmp_path):
    def epoch(loader):
        return {sample.name: (sample.label, sample.image.tobytes()) for batch in loader for sample in batch.samples}

    # A long name takes headers of its own in a tar.
    folder = shutil.copytree(images / "train", tmp_path / "faces")
    (folder / "neutral/0.png").rename(folder / f"neutral/{'é' * 100}.png")
    archive = shutil.make_archive(tmp_path / "faces", kind, folder)
    loader = Loader(n.read_dataset(archive, shuffle=True) | n.decode() | n.batch(12))
    first, second = epoch(loader), epoch(loader)
    assert first == second == epoch(Loader(n.read_dataset(folder) | n.decode() | n.batch(12)))
    assert list(first) != list(second)
    assert len({label for label, _ in list(first.values())[:12]}) == 3
    assert len(loader) == 4


def test_webdataset_shards(tmp_path):
    for shard in range(2):
        with tarfile.open(tmp_path / f"{shard}.tar", "w") as archive:
            for number in range(10 * shard, 10 * shard + 10):
                image = io.BytesIO()
                Image.new("L", (8, 8), number).save(image, "PNG")
                for suffix, content in {"png": image.getvalue(), "cls": str(number % 3).encode()}.items():
                    member = tarfile.TarInfo(f"{number:03}.{suffix}")
                    member.size = len(content)
                    archive.addfile(member, io.BytesIO(content))
    ((images, labels),) = Loader(n.read_dataset(tmp_path, shuffle=True) | n.decode() | n.batch(20), dtype="uint8")
    assert sorted(images[:, 0, 0, 0]) == list(range(20)) != list(images[:, 0, 0, 0])
    assert (labels == images[:, 0, 0, 0] % 3).all()


def test_splits_never_mix(images):
    def names(source, seed=0):
        return {name for batch in Loader(source | n.decode() | n.batch(), seed=seed) for name in batch.names}

    with pytest.raises(swaflow.UsageError, match="has the splits test, train, valid"):
        names(n.read_dataset(images))
    with pytest.raises(swaflow.UsageError, match="has no split 'test'"):
        names(n.read_dataset(images / "train", split="test"))
    assert {name.split("/")[0] for name in names(n.read_dataset(images, split="val"))} == {"valid"}

    folder = images / "train"
    train, valid = names(n.read_dataset(folder, split="train"), 1), names(n.read_dataset(folder, split="valid"), 2)
    assert valid == names(n.read_dataset(folder) | n.filter(split="valid"), 3)
    assert train | valid == names(n.read_dataset(folder))
    assert len(train) + len(valid) == 48


def test_a_shuffle_buffer_keeps_the_length():
    loader = Loader(numbered(10) | n.shuffle(4) | n.batch(3))
    assert len(loader) == len(list(loader)) == 4


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_loader_takes_the_frames_of_videos(shuffle, tmp_path, caplog):
    frames = walking(2)
    for name in ("happiness", "sadness"):
        (tmp_path / name).mkdir()
        write_video(tmp_path / name / "a.mp4", frames)
    loader = Loader(n.read_dataset(tmp_path, shuffle=shuffle) | n.decode() | n.batch(4), threads=1)
    assert len(loader) == 2
    seen = {}
    for batch in loader:
        for name, image, label in zip(batch.names, *batch, strict=True):
            seen[name] = loader.classes[label]
            errors = [np.abs(image.transpose(1, 2, 0) - np.asarray(frame)).mean() for frame in frames]
            assert np.argmin(errors) / 10 == float(name.split("#t=")[1])
    assert seen == {f"{name}/a.mp4#t={i / 2:.3f}": name for name in loader.classes for i in range(4)}
    assert ("Pack the videos" in caplog.text) == shuffle and not loader.failures
