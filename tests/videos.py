"""Makes small videos from the demo's photos."""

import functools
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageFilter, ImageOps
from program import BUILD, swaflow

FFMPEG = Path(sys.executable).with_name("ffmpeg")
PHOTOS = BUILD / "share/swaflow/photos"
SIZE = (480, 272)
RATE = 10
H264 = ["-c:v", "libx264", "-preset", "veryfast", "-crf", "18", "-g", "15", "-pix_fmt", "yuv420p"]
LABEL = ["--model", "fast", "--precision", "fp32"]


@functools.cache
def head(person):
    """100 pixels square. Person 0 smiles, and person 1 is a darker mirror image whose mouth is closed."""
    photo = Image.open(PHOTOS / "astronaut.png").convert("RGB")
    if person == 1:
        mouth, draw = (186, 128, 262, 164), ImageDraw.Draw(photo)
        draw.ellipse(mouth, fill=photo.getpixel((222, 166)))
        photo.paste(photo.crop(mouth).filter(ImageFilter.GaussianBlur(4)), mouth)
        draw.line((206, 147, 242, 148), fill=(130, 70, 65), width=3)
    face = photo.crop((146, 30, 306, 190)).resize((100, 100), Image.LANCZOS)
    return ImageOps.mirror(face).point(lambda level: level * 0.6) if person == 1 else face


@functools.cache
def backdrop(name):
    return Image.open(PHOTOS / name).convert("RGB").resize(SIZE)


def scene(*people, behind="rocket.jpg"):
    """Each of the people is (person, x, y), with the middle of the head."""
    frame = backdrop(behind).copy()
    for person, x, y in people:
        frame.paste(head(person), (round(x) - 50, round(y) - 50))
    return frame


def walking(seconds):
    """One face, whose place tells the time: `walking_x`."""
    return [scene((0, walking_x(frame / RATE), 130)) for frame in range(seconds * RATE)]


def walking_x(time):
    return 60 + 60 * np.abs((time + 6) % 12 - 6)


def ffmpeg(*args, **options):
    subprocess.run([FFMPEG, "-v", "error", "-y", *map(str, args)], check=True, **options)


def write_video(path, frames, *options, rate=RATE):
    source = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "{}x{}".format(*frames[0].size), "-r", rate, "-i", "-"]
    ffmpeg(*source, "-threads", 1, *(options or H264), path, input=b"".join(frame.tobytes() for frame in frames))
    return path


def rows_of(*args, **options):
    return pd.read_csv(io.StringIO(swaflow("label", *args, *LABEL, "--threads", 1, **options).stdout))


def middle_x(rows):
    return (rows.x + rows.width / 2).to_numpy()


def assert_walks(rows, lag=0.0):
    """Each row shows the frame of its time: the face moves 6 pixels from one to the next."""
    assert (rows.status == "ok").all(), rows
    shown = np.floor(rows.time.to_numpy() * RATE + 1e-6) / RATE + lag
    assert np.abs(middle_x(rows) - walking_x(shown)).max() < 4, rows
