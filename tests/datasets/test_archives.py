"""Archives as other programs write them."""

import gzip
import io
import lzma
import struct
import tarfile
import zipfile

import numpy as np
import pytest
from datasets_probe import encoded, probe, rows
from PIL import Image


def photo(width):
    """Noise, which the probe tells apart by its width."""
    return encoded(Image.fromarray(np.random.default_rng(width).integers(0, 256, (90, width), np.uint8)), "PNG")


def tar(members, compression=""):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode=f"w:{compression}") as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return out.getvalue()


def zipped(members, method=zipfile.ZIP_DEFLATED):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return out.getvalue()


def zstd(data):
    """A frame of one stored block."""
    return b"\x28\xb5\x2f\xfd\xa0" + struct.pack("<I", len(data)) + (len(data) << 3 | 1).to_bytes(3, "little") + data


def walk(tmp_path, name, data):
    """Each entry as 'name status'. A run that continues after any entry must give the same rest."""
    (tmp_path / name).write_bytes(data)
    found = rows("walk", name, cwd=tmp_path, LC_ALL="C")
    for done in range(1, len(found) + 1):
        assert rows("walk", name, cwd=tmp_path, SKIP=str(done)) == found[done:]
    return [f"{row[0]} {row[1]}" for row in found]


THREE = {"a.png": photo(51), "b.png": photo(52), "c.png": photo(53)}
MAKERS = {
    "x.tar": tar,
    "x.tgz": lambda members: tar(members, "gz"),
    "x.tar.xz": lambda members: tar(members, "xz"),
    "x.tar.bz2": lambda members: tar(members, "bz2"),
    "x.tar.zst": lambda members: zstd(tar(members)),
    "x.tar.lzma": lambda members: lzma.compress(tar(members), lzma.FORMAT_ALONE),
    "x.ZIP": zipped,
    "no-extension": zipped,
}


@pytest.mark.parametrize("name", MAKERS)
def test_members_are_only_names(tmp_path, name):
    good = ["z.jpg", "../up.jpg", "/root.jpg", "é 顔,\n.png", "no extension"]
    junk = {"._z.jpg": b"x", "__MACOSX/z.jpg": b"x", "z.json": b"{}", "z.cls": b"1", "README": b"text"}
    junk |= {"#recycle/z.jpg": photo(5), "2020/.snapshot/daily/z.jpg": photo(5)}
    members = junk | dict.fromkeys(good, photo(5)) | {"scan.pdf": b"x"}
    expected = [f"{name}/{member} ok" for member in good] + [f"{name}/scan.pdf unsupported"]
    assert walk(tmp_path, name, MAKERS[name](members)) == expected
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_archives_are_read_inside_folders_and_each_other(tmp_path):
    inner = tar({"in.zip": zipped({"a.png": photo(7)}, zipfile.ZIP_STORED)}, "gz")
    (tmp_path / "in").mkdir()
    (tmp_path / "in/x.zip").write_bytes(zipped({"y.tgz": inner, "b.png": photo(8)}))
    (tmp_path / "in/log.gz").write_bytes(gzip.compress(b"no archive"))
    (tmp_path / "in/y.tar").symlink_to("nowhere")
    assert rows("walk", "in", cwd=tmp_path) == [
        ["in/x.zip/y.tgz/in.zip/a.png", "ok", "7"],
        ["in/x.zip/b.png", "ok", "8"],
        ["in/y.tar", "unreadable", "No such file or directory."],
    ]


def test_limits(tmp_path):
    deep = photo(5)
    for name in ["a.png"] + ["x.zip"] * 5:
        deep = zipped({name: deep})
    assert walk(tmp_path, "x.zip", deep) == ["x.zip/" * 4 + "x.zip unsupported"]
    members = {"big.png": bytes(2**20 + 1), "a.png": photo(5)}
    assert walk(tmp_path, "x.zip", zipped(members)) == ["x.zip/big.png too_large", "x.zip/a.png ok"]


@pytest.mark.parametrize("name", ["x.tar", "x.ZIP"])
def test_an_archive_that_ends_early(tmp_path, name):
    data = MAKERS[name](THREE)
    found = walk(tmp_path, name, data[: data.index(b"b.png") + 2000])
    assert found == [f"{name}/a.png ok", f"{name}/b.png truncated", f"{name} truncated"]


@pytest.mark.parametrize("name", ["x.tgz", "x.tar.xz"])
def test_a_compressed_tar_that_ends_early(tmp_path, name):
    data = MAKERS[name]({f"{width}.png": photo(width) for width in range(900, 905)})
    found = walk(tmp_path, name, data[: len(data) * 7 // 10])
    assert found[:3] == [f"{name}/{width}.png ok" for width in (900, 901, 902)]
    assert found[-1] == f"{name} truncated"


def test_a_tar_cut_between_members(tmp_path):
    data = tar(THREE)
    assert walk(tmp_path, "x.tar", data[: data.index(b"b.png")]) == ["x.tar/a.png ok", "x.tar truncated"]


def test_joined_tars_and_tars_of_nothing(tmp_path):
    assert len(walk(tmp_path, "x.tar", tar(THREE) + tar({"d.png": photo(5)}))) == 4
    assert walk(tmp_path, "x.tar", tar({})) == []
    assert walk(tmp_path, "x.zip", zipped({})) == []
    assert walk(tmp_path, "x.zip", b"text") == ["x.zip unreadable"]
    assert walk(tmp_path, "x.tar", b"") == ["x.tar unreadable"]


def test_the_newer_of_two_members_with_one_name_counts(tmp_path):
    joined = tar(THREE) + tar({"./a.png": photo(5)})
    for name, data in {"x.tar": joined, "x.tgz": gzip.compress(joined)}.items():
        (tmp_path / name).write_bytes(data)
        assert rows("walk", name, cwd=tmp_path) == [
            [f"{name}/{member}.png", "ok", width] for member, width in [("b", "52"), ("c", "53"), ("a", "5")]
        ]
    found = walk(tmp_path, "x.zip", zipped({"x.tar": joined}))
    assert found == [f"x.zip/x.tar/{member} ok" for member in THREE] + ["x.zip/x.tar unsupported"]


def test_a_damaged_tar_header_loses_one_member(tmp_path):
    data = tar(THREE).replace(b"b.png", b"?.png")
    assert walk(tmp_path, "x.tar", data) == ["x.tar/a.png ok", "x.tar/c.png ok", "x.tar unreadable"]


@pytest.mark.parametrize("offset", [-30, 2000])
def test_a_damaged_zip_member_loses_only_itself(tmp_path, offset):
    data = bytearray(zipped(THREE))
    data[data.index(b"b.png") + offset] = 0xFF
    damage = ["x.zip/b.png unreadable", "x.zip/c.png ok"] if offset > 0 else ["x.zip/c.png ok", "x.zip unreadable"]
    assert walk(tmp_path, "x.zip", data) == ["x.zip/a.png ok", *damage]


@pytest.mark.parametrize("name", THREE)
def test_the_first_or_last_zip_member_may_be_the_damaged_one(tmp_path, name):
    data = bytearray(zipped(THREE))
    data[data.index(name.encode()) + len(name)] = 0xFF
    expected = [f"x.zip/{member} {'unreadable' if member == name else 'ok'}" for member in THREE]
    assert walk(tmp_path, "x.zip", data) == expected


@pytest.mark.parametrize(("field", "value", "advice"), [(0, 1, "without a password"), (2, 9, "Repack the archive")])
def test_encrypted_and_deflate64_members_say_how_to_repack(tmp_path, field, value, advice):
    data = bytearray(zipped(THREE))
    data[6 + field] = data[data.index(b"PK\1\2") + 8 + field] = value
    assert walk(tmp_path, "x.zip", data) == ["x.zip/a.png unsupported", "x.zip/b.png ok", "x.zip/c.png ok"]
    assert advice in rows("walk", tmp_path / "x.zip")[0][2]


class Pipe(io.BytesIO):
    """A zip that is written to it has each member's size after the member."""

    def seek(self, *_):
        raise OSError


def test_a_damaged_archive_lists_the_same_whichever_members_are_read(tmp_path):
    members = {f"{i}.png": photo(5 + i) + bytes(300) for i in range(8)}
    piped = Pipe()
    with zipfile.ZipFile(piped, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    zips = [zipped(members), zipped(members, zipfile.ZIP_STORED), zipped(members, zipfile.ZIP_BZIP2), piped.getvalue()]
    chance, names = np.random.default_rng(0), []
    for whole in [*zips, tar(members), tar(members, "gz")] * 100:
        data = bytearray(whole)
        for start in chance.integers(len(data), size=chance.integers(1, 4)):
            length = chance.choice([1, 40, 900])
            data[start : start + length] = chance.bytes(length)
        data = bytes(data[: chance.choice([len(data), len(data), chance.integers(len(data))])])
        names.append(f"{len(names)}.zip")
        (tmp_path / names[-1]).write_bytes(tar({"in.zip": data}) if chance.random() < 0.2 else data)
    listings = rows("shares", *names, cwd=tmp_path)
    assert len(listings) == 4 * len(names)
    assert [(listings[i - i % 4], found) for i, found in enumerate(listings) if found != listings[i - i % 4]] == []


def test_a_name_in_an_old_encoding_keeps_its_bytes(tmp_path):
    data = zipped({"cafX.png": photo(5)}).replace(b"cafX", b"caf\x82")
    assert walk(tmp_path, "x.zip", data) == ["x.zip/caf\\x82.png ok"]


def test_a_manifest_names_members_and_pages_in_any_order(tmp_path):
    pages = encoded(Image.new("L", (3, 3)), "TIFF", save_all=True, append_images=[Image.new("L", (4, 4))])
    (tmp_path / "x.tgz").write_bytes(tar({"./a.png": photo(5), "in.zip": zipped(THREE), "s.tif": pages}, "gz"))
    lines = ["path,label", "x.tgz/s.tif#2,sad", "x.tgz/in.zip/b.png,sad", "x.tgz/a.png,fear", "x.tgz/in.zip/b.png,fear"]
    (tmp_path / "out").mkdir()
    (tmp_path / "out/m.csv").write_text("\n".join(lines))
    assert [(row[0], row[2], row[3]) for row in rows("catalog", "out/m.csv", cwd=tmp_path)] == [
        ("x.tgz/a.png", "fear", "5"),
        ("x.tgz/in.zip/b.png", "", "52"),  # Its two rows are votes, and they are tied.
        ("x.tgz/s.tif#2", "sadness", "4"),
    ]
    (tmp_path / "m.csv").write_text("path,label\nx.tgz/gone.png,sad")
    assert b"m.csv:2: there is no file 'x.tgz/gone.png'" in probe("catalog", "m.csv", cwd=tmp_path).stderr


def test_class_folders_may_be_in_archives(tmp_path):
    (tmp_path / "x.zip").write_bytes(zipped({"set/train/sad/a.png": photo(5), "set/test/happy/b.png": photo(6)}))
    expected = [["train", "sadness", "5"], ["test", "happiness", "6"]]
    assert [row[1:4] for row in rows("catalog", tmp_path / "x.zip")] == expected
    (tmp_path / "two").mkdir()
    (tmp_path / "two/Train.tar").write_bytes(tar({"Train/sad/a.png": photo(5)}))
    (tmp_path / "two/test.tar.gz").write_bytes(tar({"happy/b.png": photo(6)}, "gz"))
    assert [row[1:4] for row in rows("catalog", tmp_path / "two")] == expected
