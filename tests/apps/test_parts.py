"""`label --part` and `merge` give the rows of one run, or say why they cannot."""

import io
import json
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import tarfile
import time
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from labelling import arguments, assert_same_rows, encoded, label, with_faults
from PIL import Image
from program import PROGRAM, ROOT, call, pattern, refusal, swaflow

# It loads at once, and what it makes of an image does not depend on the batch, so files can be compared as bytes.
MODEL = ROOT / "tests/fixtures/mixture-1.safetensors"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def line(*args):
    return arguments(MODEL, *args)


def photos(folder, seeds):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        pattern(seed % 3, seed).save(Path(folder, f"{seed}.png"))


def parts(count, *args, name="p{}.csv", **options):
    names = [name.format(index) for index in range(count)]
    for index, out in enumerate(names):
        swaflow(*line(*args, "--part", f"{index}/{count}", "--out", out), **options)
    return names


def record(name):
    return json.loads(Path(f"{name}.json").read_text())


def archive(kind, members):
    out = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as zipped:
            for name, data in members:
                zipped.writestr(name, data)
    else:
        with tarfile.open(fileobj=out, mode="w:gz" if kind == "tgz" else "w") as tar:
            for name, data in members:
                info = tarfile.TarInfo(name)
                info.size = len(data)
                tar.addfile(info, io.BytesIO(data))
    return out.getvalue()


@pytest.fixture(scope="module")
def everything(data, tmp_path_factory):
    """Arguments that name every kind of input, good and bad, and the files of a single run over them."""
    root = tmp_path_factory.mktemp("everything")
    folder = root / "in"
    photos(folder / "a/b", range(20))
    for name in [b"a b", "é 顔".encode(), b'a,"b"', b"new\nline", b"\xff\xfe", b"back\\x41", b"=1+1"]:
        (folder / os.fsdecode(name + b".png")).write_bytes(encoded(pattern(1, len(name))))
    pattern(0, 0).save(folder / "pages.tif", append_images=[pattern(1, 0), pattern(2, 0)], save_all=True)
    for name in ["empty.jpg", "clip.mp4", "scan.pdf", "Thumbs.db", "README", *(f"{i}.xmp" for i in range(9))]:
        (folder / name).touch()
    (folder / "cycle").symlink_to(folder)
    (folder / "dangling.jpg").symlink_to("nowhere")
    members = [(f"{(7 * i) % 20}.png", encoded(pattern(i % 3, i))) for i in range(20)] + [("side.json", b"{}")]
    for kind in ["zip", "tar", "tgz"]:
        whole = archive(kind, [*members, ("inner.zip", archive("zip", members[:5]))])
        (folder / f"whole.{kind}").write_bytes(whole)
        (folder / f"cut.{kind}").write_bytes(whole[: len(whole) // 2])
        (folder / f"hurt.{kind}").write_bytes(whole[:5000] + bytes(1500) + whole[6500:])
    (folder / "twice.tar").write_bytes(archive("tar", members[:3] * 2))
    (root / "list.txt").write_text("".join(f"{folder}/{name}\n" for name in ["a/b/3.png", "gone.png", "a"]))
    inputs = [folder / "pages.tif", folder, data / "test", "--list", root / "list.txt"]
    swaflow(*line(*inputs, "--out", root / "one.csv", "--report", root / "one.html"))
    return inputs, root


@pytest.mark.parametrize("count", [1, 2, 7])
def test_merged_parts_have_the_rows_of_a_single_run(everything, count):
    inputs, root = everything
    names = parts(count, *inputs, "--report", "part.html")
    done = swaflow("merge", *reversed(names), "--out", "all.csv", "--report", "all.html")
    assert Path("all.csv").read_bytes() == (root / "one.csv").read_bytes()
    assert set(pd.read_csv("all.csv").status) == {"ok", "unreadable", "truncated", "unsupported"}
    assert record("all.csv") == record(root / "one.csv")
    assert "9 .xmp" in done.stderr
    assert Path("all.html").read_text() == (root / "one.html").read_text().replace(str(root / "one.csv"), "all.csv")


def test_a_plain_run_continues_a_merge_of_json_lines_from_standard_input():
    photos("in", range(12))
    paths = "".join(f"in/{seed}.png\n" for seed in range(10, 0, -1))
    names = parts(2, "-", "--crops", "crops", "--format", "jsonl", name="p.{}.json", input=paths)
    assert "ends in .jsonl" in refusal(2, "merge", *names, "--out", "all.csv")
    swaflow("merge", *names, "--out", "all.jsonl")
    plain = line("-", "--crops", "crops", "--format", "jsonl")
    assert len(list(Path("crops").rglob("*.png"))) == 10
    assert "which has 10 images" in swaflow(*plain, "--out", "all.jsonl", input=paths + "in/0.png\n").stderr
    assert Path("all.jsonl").read_text() == swaflow(*plain, input=paths + "in/0.png\n").stdout


def test_more_parts_than_files_finish_and_added_files_move_none():
    photos("in", [5])
    Path("in/bad.jpg").touch()
    names = parts(4, "in")
    before = [Path(name).read_text() for name in names]
    swaflow("merge", *names, "--out", "all.csv")
    assert list(pd.read_csv("all.csv").path) == ["in/5.png", "in/bad.jpg"]

    photos("in", range(10, 40))
    for name, old in zip(parts(4, "in"), before, strict=True):
        assert Path(name).read_text().startswith(old) and len(pd.read_csv(name)) > 2
    shutil.rmtree("in")
    swaflow("merge", *names, "--out", "all.csv")
    assert list(pd.read_csv("all.csv").path) == ["in/5.png", "in/bad.jpg", *(f"in/{i}.png" for i in range(10, 40))]


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_a_part_reads_only_its_share_of_an_archive(kind):
    noise = np.random.default_rng(0).integers(0, 256, (200, 200), np.uint8)
    image = encoded(Image.fromarray(noise))
    Path(f"a.{kind}").write_bytes(archive(kind, [(f"{i}.png", image) for i in range(600)]))
    # The shell's count of bytes read takes in its children's.
    count = ["sh", "-c", '"$@" && grep rchar /proc/$$/io', "-", PROGRAM]
    rows, read = [], []
    for index in range(3):
        command = line(f"a.{kind}", "--part", f"{index}/3", "--out", f"p{index}.csv")
        read.append(int(subprocess.check_output([*count, *map(str, command)]).split()[1]))
        rows.append(len(pd.read_csv(f"p{index}.csv")))
    assert sum(rows) == 600 and max(rows) < 230
    assert all(0 < bytes_read - share * len(image) < 2e6 for bytes_read, share in zip(read, rows, strict=True)), read


def test_a_listed_folder_that_is_named_like_an_image_needs_a_slash():
    photos("a.jpg", [0])
    rows = label(MODEL, "-", input="a.jpg\na.jpg/\n")
    assert rows[["path", "status"]].to_numpy().tolist() == [["a.jpg", "unreadable"], ["a.jpg/0.png", "ok"]]


def test_a_killed_part_is_unfinished_and_then_continues(tmp_path_factory):
    photos("in", range(200))
    swaflow(*line("in", "--part", "0/2", "--out", "p0.csv"))
    second = line("in", "--part", "1/2", "--out", "p1.csv", "--set", "load.concurrency=1")
    slow = with_faults(tmp_path_factory) | {"SLOW_PATH": "in/"}
    process = subprocess.Popen([PROGRAM, *map(str, second)], env=slow, stderr=subprocess.DEVNULL)
    while process.poll() is None and not (Path("p1.csv").exists() and Path("p1.csv").stat().st_size > 500):
        time.sleep(0.002)
    process.kill()
    assert process.wait() == -signal.SIGKILL
    assert "p1.csv is unfinished" in refusal(1, "merge", *Path().glob("p*"), "--out", "all.csv")
    assert "part was 1/2 and is now 1/3" in refusal(1, *line("in", "--part", "1/3", "--out", "p1.csv"))
    assert "part was 1/2 and is now none" in refusal(1, *line("in", "--out", "p1.csv"))
    assert "Resuming" in swaflow(*second).stderr
    swaflow("merge", *Path().glob("p*"), "--out", "all.csv")
    assert Path("all.csv").read_text() == swaflow(*line("in")).stdout


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    root = tmp_path_factory.mktemp("finished")
    photos(root / "in", range(12))
    parts(2, "in", cwd=root)
    return root


@pytest.fixture
def two(finished):
    """The command that merges two finished parts of the folder `in`."""
    shutil.copytree(finished, ".", dirs_exist_ok=True)
    return ["merge", "p0.csv", "p1.csv", "--out", "all.csv"]


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (["in", "--part", "1/3"], "one of 2 parts, and other.csv one of 3"),
        (["in", "--part", "0/2"], "part 0/2 is given twice, as p0.csv and other.csv"),
        (["in"], "labelled without --part"),
        (["./in", "--part", "1/2"], "has other inputs (./in) than p0.csv (in)"),
        (["in", "--part", "1/2", "--max-megapixels", 5], "max_megapixels was 250 and is now 5"),
    ],
)
def test_merge_refuses_parts_of_another_job(two, other, cause):
    swaflow(*line(*other, "--out", "other.csv"))
    assert cause in refusal(1, "merge", "p0.csv", "other.csv", "--out", "all.csv")
    assert not list(Path().glob("*all.csv*"))


def test_merge_refuses_another_model_or_detector(two, run):
    swaflow(*arguments(run, "in", "--part", "1/2", "--out", "p1.csv", "--overwrite", detector="cascade"))
    assert re.search("detector was none and is now .*; model was", refusal(1, *two))


def test_merge_refuses_parts_that_saw_other_files(two):
    Path("in/3.png").rename("in/3b.png")
    swaflow(*line("in", "--part", "1/2", "--out", "p1.csv"))
    assert "saw different files" in refusal(1, *two)
    swaflow(*line("in", "--part", "0/2", "--out", "p0.csv"))
    swaflow(*two)
    assert len(pd.read_csv("all.csv")) == 13


@pytest.mark.parametrize(
    ("name", "edit", "cause"),
    [
        ("p1.csv", lambda text: text.replace(",ok,", ",no,", 1), "p1.csv was edited"),
        ("p1.csv", lambda text: text + "more\n", "p1.csv was edited"),
        ("p1.csv", lambda text: text[:-9], "p1.csv was edited or cut short"),
        ("p1.csv.journal", lambda text: text[:-9], "p1.csv is unfinished"),
        ("p1.csv.journal", lambda text: text.replace('"at"', '"to"'), "edited"),
        ("p1.csv.json", lambda text: text[:-9], "p1.csv: its .json or .journal was edited"),
        ("p1.csv.json", lambda text: text.replace("1/2", "0/2"), "p1.csv was edited"),
    ],
)
def test_merge_refuses_an_edited_part(two, name, edit, cause):
    Path(name).write_text(edit(Path(name).read_text()))
    assert cause in refusal(1, *two)
    assert not list(Path().glob("*all.csv*"))


def test_merge_names_what_is_missing(two):
    assert "a part is missing: 0/2" in refusal(1, "merge", "p1.csv", "--out", "all.csv")
    assert "p2.csv: there is no such file" in refusal(1, *two, "p2.csv")
    Path("p0.csv.journal").unlink()
    assert "p0.csv lacks its .json or its .journal" in refusal(1, *two)


def test_merge_replaces_no_other_output_unasked(two):
    assert "among the parts" in refusal(1, *two[:-1], "./p1.csv", "--overwrite")
    Path("all.csv").write_text("mine\n")
    assert "all.csv exists" in refusal(1, *two)
    swaflow(*two, "--overwrite")
    assert Path("all.kept-1.csv").read_text() == "mine\n"
    photos("in", [20])
    swaflow(*line("in", "--out", "all.csv"))
    assert "has other rows than these parts" in refusal(1, *two)
    assert len(pd.read_csv("all.csv")) == 13
    pd.read_csv("all.csv", dtype=str)[:3].to_csv("all.csv", index=False)
    assert "all.csv was edited" in refusal(1, *two)


def test_merge_writes_through_a_link_and_only_to_a_name_that_label_continues(two):
    Path("big").mkdir()
    Path("big/rows.csv").touch()
    Path("all.csv").symlink_to("big/rows.csv")
    swaflow(*two)
    assert Path("all.csv").is_symlink() and len(pd.read_csv("big/rows.csv")) == 12
    for name in ["new/", "new.csv/", "new.txt", "new.json", "new.jsonl", "-"]:
        assert "a file that ends in .csv" in refusal(2, *two[:-1], name)
    assert not list(Path().glob("new*"))
    assert "holds no splits" in refusal(1, "merge", "big", "--out", "all.csv")


def test_each_part_has_a_trace_of_its_own():
    photos("in", range(3))
    swaflow(*line("in", "--part", "auto", "--out", "a.csv", "--trace", "t.json"), env=os.environ | SRUN)
    assert [path.name for path in Path().glob("t.*")] == ["t.part-2-of-3.json"]


def test_merge_takes_more_parts_than_it_may_open_files(two):
    """Part 0/2 is copied as 300 parts, since 300 runs would take minutes."""
    for index in range(300):
        shutil.copy("p0.csv", f"q{index}.csv")
        for side in [".json", ".journal"]:
            Path(f"q{index}.csv{side}").write_text(Path(f"p0.csv{side}").read_text().replace("0/2", f"{index}/300"))
    few = lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (20, 20))  # noqa: E731
    swaflow("merge", *Path().glob("q*"), "--out", "all.csv", preexec_fn=few)
    assert list(pd.read_csv("all.csv").path) == list(pd.read_csv("p0.csv").path.repeat(300))


def test_stored_parts_of_format_1_merge():
    swaflow("merge", *(ROOT / "tests/fixtures/parts-1").glob("labels.*"), "--out", "all.csv")
    assert list(pd.read_csv("all.csv").path) == ["in/a/0.png", "in/a/1.png", "in/b/2.png", "in/b/3.png"]


def test_torchrun_starts_parts_that_write_among_their_inputs():
    photos("in", range(12))
    Path("in/notes.txt").touch()
    whole = swaflow(*line("in")).stdout
    command = line("in", "--part", "auto", "--out", "in/f.csv", "--report", "in/f.html", "--crops", "in/crops")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    subprocess.run([*torchrun, "--nproc-per-node", "2", "--no-python", PROGRAM, *map(str, command)], check=True)
    swaflow(*line("in", "--part", "1/2", "--out", "in/f.part-1-of-2.csv", "--crops", "in/crops"))
    assert len(list(Path("in").glob("f.part-[01]-of-2.*"))) == 8
    swaflow("merge", *Path("in").glob("f.part-*"), "--out", "all.csv")
    assert_same_rows(pd.read_csv("all.csv").drop(columns="crop"), pd.read_csv(io.StringIO(whole)))
    assert record("all.csv")["passed_over"] == {".txt": 1}


def array(index, first, last, count, step=1):
    values = {"ID": index, "MIN": first, "MAX": last, "COUNT": count, "STEP": step}
    return {f"SLURM_ARRAY_TASK_{name}": str(value) for name, value in values.items()}


SRUN = {"SLURM_STEP_NUM_TASKS": "3", "SLURM_PROCID": "2"}
ALLOCATION = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "4", "SLURM_PROCID": "0"}


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        (array(3, 0, 7, 8), "part-3-of-8"),
        (array(8, 1, 8, 8), "part-7-of-8"),
        (array(14, 10, 16, 4, step=2), "part-2-of-4"),
        (SRUN, "part-2-of-3"),
        (array(1, 0, 1, 2) | SRUN, "part-5-of-6"),
        (array(1, 0, 7, 3), "without gaps"),
        (array(5, 5, 5, 1), "lone array index 5"),
        (ALLOCATION, "none started this"),
    ],
)
def test_auto_takes_the_share_that_slurm_means(variables, expected):
    done = call("graph", "show", *line("in", "--part", "auto", "--out", "a.csv"), env=os.environ | variables)
    if expected.startswith("part"):
        assert f"a.{expected}.csv" in done.stdout and "{}/{}".format(*expected.split("-")[1::2]) in done.stdout
    else:
        assert done.returncode > 0 and expected in done.stderr


def test_auto_refuses_some_indices_of_an_earlier_array():
    Path("a.part-0-of-8.csv").touch()
    again = os.environ | array(2, 2, 3, 2)
    assert "Submit the whole array again" in refusal(1, *line(".", "--part", "auto", "--out", "a.csv"), env=again)


def test_without_part_a_launched_run_labels_everything(images):
    assert len(label(MODEL, images / "test", env=os.environ | ALLOCATION | SRUN | array(1, 0, 1, 2))) == 12


def test_a_part_that_cannot_be_is_refused():
    assert "I from 0 to N - 1" in refusal(2, *line(".", "--part", "2/2"))
    assert "up to 1000000" in refusal(2, *line(".", "--part", "0/1000001"))
    assert "needs --out" in refusal(2, *line(".", "--part", "auto"), env=os.environ | SRUN)
    assert "no images were found" in refusal(1, *line(".", "--part", "0/2"))


def test_several_devices_share_the_batches_and_keep_the_order(images, run):
    done = swaflow(*arguments(run, images, "--device", "cpu,cpu", "--batch-size", 2))
    assert_same_rows(pd.read_csv(io.StringIO(done.stdout)), label(run, images))
    shares = re.search(r"Batches: (\d+) on cpu, (\d+) on cpu", done.stderr)
    assert min(map(int, shares.groups())) > 0
    assert "cannot be 'tpu'" in refusal(2, *arguments(run, images, "--device", "cpu,tpu"))
