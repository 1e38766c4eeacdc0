"""What `label` reads and writes."""

import io
import json
import os
import re
import subprocess
import tarfile
import time
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from labelling import arguments, assert_same_rows, encoded, label
from PIL import Image
from program import CLASSES, PROGRAM, call, pattern, refusal, swaflow

PROBABILITIES = [f"p_{name}" for name in CLASSES]
ODD_NAMES = [
    b"a b",
    "é 顔".encode(),
    b'a,"b"',
    b"new\nline",
    b"cr\rhere",
    b"\xff\xfe",
    b"back\\x41",
    b"<script>alert(1)<x>",
]


def unescaped(text):
    return text.encode().decode("unicode_escape").encode("latin-1")


def test_rows_are_in_input_order_with_the_stated_columns(images, run):
    rows = label(run, "test/surprise/201.png", "valid", cwd=images)
    assert " ".join(rows.columns) == (
        "path face x y width height status label confidence p_neutral p_happiness p_surprise error score rotation"
    )
    found = sorted(str(path.relative_to(images)) for path in (images / "valid").rglob("*.png"))
    assert list(rows.path) == ["test/surprise/201.png", *found]
    assert list(rows.label) == [path.split("/")[1] for path in rows.path]
    assert np.allclose(rows[PROBABILITIES].sum(axis=1), 1, atol=1e-5)
    assert np.allclose(rows[PROBABILITIES].max(axis=1), rows.confidence)
    assert rows[["face", "x", "y", "width", "height", "rotation"]].to_numpy().tolist() == [[0, 0, 0, 32, 32, 0]] * 13


def test_jsonl_has_the_same_rows_with_embeddings_and_crops(images, run, tmp_path):
    (tmp_path / "empty.jpg").touch()
    more = [images / "test", "empty.jpg", "--embeddings", "--crops", "crops"]
    table = label(run, *more, cwd=tmp_path)
    swaflow(*arguments(run, *more, "--out", "faces.jsonl"), cwd=tmp_path)
    lines = [json.loads(line) for line in (tmp_path / "faces.jsonl").read_text().splitlines()]
    assert [list(line) for line in lines] == [list(table.columns)] * 13
    assert_same_rows(pd.DataFrame(lines).fillna(np.nan), table, ignore=["embedding", "score"])
    for line, embedding in zip(lines[:-1], table.embedding, strict=False):
        assert len(line["embedding"]) > 8
        assert np.allclose(line["embedding"], np.array(embedding.split(), float), atol=1e-4)
        assert Path(line["crop"]).parent == Path("crops", line["label"])
        assert np.array_equal(Image.open(tmp_path / line["crop"]), Image.open(line["path"]))
    record = json.loads((tmp_path / "faces.jsonl.json").read_text())
    assert record["model"]["classes"] == CLASSES
    assert (record["detector"], record["finished"], record["rows"]) == ("none", True, {"ok": 12, "unreadable": 1})


def test_the_shown_graph_gives_the_same_output(images, run, tmp_path):
    line = arguments(run, images / "test", "--embeddings", "--batch-size", 5)
    (tmp_path / "label.yaml").write_text(swaflow("graph", "show", *line).stdout)
    assert swaflow("graph", "run", tmp_path / "label.yaml", "--threads", 1).stdout == swaflow(*line).stdout


def test_one_red_picture_is_the_same_through_every_way_in(tmp_path, run):
    (tmp_path / "set").mkdir()
    red = Image.new("RGB", (40, 40), (250, 10, 10))
    red.save(tmp_path / "set/red.png")
    (tmp_path / "set/png-inside.JPG").write_bytes(encoded(red))
    for kind in ["tar", "tar.gz", "tar.xz"]:
        with tarfile.open(tmp_path / f"set.{kind}", f"w:{kind[4:]}") as archive:
            archive.add(tmp_path / "set/red.png", "../red.png")
    inner = io.BytesIO()
    with zipfile.ZipFile(inner, "w") as archive:
        archive.writestr("red.png", encoded(red))
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        archive.writestr("inner.zip", inner.getvalue())
    swaflow("pack", "set", "--out", "shards", "--valid", 0, cwd=tmp_path)
    rows = label(run, ".", "-", "--crops", "crops", cwd=tmp_path, input="set/red.png\r\n")
    assert list(rows.path) == [
        *["./set/png-inside.JPG", "./set/red.png"],
        *[f"./set.{kind}/../red.png" for kind in ["tar", "tar.gz", "tar.xz"]],
        *["./set.zip/inner.zip/red.png", "png-inside.JPG", "red.png"],
    ]
    assert all(np.array_equal(Image.open(tmp_path / crop), red) for crop in rows.crop)
    assert np.ptp(rows[PROBABILITIES].to_numpy(), axis=0).max() < 1e-4
    assert not (tmp_path.parent / "red.png").exists()


def test_results_do_not_depend_on_neighbours(run, tmp_path):
    for seed in range(20):
        pattern(seed % 3, seed).resize((20 + 31 * seed, 400 - 17 * seed)).save(tmp_path / f"{seed}.jpg")
    assert_same_rows(label(run, tmp_path, "--batch-size", 1), label(run, tmp_path, "--batch-size", 64))


def test_each_page_of_a_tiff_is_labelled(run, tmp_path):
    pattern(0, 0).save(tmp_path / "scan.tif", append_images=[pattern(2, 0), pattern(1, 0)], save_all=True)
    rows = label(run, "scan.tif", cwd=tmp_path)
    assert list(zip(rows.path, rows.label, strict=True)) == [
        ("scan.tif", "neutral"),
        ("scan.tif#2", "surprise"),
        ("scan.tif#3", "happiness"),
    ]


@pytest.fixture(scope="module")
def mess(tmp_path_factory):
    """A folder with one of everything that goes wrong."""
    root = tmp_path_factory.mktemp("mess")
    good = encoded(pattern(1, 0, 256), "JPEG")
    for name in ODD_NAMES:
        (root / os.fsdecode(b"odd " + name + b".jpg")).write_bytes(good)
    files = {"cut.jpg": good[:5000], "no_end.jpg": good[:-2], "empty.jpg": b"", "text.jpg": b"hello"}
    files |= {"a.pdf": b"%PDF-1.4", "a.CR2": b"II*\0", "._a.jpg": b"x", "a.xmp": b"x", "Thumbs.db": b"x"}
    files["huge.jpg"] = good.replace(b"\x08\x01\x00\x01\x00", b"\x08\xf0\x00\xf0\x00", 1)
    for name, content in files.items():
        (root / name).write_bytes(content)
    with open(root / "big.jpg", "wb") as file:
        file.truncate(513 << 20)
    with tarfile.open(root / "short.tar", "w") as archive:
        for name in "12":
            archive.add(root / "no_end.jpg", f"{name}.jpg")
    os.truncate(root / "short.tar", len(good) + 8000)
    (root / "dangling.jpg").symlink_to("nowhere")
    (root / "loop").symlink_to(".")
    os.mkfifo(root / "pipe.jpg")
    return root


def test_bad_files_get_a_row_and_the_job_goes_on(mess, run):
    done = swaflow(*arguments(run, "."), cwd=mess)
    rows = pd.read_csv(io.StringIO(done.stdout)).query("~path.str.startswith('./odd')")
    statuses = dict(zip(rows.path.str[2:], rows.status, strict=True))
    assert statuses.pop("short.tar", "truncated") == "truncated"
    assert statuses == {
        **dict.fromkeys(["no_end.jpg", "short.tar/1.jpg"], "ok"),
        **dict.fromkeys(["cut.jpg", "short.tar/2.jpg"], "truncated"),
        **dict.fromkeys(["empty.jpg", "text.jpg", "dangling.jpg", "loop", "pipe.jpg", "a.CR2"], "unreadable"),
        "a.pdf": "unsupported",
        **dict.fromkeys(["huge.jpg", "big.jpg"], "too_large"),
    }
    bad = rows[rows.status != "ok"]
    assert bad.error.notna().all() and bad.label.isna().all()
    assert "1 .xmp, 2 system" in done.stderr


def test_options_move_both_limits(run, tmp_path):
    pattern(0, 0, 1200).save(tmp_path / "a.bmp")
    with open(tmp_path / "b.jpg", "wb") as file:  # Larger than what is read ahead.
        file.write(encoded(pattern(0, 0), "JPEG"))
        file.truncate(20 << 20)
    pattern(0, 0).save(tmp_path / "c.png")
    assert list(label(run, tmp_path).status) == ["ok", "ok", "ok"]
    assert list(label(run, tmp_path, "--max-megapixels", 1).status) == ["too_large", "ok", "ok"]
    assert list(label(run, tmp_path, "--max-megabytes", 16).status) == ["ok", "too_large", "ok"]


@pytest.mark.parametrize("out", ["faces.csv", "faces.jsonl"])
def test_odd_names_lead_back_to_their_files_and_continue(mess, run, tmp_path, out):
    line = arguments(run, ".", "--out", tmp_path / out)
    swaflow(*line, cwd=mess)
    first = (tmp_path / out).read_bytes()
    rows = pd.read_csv(tmp_path / out) if out.endswith("csv") else pd.read_json(tmp_path / out, lines=True)
    odd = rows[rows.path.str.startswith("./odd")]
    assert sorted(map(unescaped, odd.path)) == sorted(b"./odd " + name + b".jpg" for name in ODD_NAMES)
    assert set(odd.status) == {"ok"}
    assert "since being labelled" not in swaflow(*line, cwd=mess).stderr
    assert (tmp_path / out).read_bytes() == first


def test_a_path_is_never_a_formula(run, tmp_path):
    names = [f"{sign}1.png" for sign in "=+-@"]
    for name in names:
        pattern(0, 0).save(tmp_path / name)
    for _ in range(2):
        swaflow(*arguments(run, "--list", "-", "./=1.png", "--out", "a.csv"), cwd=tmp_path, input="\n".join(names))
        assert list(pd.read_csv(tmp_path / "a.csv").path) == [f"./{name}" for name in names]


def test_output_inside_the_input_folder_is_not_input(run, tmp_path):
    pattern(0, 0).save(tmp_path / "a.png")
    for _ in range(2):
        done = swaflow(*arguments(run, ".", "--out", "z.csv", "--report", "z.html", "--crops", "z"), cwd=tmp_path)
        assert list(pd.read_csv(tmp_path / "z.csv").path) == ["./a.png"]
        assert "Skipped" not in done.stderr


def test_only_a_csv_file_that_is_not_ascii_has_a_byte_order_mark(run, tmp_path):
    pattern(0, 0).save(tmp_path / "a.png")
    swaflow(*arguments(run, ".", "--out", "a.csv"), cwd=tmp_path)
    assert (tmp_path / "a.csv").read_bytes().startswith(b"path,")
    pattern(0, 0).save(tmp_path / "Zoë.png")
    for out in ["a.csv", "a.jsonl"]:
        swaflow(*arguments(run, ".", "--out", out), cwd=tmp_path)
    assert (tmp_path / "a.csv").read_bytes().startswith(b"\xef\xbb\xbfpath,")
    assert list(pd.read_csv(tmp_path / "a.csv").path) == ["./a.png", "./Zoë.png"]
    assert (tmp_path / "a.jsonl").read_bytes().startswith(b'{"path"')
    assert swaflow(*arguments(run, "Zoë.png"), cwd=tmp_path).stdout.startswith("path,")


def test_copies_and_excluded_files_are_counted_and_the_result_is_plain(run, tmp_path):
    for name in ["a.png", "#recycle/b.png", ".@__thumb/a.png", "raw/c.png", "d.bmp"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        pattern(0, 0).save(tmp_path / name)
    (tmp_path / "bad.jpg").touch()
    line = arguments(run, ".", "a.png", "--exclude", "raw", "--exclude", "*.bmp", "--out", "a.csv")
    said = swaflow(*line, cwd=tmp_path).stderr
    assert "1 bin, 2 excluded, 1 repeated, 1 thumbnail." in said
    failures = "1 file could not be read:\n  ./bad.jpg: The file is empty.\n"
    assert said.endswith(f"{failures}1 face labelled in 2 images.\nRows in a.csv.\n")
    assert swaflow(*line, "--quiet", cwd=tmp_path).stderr == failures


def test_memory_is_flat_over_many_bad_files(run, tmp_path):
    def peak_megabytes(count):
        paths = tmp_path / "list.txt"
        for number in range(count):
            (tmp_path / f"{count}-{number}.jpg").symlink_to("bad.jpg")
        paths.write_text("".join(f"{tmp_path}/{count}-{number}.jpg\n" for number in range(count)))
        line = [PROGRAM, *map(str, arguments(run, "--list", paths, "--out", tmp_path / f"{count}.csv"))]
        process, peaks = subprocess.Popen(line, stderr=subprocess.DEVNULL), []
        # getrusage's figure would start from that of pytest.
        while process.poll() is None:
            peaks += re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            time.sleep(0.01)
        assert len(pd.read_csv(tmp_path / f"{count}.csv")) == count
        return int(peaks[-1]) / 1024

    (tmp_path / "bad.jpg").write_bytes(b"x" * 50_000)
    assert peak_megabytes(10_000) < peak_megabytes(1_000) + 50


def test_a_dry_run_counts_and_writes_nothing(mess, run, tmp_path):
    printed = swaflow(*arguments(run, mess, "--dry-run", "--out", "a.csv", "--crops", "c"), cwd=tmp_path).stdout
    counts = {kind: int(count) for count, kind in (line.split(None, 1) for line in printed.splitlines()[:-1])}
    assert (counts[".jpg"], counts["unsupported"], counts[".xmp, skipped"]) == (17, 1, 1)
    assert "18 images would take about" in printed
    assert not list(tmp_path.iterdir())


def test_errors_are_short_and_leave_nothing(images, run, tmp_path):
    (tmp_path / "in").mkdir()
    for status, words, expected in [
        (1, ["nowhere", "--out", "a.csv"], "nowhere"),
        (1, ["in"], "no images were found"),
        (2, [], "INPUT is missing"),
        (2, [images, "--out", "photo.jpg"], ".csv, .jsonl or .parquet"),
        (2, [images, "--report", "photo.jpg"], ".html"),
    ]:
        assert expected in refusal(status, *arguments(run, *words), cwd=tmp_path)
    assert "yunet, cascade, none" in refusal(2, *arguments(run, images, detector="yolo"))
    assert "cannot run this" in refusal(1, *arguments(run, images, detector=run / "model.safetensors"))
    assert list(tmp_path.iterdir()) == [tmp_path / "in"]
    (tmp_path / "in/a.jpg").touch()
    done = call(*arguments(run, tmp_path))
    assert done.returncode == 1 and "a.jpg: The file is empty" in done.stderr


@pytest.mark.parametrize("width", [360, 1280])
def test_the_report_shows_everything_as_text(mess, images, run, tmp_path, open_page, width):
    swaflow(*arguments(run, mess, images / "train", "--report", tmp_path / "report.html"))
    page = open_page(tmp_path / "report.html", width)
    assert "<script>alert(1)<x>.jpg" in page.find_element("tag name", "body").text
    assert "58\nfaces labelled" in page.find_element("id", "statuses").text
    assert "happiness 26" in page.find_element("id", "classes").text
    assert "The file is empty" in page.find_element("id", "failed").text
    assert len(page.find_elements("css selector", "#doubtful img")) == 48
    assert len(page.find_elements("tag name", "img")) == 16 + 24 + 16 + 48
