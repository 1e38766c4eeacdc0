"""Labels 1080p H.264 at the default rate, against a Python script and against decoding alone. It needs idle cores.

Run it with the Python of benchmarks/environment.yml. swaflow's times include its start-up, and the script's do not.
"""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("SWAFLOW_BUILD", ROOT / "build"))
PHOTOS = BUILD / "share/swaflow/photos"
FFMPEG: list[str | Path] = [Path(sys.executable).with_name("ffmpeg"), "-v", "error", "-y"]
CLIP_SECONDS = 10
# A camera that pans over a scene with some sensor noise, while a face moves the other way.
SCENE = (
    "[0]scale=2400:1350,loop=-1:1,crop=1920:1080:'48*t':'27*t'[behind];"
    "[1]crop=260:300:96:0,scale=520:600,loop=-1:1[person];"
    "[behind][person]overlay='1200-90*t':'300+40*sin(t)',noise=c0s=4:c0f=t,setsar=1,format=yuv420p"
)


def make_video(work: Path, seconds: int, preset: str) -> Path:
    """30 frames a second at 8 Mbit/s, with x264's usual B-frames and keyframes."""
    clip, video = work / "clip.mp4", work / "video.mp4"
    photos = [word for name in ("coffee.png", "astronaut.png") for word in ("-r", "30", "-i", str(PHOTOS / name))]
    codec = ["-c:v", "libx264", "-preset", preset, "-b:v", "8M"]
    subprocess.run([*FFMPEG, *photos, "-filter_complex", SCENE, "-t", str(CLIP_SECONDS), *codec, clip], check=True)
    subprocess.run([*FFMPEG, "-stream_loop", "-1", "-i", clip, "-t", str(seconds), "-c", "copy", video], check=True)
    return video


def timed(command: list[str | Path]) -> tuple[float, float, subprocess.CompletedProcess[str]]:
    """The seconds by the clock and of processor time, and the finished process."""
    began, before = time.perf_counter(), os.times()
    environment = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    done = subprocess.run(command, check=True, capture_output=True, text=True, env=environment)
    after = os.times()
    used = after.children_user + after.children_system - before.children_user - before.children_system
    return time.perf_counter() - began, used, done


def labels_in(text: str) -> set[tuple[float, str]]:
    return {(float(row["time"]), row["label"]) for row in csv.DictReader(text.splitlines()) if row["label"]}


def spread(values: list[float]) -> str:
    return f"{median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("yunet", type=Path, help="face_detection_yunet_2023mar.onnx")
    parser.add_argument("--video", type=Path, help="your own, at a whole number of frames a second")
    parser.add_argument("--seconds", type=int, default=120, help="the length of the video that is made otherwise")
    parser.add_argument(
        "--preset", default="veryfast", help="x264's; with the slower ones, more frames must be decoded"
    )
    parser.add_argument("--model", default="ferplus", choices=["ferplus", "fast"], help="ferplus is the default model")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    model = ROOT / f"model/bundled/{arguments.model}.safetensors"
    ours, script, decoding, processor = [], [], [], []
    with tempfile.TemporaryDirectory() as work:
        video = arguments.video or make_video(Path(work), arguments.seconds, arguments.preset)
        for _ in range(arguments.rounds):
            seconds, our_cpu, rows = timed([BUILD / "bin/swaflow", "label", video, "--model", model, "--device", "cpu"])
            ours.append(seconds)
            peer = [sys.executable, ROOT / "benchmarks/video_script.py", model, arguments.yunet, video]
            _, script_cpu, theirs = timed(peer)
            script.append(float(theirs.stderr.split()[-1]))
            seconds, decoding_cpu, _ = timed([*FFMPEG, "-i", video, "-an", "-f", "null", "-"])
            decoding.append(seconds)
            processor.append((our_cpu, script_cpu, decoding_cpu))
    first, second = labels_in(rows.stdout), labels_in(theirs.stdout)
    print(f"labels: {len(first)} from swaflow, {len(second)} from the script, {len(first & second)} from both")
    print(f"seconds, median (least to most) of {arguments.rounds} rounds; processor seconds with start-up")
    for place, (name, times) in enumerate([("swaflow", ours), ("the script", script), ("decoding alone", decoding)]):
        print(f"{name:15} {spread(times)}; {median(used[place] for used in processor):.2f}")
    print(f"the script / swaflow:     {spread([other / own for own, other in zip(ours, script, strict=True)])}")
    print(f"swaflow / decoding alone: {spread([own / other for own, other in zip(ours, decoding, strict=True)])}")


if __name__ == "__main__":
    main()
