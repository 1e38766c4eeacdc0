"""The wheel, as `pip wheel` builds it, in clean virtual environments outside the checkout.

SWAFLOW_WHEEL names a wheel that is built already. SWAFLOW_PYTHONS lists the interpreters to try it with, and
SWAFLOW_PEERS names one that has PyTorch, h5py, pandas, pyarrow and perhaps opencv-python.
"""

import io
import json
import os
import re
import signal
import subprocess
import sys
import zipfile
from email import message_from_bytes
from pathlib import Path

import pandas as pd
import pillow_heif
import pytest
from photo_formats import image_table, jpeg, jpeg_xl, raw_of
from PIL import Image
from program import BUILD, PROGRAM, ROOT, class_folders, swaflow
from reviewing import Server
from videos import ffmpeg, walking, write_video

sys.path.append(str(ROOT / "packaging"))
import licences  # noqa: E402

PHOTO = BUILD / "share/swaflow/photos/astronaut.png"
MODELS = ["bundled", "fast"]
CLEAN = {"PATH": os.defpath}
# What may come from the system.
GLIBC = r"ld-linux|lib(c|dl|gcc_s|m|pthread|resolv|rt)\.so"


def output(*line, env=CLEAN, **options):
    done = subprocess.run(list(map(str, line)), env=env, capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def rows(text):
    return pd.read_csv(io.StringIO(text))


def assert_same_labels(ours, full):
    assert full["label"].notna().any()
    pd.testing.assert_frame_equal(ours, full, atol=1e-3, rtol=0)


def install(wheel, python, folder):
    output(python, "-m", "venv", "--without-pip", folder)
    output(sys.executable, "-m", "pip", "--python", folder, "install", "--no-index", "--no-compile", wheel)
    return folder


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    if "SWAFLOW_WHEEL" in os.environ:
        return Path(os.environ["SWAFLOW_WHEEL"]).resolve()
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "pip", "wheel", "--verbose", "--wheel-dir", folder, ROOT], check=True)
    (wheel,) = folder.iterdir()
    return wheel


@pytest.fixture(scope="module")
def pythons(wheel):
    """One for each of the wheel's three modules. Building the wheel has installed the older two."""
    if "SWAFLOW_PYTHONS" in os.environ:
        return os.environ["SWAFLOW_PYTHONS"].split()
    cache = Path(sys.prefix).parent
    older = [next(cache.glob(f"{name}-*/.complete")).parent / "bin/python" for name in ["python", "wheel"]]
    return [*older, sys.executable]


@pytest.fixture(scope="module")
def venv(wheel, tmp_path_factory):
    return install(wheel, sys.executable, tmp_path_factory.mktemp("venv") / "with a space")


@pytest.fixture(scope="module")
def command(venv):
    return venv / "bin/swaflow"


def test_it_labels_a_photo_from_python_and_from_the_command(wheel, pythons, tmp_path):
    expected = rows(swaflow("label", PHOTO, "--precision", "fp32").stdout)
    script = "import sys, swaflow; (face,) = swaflow.Labeller()(sys.argv[1]); print(face.label, face.confidence)"
    for number, python in enumerate(pythons):
        folder = install(wheel, python, tmp_path / str(number))
        assert_same_labels(rows(output(folder / "bin/swaflow", "label", PHOTO, cwd=tmp_path)), expected)
        label, confidence = output(folder / "bin/python", "-c", script, PHOTO, cwd=tmp_path).split()
        assert label == "happiness" and float(confidence) == pytest.approx(expected["confidence"][0], abs=1e-3)


def test_it_takes_nothing_from_the_checkout_or_its_environments(venv):
    (program,) = venv.glob("lib/*/site-packages/swaflow/bin/swaflow")
    loaded = set(re.findall(r"=> (.*) \(", output("ldd", program, *program.parents[1].glob("lib/libswaflow_*.so"))))
    assert len(loaded) > 50
    assert [path for path in loaded if not path.startswith(str(venv)) and not re.search(GLIBC, path)] == []
    # Some bundled libraries load settings and plugins from a path that is compiled in.
    cache = os.fsencode(Path(sys.prefix).parent)
    bundled = [Path(path) for path in loaded if "-swaflow.so" in path]
    assert bundled and [library.name for library in bundled if cache in library.read_bytes()] == []


def test_it_is_small_and_has_its_licences_and_no_gpl_library(wheel):
    assert wheel.stat().st_size < 150e6
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        info = next(name for name in names if name.endswith("/METADATA")).removesuffix("METADATA")
        metadata = message_from_bytes(archive.read(f"{info}METADATA"))
        listed = re.findall(r"^\| (\S+) \| \d", archive.read(f"{info}licenses/BUNDLED.md").decode(), re.M)
    assert [
        name for name in names if re.search(r"lib(torch|c10|mkl|x26[45]|lzo|avfilter|postproc|readline)", name)
    ] == []
    assert {
        "libopencv",
        "onnxruntime-cpp",
        "libheif",
        "nanobind",
        "ffmpeg",
        "libarrow",
        "libraw",
        "aws-sdk-cpp",
    } <= set(listed)
    files = metadata.get_all("License-File")
    assert {file.partition("/")[0] for file in files} == {*listed, "BUNDLED.md", "LICENSE"}
    assert {f"{info}licenses/{file}" for file in files} <= set(names)


def test_a_gpl_library_fails_the_build():
    full = Path((BUILD / ".environment").read_text().split()[0])
    licences.refuse_gpl(licences.packages_of([full / "lib/libstdc++.so.6", full / "lib/libde265.so"], [full]))
    for library in ["liblzo2.so.2", "libarchive.so.13"]:
        with pytest.raises(SystemExit, match="may hold no GPL code"):
            licences.refuse_gpl(licences.packages_of([full / "lib" / library], [full]))


@pytest.mark.parametrize("model", MODELS)
def test_every_format_gets_the_labels_of_the_full_program(command, model, tmp_path):
    pillow_heif.register_heif_opener()
    face = Image.open(PHOTO).convert("RGB").crop((128, 16, 320, 208))
    extensions = ["jpg", "png", "webp", "tiff", "jp2", "bmp", "gif", "ppm", "heic"]
    for extension in extensions:
        face.save(tmp_path / f"face.{extension}")
    with zipfile.ZipFile(tmp_path / "faces.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(tmp_path / "face.jpg", "visage-é.jpg")
    ffmpeg("-i", tmp_path / "face.png", "-cpu-used", 8, "-crf", 10, "-pix_fmt", "yuv420p", tmp_path / "face.avif")
    (tmp_path / "face.jxl").write_bytes(jpeg_xl((tmp_path / "face.png").read_bytes(), 1))
    (tmp_path / "raw.dng").write_bytes(raw_of(face))
    # OpenCV's reader of JPEG XL would call a stub, so no file may reach it, whatever else it resembles.
    (tmp_path / "both.jp2").write_bytes(b"\xff\x0a" + (tmp_path / "face.jp2").read_bytes()[2:])
    line = ["label", tmp_path, "--model", model, "--precision", "fp32"]
    ours = rows(output(command, *line))
    assert list(ours["label"].dropna()) == ["happiness"] * (len(extensions) + 4)
    assert_same_labels(ours, rows(swaflow(*line).stdout))


def test_videos_get_the_rows_of_the_full_program(command, tmp_path):
    still = write_video(tmp_path / "h264.mp4", walking(1))
    # The wheel has only stubs of the libraries for these kinds of sound.
    for name, options in {
        "hevc.mov": "-c:v libx265 -preset ultrafast -x265-params log-level=none:pools=none -pix_fmt yuv420p10le",
        "vp9.webm": "-c:v libvpx-vp9 -deadline realtime -cpu-used 8 -c:a libvorbis",
        "av1.mkv": "-c:v libaom-av1 -usage realtime -cpu-used 8",
        "h264.mts": "-c:v copy -c:a libopus -f mpegts",
        "mpeg4.avi": "-c:v mpeg4 -q:v 3 -c:a libmp3lame",
    }.items():
        ffmpeg("-i", still, "-f", "lavfi", "-i", "sine=duration=1", *options.split(), tmp_path / name)
    line = ["label", tmp_path, "--model", "fast", "--precision", "fp32"]
    ours = rows(output(command, *line))
    assert ours.path.nunique() == 6 and set(ours.status) == {"ok"}
    assert_same_labels(ours, rows(swaflow(*line).stdout))


def test_it_reads_and_writes_parquet_in_a_bucket(command, bucket, tmp_path):
    face = jpeg(Image.open(PHOTO).convert("RGB").crop((128, 16, 320, 208)))
    for codec in ["none", "snappy", "gzip", "brotli", "lz4", "zstd"]:
        image_table(tmp_path / f"in/{codec}.parquet", [face], options={"compression": codec})
    source = bucket.upload(tmp_path / "in", "in")
    settings = {name: value for name, value in bucket.environment.items() if name.startswith(("AWS_", "SWAFLOW_CACHE"))}
    output(command, "label", source, "--model", "fast", "--out", bucket / "faces.parquet", env=CLEAN | settings)
    assert list(pd.read_parquet(io.BytesIO(bucket.get("faces.parquet")))["label"]) == ["happiness"] * 6


def test_review_shows_the_faces_of_a_label_file(command, tmp_path):
    output(command, "label", PHOTO, "--model", "fast", "--detector", "cascade", "--out", tmp_path / "faces.parquet")
    with Server(tmp_path / "faces.parquet", program=command, env=CLEAN) as server:
        assert b"<html" in server.content("")
        thumbnail = server.content(f"thumbnail/{server.faces()[0]['id']}")
    assert Image.open(io.BytesIO(thumbnail)).format == "JPEG"


def test_it_runs_a_plugin_that_was_built_against_the_full_build(command, tmp_path):
    class_folders(tmp_path / "faces", 2)
    line = ["graph", "run", ROOT / "examples/sharpen.yaml", "--plugin", BUILD / "lib/libsharpen.so"]
    saved = []
    for number, program in enumerate([command, PROGRAM]):
        output(program, *line, "--set", f"save_images.out={number}", cwd=tmp_path)
        saved.append([file.read_bytes() for file in sorted(tmp_path.glob(f"{number}/**/*.png"))])
    assert len(saved[0]) == 6 and saved[0] == saved[1]


def test_the_other_commands_work_without_libtorch(command, run, tmp_path):
    def both(*line):
        return [output(program, *line, cwd=tmp_path) for program in [command, PROGRAM]]

    class_folders(tmp_path / "façades", 4)
    paths = sorted(tmp_path.glob("façades/*/*"))
    table = "".join(f"{path.relative_to(tmp_path)},{path.parent.name}\n" for path in paths)
    (tmp_path / "table.csv").write_text(f"path,label\n{table}", encoding="windows-1252")
    output(command, "pack", "table.csv", "--out", "data", "--valid", "none", cwd=tmp_path)
    # An old zip spells its names in code page 437.
    with zipfile.ZipFile(tmp_path / "old.zip", "w") as archive:
        for path in paths:
            archive.write(path, f"{path.parent.name}-?/{path.name}")
    (tmp_path / "old.zip").write_bytes((tmp_path / "old.zip").read_bytes().replace(b"-?/", b"-\x82/"))
    output(command, "pack", "old.zip", "--out", "old", "--valid", "none", "--keep-classes", cwd=tmp_path)
    assert "neutral-é" in output(command, "inspect", "old", cwd=tmp_path)
    for line in [["inspect", "data", "--verify"], ["inspect", run], ["graph", "show", "label", "façades"]]:
        assert len(set(both(*line))) == 1
    ours, full = map(json.loads, both("eval", "data/train", "--model", run, "--precision", "fp32", "--json"))
    assert ours["count"] == len(paths) and ours["confusion"] == full["confusion"]

    output(command, "export", run, "--out", "model.onnx", cwd=tmp_path)
    label = ["label", "façades", "--detector", "none", "--precision", "fp32"]
    for part in range(2):
        output(command, *label, "--model", "model.onnx", "--part", f"{part}/2", "--out", f"{part}.csv", cwd=tmp_path)
    output(command, "merge", "0.csv", "1.csv", "--out", "all.csv", cwd=tmp_path)
    assert list(pd.read_csv(tmp_path / "all.csv")["label"]) == list(rows(both(*label, "--model", run)[1])["label"])

    assert "checksum good" in output(command, "doctor")
    assert "find_faces" in output(command, "nodes")
    output(command, "demo", cwd=tmp_path)
    assert "happiness" in set(pd.read_csv(tmp_path / "swaflow-demo/photos.csv")["label"])


@pytest.mark.parametrize(
    "line",
    [
        ["train", "data", "--out", "run"],
        ["grid"],
        ["bench", "--help"],
        ["graph", "check", ROOT / "nodes/recipes/graphs/paper.yaml"],
    ],
)
def test_what_needs_libtorch_says_where_the_full_build_is(command, line):
    done = subprocess.run([command, *line], env=CLEAN, capture_output=True, text=True)
    assert done.returncode == 1 and "needs the full build" in done.stderr and "docs/install.md" in done.stderr


def test_the_command_ends_as_the_program_does_when_its_reader_has_gone(command):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as pipe:
        done = subprocess.run([command, "--help"], stdout=pipe, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (-signal.SIGPIPE, b"")


@pytest.mark.parametrize("order", ["before", "after"])
def test_it_works_beside_pytorch_opencv_h5py_and_pyarrow(venv, data, order):
    line = [os.environ.get("SWAFLOW_PEERS", sys.executable), Path(__file__).with_name("beside_others.py")]
    (packages,) = venv.glob("lib/*/site-packages")
    ours = json.loads(output(*line, order, PHOTO, data, env=CLEAN | {"PYTHONPATH": str(packages)}))
    assert ours["module"].startswith(str(venv)) and ours["openmp_is_dynamic"] is False

    expected = rows(swaflow("label", PHOTO, "--precision", "fp32").stdout).filter(regex="^p_").iloc[0]
    assert ours["probabilities"] == pytest.approx(list(expected), abs=1e-3)
    built = CLEAN | {"PYTHONPATH": str(BUILD / "python")}
    assert ours["batches"] == json.loads(output(sys.executable, line[1], "alone", PHOTO, data, env=built))["batches"]
