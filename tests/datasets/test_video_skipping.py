"""Frames that no sampled frame needs are not decoded, and that changes no pixel."""

import bisect
import json
import random
import subprocess

import pytest
from datasets_probe import probe, rows
from videos import FFMPEG, ffmpeg

RATES = [0.7, 2, 5]


def encode(path, *options, seconds=4, picture="null"):
    """Noise that moves, so that every frame is predicted from all that it may be."""
    source = f"testsrc2=96x64:rate=30:duration={seconds},noise=alls=12:allf=t,{picture}"
    ffmpeg("-f", "lavfi", "-i", source, "-threads", 1, "-pix_fmt", "yuv420p", "-c:v", "libx264", *options, path)
    return path


def assert_samples_equal_the_whole_decode(path):
    frames = rows("frames", path, "0", *map(str, RATES))
    assert {status for _, _, status, _ in frames} == {"ok"}
    times, hashes = zip(*[(int(time), pixels) for fps, time, _, pixels in frames if fps == "0"], strict=True)
    assert len(set(hashes)) == len(hashes)
    for rate in RATES:
        samples = [(int(time), pixels) for fps, time, _, pixels in frames if fps == str(rate)]
        assert len(samples) > rate * times[-1] / 1000
        assert samples == [(time, hashes[bisect.bisect(times, time) - 1]) for time, _ in samples]


@pytest.mark.parametrize("seed", range(40))
def test_sampled_frames_equal_those_of_a_whole_decode(tmp_path, seed):
    choose = random.Random(seed).choice
    settings = {
        "ref": choose([1, 1, 1, 2, 3, 6]),
        "bframes": choose([0, 2, 3, 3, 5, 7, 16]),
        "b-adapt": choose([0, 0, 1]),
        "b-pyramid": choose(["normal", "normal", "strict", "none"]),
        "keyint": choose([11, 50, 250]),
        "open-gop": choose([0, 1]),
        "cabac": choose([0, 1, 1, 1]),
        "crf": choose([5, 15, 25]),
        "slices": choose([1, 3]),
        "weightp": choose([0, 1, 2]),
        "direct": choose(["spatial", "temporal"]),
        "cqm": choose(["flat", "jvt"]),
        "repeat-headers": choose([0, 1]),
        "interlaced": choose([0] * 7 + [1]),
    }
    options = ["-x264-params", ":".join(f"{name}={value}" for name, value in settings.items())]
    options += ["-pix_fmt", choose(["yuv420p"] * 3 + ["yuv420p10le", "yuv444p", "gray"])]
    # A fade makes the encoder weight its references.
    picture = choose(["null", "fade=out:st=0:d=6:color=gray"])
    assert_samples_equal_the_whole_decode(encode(tmp_path / choose(["a.mp4", "a.mkv"]), *options, picture=picture))


def packets_of(path):
    """The offset and size of each frame, in the order in which they are shown."""
    command = [FFMPEG.with_name("ffprobe"), "-v", "error", "-show_packets", "-of", "json", path]
    packets = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["packets"]
    return [(int(packet["pos"]), int(packet["size"])) for packet in sorted(packets, key=lambda packet: packet["pts"])]


@pytest.mark.parametrize(("references", "frame", "is_needed"), [(1, 6, False), (1, 14, True), (3, 6, True)])
def test_a_reference_frame_is_decoded_only_if_a_sampled_frame_is_predicted_from_it(
    tmp_path, references, frame, is_needed
):
    """Every fourth frame is a P-frame, and the middle one of the B-frames between is a reference. 15 is sampled."""
    path = encode(tmp_path / "a.mp4", "-crf", 10, "-x264-params", f"ref={references}:bframes=3:b-adapt=0:scenecut=0")
    intact = rows("frames", path, "2")
    offset, size = packets_of(path)[frame]
    data = bytearray(path.read_bytes())
    data[offset + size // 2 : offset + size] = b"\x55" * (size - size // 2)
    path.write_bytes(data)
    assert (rows("frames", path, "2") != intact) == is_needed


def test_damaged_headers_give_rows(tmp_path):
    path = encode(tmp_path / "a.mp4", "-preset", "veryfast", "-x264-params", "keyint=20:repeat-headers=1", seconds=2)
    packets, intact, chance = packets_of(path), path.read_bytes(), random.Random(0)
    outputs = set()
    for _ in range(40):
        data = bytearray(intact)
        for offset, size in chance.sample(packets, 3):
            data[offset + chance.randrange(min(size, 12))] ^= 1 << chance.randrange(8)
        path.write_bytes(data)
        done = probe("frames", path, "2")
        assert (done.returncode, done.stderr) == (0, b"")
        outputs.add(done.stdout)
    assert len(outputs) > 5 and all(outputs)
