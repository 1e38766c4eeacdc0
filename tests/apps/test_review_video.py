"""`swaflow review` and `coco` on the rows of videos."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from program import swaflow
from reviewing import Server
from test_review_page import Page
from videos import LABEL, RATE, SIZE, scene, walking_x, write_video


def frame_at(time):
    return scene((0, walking_x(time), 70), (1, 240, 200))


@pytest.fixture
def folder(tmp_path):
    write_video(tmp_path / "two.mp4", [frame_at(frame / RATE) for frame in range(11 * RATE)])
    swaflow("label", "two.mp4", *LABEL, "--fps", 1, "--out", "faces.csv", cwd=tmp_path)
    return tmp_path


def test_each_face_is_shown_in_its_own_frame(folder):
    with Server("faces.csv", cwd=folder) as server:
        faces = server.faces(order="path")
        assert [face["path"] for face in faces[::2]] == [f"two.mp4#t={time}.000" for time in range(11)]
        for time in (10, 2, 3):
            photo = Image.open(io.BytesIO(server.content(f"photo/{faces[2 * time]['id']}")))
            assert np.abs(np.asarray(photo, float) - np.asarray(frame_at(time))).mean() < 4
        assert Image.open(io.BytesIO(server.content(f"thumbnail/{faces[5]['id']}"))).width >= 48
    swaflow("coco", "faces.csv", "--out", "coco.json", cwd=folder)
    images = json.loads((folder / "coco.json").read_text())["images"]
    assert [(image["width"], image["height"]) for image in images] == [SIZE] * 11


def test_a_whole_track_is_corrected_at_once_and_packed(folder, browser):
    with Server("faces.csv", cwd=folder) as server:
        page = Page(browser, server)
        page.press("v")
        page.wait("document.querySelectorAll('#grid .tile').length === 11")
        assert page.tiles("tile.title") == [f"two.mp4#t={time}.000" for time in range(11)]
        # In one step, since the details are drawn again when the frame has loaded.
        track = int(page.ask("document.querySelector('#details .track').firstChild.textContent").split()[1])
        page.press("s")
        page.wait("document.querySelectorAll('#grid [aria-selected=true]').length === 11")
        page.press("5")
        corrected = pd.read_csv(folder / "corrected.csv")
    rows = pd.read_csv(folder / "faces.csv")
    assert corrected.x.tolist() == rows.x[rows.track == track].tolist() and corrected.label.nunique() == 1
    with Server("faces.csv", cwd=folder) as server:
        assert {face["track"] for face in server.faces(reviewed="yes")} == {track}
    assert "11 images" in swaflow("pack", "corrected.csv", "--out", "mine", cwd=folder).stderr
