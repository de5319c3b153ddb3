"""Video files as cameras and editors leave them. FFmpeg makes the awkward ones, and is the reference."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from lsm_seg.formats.video import read_frames
from tests.clips import clip, save, save_video
from tests.scenes import refused

FRAMES = clip(20)[0]
H264 = "-c:v libx264 -pix_fmt yuv420p -g 8"
SOUND = "-f lavfi -i sine=duration=5"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(name):
    return np.array([each.array for each in read_frames(Path(name))])


def ffmpeg(words):
    if not shutil.which("ffmpeg"):
        pytest.skip("needs ffmpeg")
    return subprocess.run(["ffmpeg", "-v", "error", *words.split()], capture_output=True, check=True).stdout


@pytest.mark.parametrize("name", ["a.mkv", "a.avi", "my clip %d.MKV"])
def test_lossless_frames_come_back(name):
    save_video(plain := f"plain{Path(name).suffix.lower()}", FRAMES)
    assert np.array_equal(read(Path(plain).rename(name)), FRAMES)


def test_a_phone_video_is_turned_upright():
    save_video("a.mp4", FRAMES, "mp4v")
    stored, content = read("a.mp4"), bytearray(Path("a.mp4").read_bytes())
    matrix = content.index(b"tkhd") + 44
    content[matrix : matrix + 20] = np.array([0, 1 << 16, 0, -1 << 16, 0], ">i4").tobytes()
    Path("a.mp4").write_bytes(content)
    assert np.array_equal(read("a.mp4"), np.rot90(stored, -1, (1, 2)))


@pytest.mark.parametrize("name, codec", [("a.mp4", "mp4v"), ("a.mkv", "FFV1"), ("a.avi", "MJPG")])
@pytest.mark.parametrize("kept", [0, 0.6])
def test_a_cut_file_is_refused(name, codec, kept, capfd):
    save_video(name, FRAMES, codec)
    content = Path(name).read_bytes()
    Path(name).write_bytes(content[: int(kept * len(content))])
    with refused(f"{name}.*cut short"):
        read(name)
    assert not capfd.readouterr().err


@pytest.mark.parametrize(
    "name, steps",
    [
        ("trimmed.mp4", [f"-i %05d.png {H264} whole.mp4", "-ss 0.15 -i whole.mp4 -c copy trimmed.mp4"]),
        ("fragments.mp4", [f"-i %05d.png {H264} -movflags frag_keyframe+empty_moov fragments.mp4"]),
        ("streamed.webm", ["-i %05d.png -c:v libvpx -live 1 streamed.webm"]),
        ("sound.webm", [f"-i %05d.png {SOUND} -c:v libvpx sound.webm"]),
        ("sound.mp4", [f"-i %05d.png {SOUND} {H264} -movflags frag_keyframe+empty_moov sound.mp4"]),
        ("varying.mp4", [f"-i %05d.png -vf setpts=N*N/TB/50 -fps_mode vfr {H264} varying.mp4"]),
        ("varying.avi", ["-i %05d.png -vf setpts=N*N/TB/50 -fps_mode vfr -c:v mjpeg varying.avi"]),
        ("odd.webm", ["-i %05d.png -vf crop=143:95 -c:v libvpx-vp9 odd.webm"]),
    ],
)
def test_awkward_files_have_the_frames_that_ffmpeg_finds(name, steps):
    save(".", FRAMES)
    for words in steps:
        ffmpeg(words)
    found = read(name)
    expected = np.frombuffer(
        ffmpeg(f"-i {name} -fps_mode passthrough -f rawvideo -pix_fmt rgb24 -"), np.uint8
    )
    assert found.size == expected.size and np.abs(found.ravel() - np.int16(expected)).mean() < 3


@pytest.mark.parametrize("damage", ["cut", "zeroed"])
def test_a_damaged_file_whose_header_is_whole_is_refused(damage):
    save(".", FRAMES)
    ffmpeg(f"-i %05d.png {H264} -crf 5 -movflags faststart a.mp4")
    content = Path("a.mp4").read_bytes()
    middle = len(content) // 2
    rest = b"" if damage == "cut" else bytes(middle // 2) + content[middle + middle // 2 :]
    Path("a.mp4").write_bytes(content[:middle] + rest)
    with refused("a.mp4: is (damaged|cut short)"):
        read("a.mp4")
