"""Labeller and label, against the program."""

import io
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import program
import pytest
import swaflow
import torch
from PIL import Image
from scripts import PHOTOS, python
from videos import assert_walks, walking, write_video

PHOTO = PHOTOS / "astronaut.png"
NO_FACE = np.zeros((90, 90), np.uint8)


@pytest.fixture(scope="module")
def labeller():
    with swaflow.Labeller(threads=1) as labeller:
        yield labeller


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    shutil.copy(PHOTO, folder / "a, é.png")
    Image.fromarray(NO_FACE).save(folder / "black.png")
    (folder / "cut.png").write_bytes(PHOTO.read_bytes()[:5000])
    return folder


@pytest.fixture(scope="module")
def rows(photos):
    return pd.read_csv(io.StringIO(program.swaflow("label", photos, "--precision", "fp32", "--threads", 1).stdout))


def test_every_form_of_an_image_gives_the_programs_face(labeller, rows):
    image = Image.open(PHOTO).convert("RGB")
    turned = image.rotate(90)
    turned.getexif()[0x0112] = 6
    forms = [PHOTO, str(PHOTO), PHOTO.read_bytes(), turned, np.asarray(image.convert("RGBA")), np.asfortranarray(image)]
    row = rows.iloc[0]
    for (face,) in [labeller(image), labeller(io.BytesIO(PHOTO.read_bytes())), *labeller(iter(forms))]:
        assert (face.label, face.box) == (row.label, (row.x, row.y, row.width, row.height))
        assert face.confidence == face.probabilities[face.label]
        assert face.probabilities == pytest.approx({name[2:]: row[name] for name in rows.filter(like="p_")}, abs=1e-3)


def test_a_bad_image_raises_alone_and_has_a_status_among_others(labeller, photos):
    results = labeller([NO_FACE, photos / "cut.png", photos / "missing/x.jpg", b"", *[NO_FACE] * 40])
    assert [faces.status for faces in results[:5]] == ["no_face", "truncated", "unreadable", "unreadable", "no_face"]
    assert len(results) == 44
    assert labeller(NO_FACE) == []
    with pytest.raises(swaflow.BadImage, match="cut.png: truncated"):
        labeller(photos / "cut.png")
    with pytest.raises(TypeError, match="must be uint8"):
        labeller(NO_FACE / 255)
    with pytest.raises(TypeError, match="NoneType"):
        labeller(None)


def test_wrong_options_are_errors_at_once():
    with pytest.raises(swaflow.Error, match="no such model"):
        swaflow.Labeller("missing")
    with pytest.raises(swaflow.UsageError, match="Did you mean 'min_score'"):
        swaflow.Labeller(min_scor=0.9)


def test_threads_share_a_labeller(run, images):
    files = sorted(images.glob("test/*/*.png"))
    with swaflow.Labeller(run, detector="none", embeddings=True) as labeller, ThreadPoolExecutor(4) as pool:
        results = list(pool.map(labeller, files))
    assert [face.label for (face,) in results] == [file.parent.name for file in files]
    assert results[0][0].embedding
    with pytest.raises(swaflow.UsageError, match="closed"):
        labeller(files[0])


def test_a_result_draws_its_boxes_on_the_photo(labeller):
    pixels = np.asarray(Image.open(PHOTO).convert("RGB"))
    faces = labeller(pixels)
    drawn = np.asarray(Image.open(io.BytesIO(faces._repr_png_())))
    x, y, width, height = faces[0].box
    assert (drawn[y : y + height, [x, x + width - 1]] == (255, 220, 0)).all()
    assert (drawn[y + height + 5 :] == pixels[y + height + 5 :]).all()

    labeller([NO_FACE] * 16)
    assert faces._repr_png_() is None
    assert (np.asarray(Image.open(io.BytesIO(faces.to_png(PHOTO)))) == drawn).all()


def test_label_gives_the_programs_rows_and_resumes(photos, rows, tmp_path, caplog):
    caplog.set_level("INFO", "swaflow")
    for _ in range(2):
        table = swaflow.label(photos, out=tmp_path / "faces.csv", threads=1)
        pd.testing.assert_frame_equal(table, rows, atol=1e-3, rtol=0)
    assert "which has 3 images" in caplog.text
    assert "which has 3 images" in program.swaflow("label", photos, "--out", tmp_path / "faces.csv").stderr
    with pytest.raises(swaflow.Error, match="add overwrite=True"):
        swaflow.label(photos, out=tmp_path / "faces.csv", min_score=0.6)


def test_label_takes_images_from_memory_among_paths(photos, rows, tmp_path):
    table = swaflow.label([photos / "cut.png", Image.open(PHOTO), b"text", NO_FACE], embeddings=True, threads=1)
    assert list(table.path) == [str(photos / "cut.png"), "<image 1>", "<image 2>", "<image 3>"]
    assert list(table.status) == ["truncated", "ok", "unreadable", "no_face"]
    assert table.confidence[1] == pytest.approx(rows.confidence[0], abs=1e-3)
    assert isinstance(table.embedding[1][0], float)
    with pytest.raises(swaflow.Error, match="no image could be read"):
        swaflow.label(b"text", threads=1)
    with pytest.raises(swaflow.UsageError, match="need inputs that are paths"):
        swaflow.label(NO_FACE, out=tmp_path / "faces.csv")


def test_a_path_needs_no_numpy():
    python(f"""
        import subprocess
        code = "import sys; sys.modules['numpy'] = None; import swaflow; assert swaflow.Labeller()({str(PHOTO)!r})"
        subprocess.run([sys.executable, "-c", code], check=True)
    """)


def test_pytorch_takes_the_model_names_of_the_program(run, images):
    assert swaflow.torch.load_model("bundled").classes[:2] == ["neutral", "happiness"]
    model, pixels = swaflow.torch.load_model(run), np.array(Image.open(images / "test/surprise/200.png"))
    (face,) = swaflow.Labeller(run, detector="none")(pixels)
    probabilities = model.probabilities(model.prepare(torch.from_numpy(pixels)[None])[None])[0].tolist()
    assert probabilities == pytest.approx(list(face.probabilities.values()), abs=1e-3)


def test_label_takes_videos(tmp_path):
    video = write_video(tmp_path / "walk.mp4", walking(1))
    rows = swaflow.label([PHOTO, video], fps=5, model="fast", threads=1)
    assert rows.time[1:].tolist() == [0, 0.2, 0.4, 0.6, 0.8] and (rows.track[1:] == 0).all()
    assert_walks(rows[1:])
    assert "time" not in swaflow.label([PHOTO, video], videos=False, model="fast", threads=1)
