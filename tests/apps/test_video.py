"""Reading videos, and tracking their faces."""

import json
import re
import shutil
import tarfile
import zipfile

import h5py
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from program import refusal, swaflow
from videos import H264, LABEL, RATE, assert_walks, ffmpeg, middle_x, rows_of, scene, walking, walking_x, write_video


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    """Six seconds, with a keyframe every 1.5."""
    return write_video(tmp_path_factory.mktemp("walk") / "walk.mp4", walking(6))


def test_faces_that_move_cross_leave_and_cut_have_one_track_each_and_the_labels_of_their_stills(tmp_path):
    def people(time):
        if time >= 8:
            return [(0, 400, 140)]
        first = (0, min(60 + 70 * time, 400), 140)
        return [(1, 420 - 90 * time, 120), first] if time < 5 else [first]

    frames = [scene(*people(i / RATE), behind="rocket.jpg" if i < 8 * RATE else "coffee.png") for i in range(100)]
    write_video(tmp_path / "clip.mp4", frames)
    for person in (0, 1):
        scene((person, 240, 130)).save(tmp_path / f"{person}.png")
    for fps in (2, 0):
        rows = rows_of(tmp_path, "--fps", fps)
        stills, rows = rows[:2], rows[2:]
        assert stills.time.isna().all() and stills.track.isna().all() and stills.label.nunique() == 2
        assert np.allclose(rows.time.unique(), np.arange(0, 10, 1 / (fps or RATE)))
        assert rows.track.unique().tolist() == [0, 1, 2]
        for track, person in enumerate([0, 1, 0]):
            seen = rows[rows.track == track]
            wanted = [[x for who, x, _ in people(time) if who == person][0] for time in seen.time]
            assert np.abs(middle_x(seen) - wanted).max() < 20
            is_clear = (seen.time < 1.6) | (seen.time > 2.9)
            assert (seen.label[is_clear & (np.array(wanted) > 50)] == stills.label[person]).all()
        assert rows[rows.track == 0].time.max() >= 7.5 and rows[rows.track == 2].time.min() == 8
        assert rows[rows.track == 1].time.max() >= 4


def test_a_face_that_enters_a_still_scene_is_found_at_once_and_another_in_its_place_gets_a_new_track(tmp_path):
    frames = [scene()] * 5 + [scene((0, 240, 130))] * 10 + [scene((1, 240, 130))] * 10
    rows = rows_of(write_video(tmp_path / "clip.mp4", frames))
    assert rows.status.tolist() == ["no_face", "ok", "ok", "ok", "ok"]
    assert rows.track[1:].tolist() == [0, 0, 1, 1]


CODECS = {
    "hevc.mp4": ["-c:v", "libx265", "-preset", "ultrafast", "-x265-params", "log-level=none:keyint=12:pools=none"],
    "vp9.webm": ["-c:v", "libvpx-vp9", "-deadline", "realtime", "-cpu-used", 8, "-g", 12],
    "av1.mkv": ["-c:v", "libaom-av1", "-usage", "realtime", "-cpu-used", 8, "-g", 12],
    "open_gop.mp4": [*H264, "-x264-params", "open-gop=1:keyint=8:b-adapt=0:bframes=2"],
    "refresh.mkv": [*H264, "-x264-params", "intra-refresh=1:keyint=8"],
    "h264.mts": [*H264, "-f", "mpegts"],
    "h264.avi": H264,
    "mpeg4.avi": ["-c:v", "mpeg4", "-q:v", 3, "-bf", 2],
    "mjpeg.avi": ["-c:v", "mjpeg", "-q:v", 3, "-pix_fmt", "yuvj422p"],
    "mpeg2.mpg": ["-c:v", "mpeg2video", "-q:v", 3, "-bf", 2],
    "fragmented.mp4": [*H264, "-movflags", "frag_keyframe+empty_moov"],
    "browser.webm": ["-c:v", "libvpx", "-deadline", "realtime", "-b:v", "1M", "-live", 1],
    "no_extension": [*H264, "-f", "mp4"],
}


@pytest.mark.parametrize("name", CODECS)
def test_each_codec_and_container_gives_the_frame_of_each_time(tmp_path, name):
    write_video(tmp_path / name, walking(3), "-pix_fmt", "yuv420p", *CODECS[name])
    for fps, count in [(3, 9), (0, 30)]:
        rows = rows_of(tmp_path, "--fps", fps)
        assert np.allclose(rows.time, np.arange(count) / (fps or RATE), atol=0.001) and (rows.track == 0).all()
        assert_walks(rows)


def test_interlaced_video_from_camcorders_is_read_by_one_field(tmp_path):
    """The fields show the face in different places, and only the top one is in its first place."""
    fields = [scene((0, x, 130)).resize((720, 576)) for x in (130, 350)] * 3
    woven = ["-vf", "setdar=16/9,tinterlace=interleave_top", "-r", 25, "-pix_fmt", "yuv420p"]
    write_video(tmp_path / "a.dv", fields, *woven, rate=50)
    write_video(tmp_path / "b.mxf", fields, *woven, "-flags", "+ildct", "-q:v", 3, rate=50)
    write_video(tmp_path / "c.mts", fields, *woven, *H264, "-flags", "+ildct", "-mpegts_m2ts_mode", 1, rate=50)
    rows = rows_of(tmp_path, "--fps", 0)
    assert rows.time.tolist() == [0, 0.04, 0.08] * 3
    assert np.abs(middle_x(rows) - 130 * 1024 / 480).max() < 8


def test_a_variable_frame_rate_an_edit_list_and_joined_recordings_keep_their_times(walk, tmp_path):
    ffmpeg("-i", walk, "-vf", r"select=lt(t\,1)+gte(t\,3)", "-fps_mode", "vfr", "-t", 4, *H264, tmp_path / "vfr.mp4")
    assert len(rows_of(tmp_path / "vfr.mp4", "--fps", 0)) == 20
    rows = rows_of(tmp_path / "vfr.mp4")
    assert np.abs(middle_x(rows) - walking_x(np.array([0, 0.5, 0.9, 0.9, 0.9, 0.9, 3, 3.5]))).max() < 4

    ffmpeg("-ss", 2, "-i", walk, "-c", "copy", tmp_path / "trimmed.mp4")
    rows = rows_of(tmp_path / "trimmed.mp4")
    assert rows.time.tolist() == np.arange(0, 4, 0.5).tolist()
    assert_walks(rows, lag=2)

    ffmpeg("-i", walk, "-c", "copy", tmp_path / "once.ts")
    (tmp_path / "twice.ts").write_bytes((tmp_path / "once.ts").read_bytes() * 2)
    rows = rows_of(tmp_path / "twice.ts")
    assert rows.time.tolist() == np.arange(0, 12, 0.5).tolist()
    assert_walks(rows[12:], lag=-6)


def hdr(frame, transfer):
    """The frame as 16-bit BT.2020, with its white at HDR's reference white."""
    to_bt2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
    nits = 203 * (np.asarray(frame) / 255) ** 2.4 @ to_bt2020.T
    if transfer == "smpte2084":
        power = (nits / 10000) ** 0.1593017578125
        signal = ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    else:
        light = (nits / 1000) ** (1 / 1.2)
        curve = 0.17883277 * np.log(np.maximum(12 * light - 0.28466892, 1e-6)) + 0.55991073
        signal = np.where(light <= 1 / 12, np.sqrt(3 * light), curve)
    return (signal * 65535).round().astype("<u2").tobytes()


def test_rotation_mirroring_hdr_and_wide_pixels_give_the_picture_that_a_player_shows(tmp_path):
    frame, videos = scene((0, 130, 100)), tmp_path / "videos"
    videos.mkdir()
    for degrees in (90, 180, 270):
        stored = write_video(tmp_path / "stored.mp4", [frame.rotate(-degrees, expand=True)])
        ffmpeg("-display_rotation", degrees, "-i", stored, "-c", "copy", videos / f"{degrees}.mov")
    stored = write_video(tmp_path / "stored.mp4", [frame.transpose(Image.FLIP_LEFT_RIGHT)])
    ffmpeg("-display_hflip", "-i", stored, "-c", "copy", videos / "mirrored.mp4")
    write_video(videos / "wide.mp4", [frame], "-vf", "scale=360:272,setsar=4/3", *H264)
    for transfer in ("smpte2084", "arib-std-b67"):
        tags = f"scale=out_color_matrix=bt2020,format=yuv420p10le,setparams=color_primaries=bt2020:color_trc={transfer}"
        source = ["-f", "rawvideo", "-pix_fmt", "rgb48le", "-s", "480x272", "-i", "-", "-vf", tags]
        codec = ["-c:v", "libx265", "-crf", 12, "-x265-params", "log-level=none:pools=none"]
        ffmpeg(*source, *codec, videos / f"{transfer}.mov", input=hdr(frame, transfer))

    rows = rows_of(videos)
    assert len(rows) == 7 and (rows.rotation == 0).all() and np.abs(middle_x(rows) - 130).max() < 4
    graph = tmp_path / "frames.yaml"
    graph.write_text(f"nodes: [walk: {{inputs: [{videos}]}}, decode, save_images: {{out: {tmp_path / 'frames'}}}]")
    swaflow("graph", "run", graph)
    saved = list((tmp_path / "frames").rglob("*.png"))
    assert len(saved) == 7
    for path in saved:
        assert np.abs(np.asarray(Image.open(path), float) - np.asarray(frame)).mean() < 4, path


@pytest.mark.parametrize("extension", ["mp4", "mkv", "avi"])
def test_a_video_that_is_cut_off_keeps_its_good_part_and_gets_a_row(tmp_path, extension):
    path = write_video(tmp_path / f"cut.{extension}", walking(6), *H264, "-movflags", "faststart")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    rows = rows_of(path)
    assert rows.status.iloc[-1] == "truncated" and "cut off" in rows.error.iloc[-1] and 4 <= len(rows) - 1 < 12
    assert_walks(rows[:-1])


@pytest.mark.parametrize("extension", ["mp4", "mkv", "avi", "ts"])
def test_frames_after_damage_are_labelled_again_from_the_next_keyframe(tmp_path, extension):
    path = write_video(tmp_path / f"damaged.{extension}", walking(6))
    content = bytearray(path.read_bytes())
    start, end = len(content) * 35 // 100, len(content) * 50 // 100
    content[start:end] = bytes(end - start)
    path.write_bytes(content)
    rows = rows_of(path, "--fps", 0)
    good = rows[rows.status == "ok"]
    assert set(rows.status) == {"ok", "unreadable"} and rows.time.is_monotonic_increasing
    assert good.time.min() == 0 and good.time.max() == 5.9 and len(good) < 60
    assert_walks(good)


def test_a_file_that_is_no_video_gets_a_row_and_nothing_that_it_names_is_read(walk, tmp_path):
    ffmpeg("-i", walk, "-c", "copy", tmp_path / "secret.ts")
    folder = tmp_path / "in"
    folder.mkdir()
    playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:6\n#EXTINF:6,\n{tmp_path}/secret.ts\n#EXT-X-ENDLIST\n"
    (folder / "a.mp4").write_text(playlist)
    (folder / "b.avi").write_text("ffconcat version 1.0\nfile secret.ts\n")
    (folder / "c.mov").touch()
    ffmpeg("-f", "lavfi", "-i", "sine=d=0.1", folder / "d.mp4")
    ffmpeg("-i", walk, "-c", "copy", folder / "e.mp4")
    (folder / "e.mp4").write_bytes((folder / "e.mp4").read_bytes()[:20000])
    scene((0, 240, 130)).save(folder / "f.mp4", "JPEG")
    rows = rows_of(folder, cwd=tmp_path)
    assert rows.status.isin(["unreadable", "unsupported"]).tolist() == [True] * 5 + [False]
    assert "playlist" in rows.error[1] and "no video stream" in rows.error[3] and "time" not in rows
    assert "megapixels" in refusal(
        1, "label", write_video(folder / "g.mp4", [scene().resize((1280, 800))]), "--max-megapixels", 1, *LABEL
    )


def test_a_movie_that_refers_to_another_file_says_so(walk, tmp_path):
    data = walk.read_bytes()
    movie = bytearray(data[: data.index(b"mdat") - 4] + data[data.rindex(b"moov") - 4 :])
    is_self_contained = movie.index(b"url ") + 7
    movie[is_self_contained] = 0
    (tmp_path / "reference.mov").write_bytes(movie)
    assert "refers to other files" in rows_of(tmp_path / "reference.mov", walk).error[0]


def test_a_cover_picture_that_became_a_stream_is_not_taken_for_the_video(walk, tmp_path):
    scene((1, 240, 130)).resize((960, 544)).save(tmp_path / "cover.jpg")
    ffmpeg("-i", tmp_path / "cover.jpg", "-i", walk, "-map", 0, "-map", 1, "-c", "copy", tmp_path / "both.mkv")
    rows = rows_of(tmp_path / "both.mkv")
    assert len(rows) == 12
    assert_walks(rows)


def test_a_live_photo_counts_once_and_videos_can_be_left_out(walk, tmp_path):
    folder = tmp_path / "photos"
    folder.mkdir()
    for name in ("IMG_1.JPG", "IMG_2.jpeg", "poster.jpg", "talk.jpg"):
        scene((0, 240, 130)).save(folder / name)
    for name in ("IMG_1.MOV", "alone.mov", "poster.mp4"):
        ffmpeg("-i", walk, "-t", 1, "-c", "copy", folder / name)
    tag = ["-movflags", "use_metadata_tags", "-metadata", "com.apple.quicktime.content.identifier=1"]
    ffmpeg("-i", walk, "-c", "copy", *tag, folder / "IMG_2.MP4")
    ffmpeg("-i", walk, "-c", "copy", folder / "talk.mov")
    with tarfile.open(tmp_path / "photos.tar.gz", "w:gz") as archive:
        archive.add(folder, "")

    def videos_in(*args):
        rows = rows_of(*args, "--fps", 0.1)
        return {path.split("/")[-1] for path in rows.path[rows.time.notna()]}

    for inputs in ([folder], sorted(folder.iterdir()), [tmp_path / "photos.tar.gz"]):
        assert videos_in(*inputs) == {"alone.mov", "poster.mp4", "talk.mov"}
    assert videos_in(folder / "IMG_1.MOV") == {"IMG_1.MOV"}
    assert "IMG_1.MOV" in videos_in(folder, "--exclude", "*.JPG")
    done = swaflow("label", folder, "--no-videos", *LABEL)
    assert "5 video" in done.stderr and "track" not in done.stdout and len(done.stdout.splitlines()) == 5


def test_archives_formats_and_threads_give_the_same_rows(walk, tmp_path):
    expected = rows_of(walk).drop(columns="path")
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(walk, "walk.mp4")
    pd.testing.assert_frame_equal(rows_of(tmp_path / "a.zip").drop(columns="path"), expected, atol=1e-4)
    scene((0, 240, 130)).save(tmp_path / "a.jpg")
    swaflow("label", tmp_path / "a.jpg", walk, *LABEL, "--threads", 4, "--out", tmp_path / "a.jsonl")
    photo, *lines = map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines())
    assert photo["time"] is None and list(photo) == list(lines[0])
    assert [(row["time"], row["track"], row["x"]) for row in lines] == list(
        zip(expected.time, expected.track, expected.x, strict=True)
    )

    piped = swaflow("label", "-", *LABEL, input=f"{tmp_path / 'a.jpg'}\n{walk}\n")
    assert "walk.mp4#t=5.500," in piped.stdout and "Use --out" in piped.stderr


def test_a_dry_run_adds_up_the_videos_and_times_a_sample(walk, tmp_path):
    def dry_run(*options):
        return swaflow("label", tmp_path, "--dry-run", *LABEL, "--threads", 1, *options).stdout

    ffmpeg("-stream_loop", 99, "-i", walk, "-c", "copy", tmp_path / "long.mp4")
    assert re.fullmatch(r" +1  video\n10 minutes of video would take .*, as measured on 36 seconds of it.\n", dry_run())

    (tmp_path / "long.mp4").write_bytes(b"still being copied")
    ffmpeg("-i", walk, "-c", "copy", "-live", 1, tmp_path / "no_length.mkv")
    ffmpeg("-i", walk, "-t", 1, "-c", "copy", tmp_path / "IMG_1.MOV")
    scene().save(tmp_path / "IMG_1.JPG")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(walk, "walk.mp4")
    printed = dry_run()
    for words in ["2  video\n", "1  unreadable", "1  Live Photo clip, skipped", "12 seconds of video", "Together"]:
        assert words in printed
    printed = dry_run("--no-videos")
    assert "4  video, skipped" in printed and "of video" not in printed


def test_saved_frames_and_crops_are_named_by_their_times(walk, tmp_path):
    (tmp_path / "graph.yaml").write_text(f"nodes: [walk: {{inputs: [{walk}]}}, decode, save_images: {{out: frames}}]")
    swaflow("graph", "run", "graph.yaml", cwd=tmp_path)
    swaflow("label", walk, *LABEL, "--crops", "crops", cwd=tmp_path)
    for folder in ("frames", "crops"):
        names = sorted(path.name for path in (tmp_path / folder).rglob("*.png"))
        assert [name.split("s-")[0] for name in names] == [f"walk-{i / 2:09.3f}" for i in range(12)]


def test_a_video_with_one_keyframe_is_streamed(tmp_path):
    path = write_video(tmp_path / "long.mkv", walking(12), *H264, "-g", 1000, "-sc_threshold", 0)
    rows = rows_of(path, "--fps", 30)
    assert len(rows) == 360 and (rows.track == 0).all()
    assert_walks(rows)


def test_the_report_has_a_timeline_for_each_track(tmp_path, open_page):
    frames = [scene((0, 100, 130))] * 20 + [scene((0, 100, 130), (1, 380, 130))] * 20
    video = write_video(tmp_path / "<b>.mp4", frames)
    done = swaflow("label", video, *LABEL, "--out", tmp_path / "a.csv", "--report", tmp_path / "a.html")
    assert "12 faces labelled in 1 video. Video: 2 tracks in 8 frames." in done.stderr
    labels = pd.read_csv(tmp_path / "a.csv").groupby("track").label.first()
    for width in (1280, 360):
        ask = open_page(tmp_path / "a.html", width).execute_script
    assert ask("return document.querySelector('#timelines h3').textContent") == "<b>.mp4"
    bars = ask(
        "return [...document.querySelectorAll('.track:has(img) i')].map(i => [i.title, i.style.left, i.style.width])"
    )
    bars = [[title, *(round(float(part[:-1])) for part in place)] for title, *place in bars]
    assert bars == [[f"{labels[0]}, 0:00.0 to 0:04.0", 0, 100], [f"{labels[1]}, 0:02.0 to 0:04.0", 50, 50]]


def names_in(split):
    with h5py.File(split / "shard-000000.h5") as shard:
        return list(shard["name"].asstr())


def test_pack_takes_frames_and_keeps_each_video_in_one_split(walk, tmp_path):
    for person, name in enumerate(["happy", "sad"]):
        (tmp_path / "clips" / name).mkdir(parents=True)
        write_video(tmp_path / "clips" / name / "0.mp4", [scene((person, 240, 130))] * RATE)
        shutil.copy(tmp_path / "clips" / name / "0.mp4", tmp_path / "clips" / name / "1.mp4")
    swaflow("pack", "clips", "--out", "data", "--valid", 0.5, "--fps", 3, cwd=tmp_path)
    train, valid = (
        {name.split("#")[0] for name in names_in(tmp_path / "data" / split)} for split in ("train", "valid")
    )
    assert len(train) == len(valid) == 2 and not train & valid
    assert [name.split("#")[1] for name in names_in(tmp_path / "data/train")] == ["t=0.000", "t=0.333", "t=0.667"] * 2

    swaflow("pack", walk, "--detector", "yunet", "--out", tmp_path / "faces")
    rows = rows_of(tmp_path / "faces")
    assert (rows.path == str(walk)).all() and rows.time.tolist() == np.arange(0, 6, 0.5).tolist()
    assert_walks(rows)


def test_pack_cuts_the_faces_of_a_label_file_out_of_their_frames(tmp_path):
    write_video(tmp_path / "walk.mp4", walking(12))
    ffmpeg("-stream_loop", 3, "-i", tmp_path / "walk.mp4", "-c", "copy", tmp_path / "long.mp4")
    swaflow("label", "long.mp4", *LABEL, "--fps", 0.3, "--out", "faces.csv", cwd=tmp_path)
    chosen = pd.read_csv(tmp_path / "faces.csv").iloc[[13, 1, 2]]
    chosen.to_csv(tmp_path / "chosen.csv", index=False)
    swaflow("pack", "chosen.csv", "--out", "data", "--valid", 0, cwd=tmp_path)
    rows = rows_of(tmp_path / "data")
    assert rows.time.tolist() == [3.333, 6.667, 43.333] and (rows.label == "happiness").all()
    assert (rows.confidence > 0.9).all()
