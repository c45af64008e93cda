"""ffmpeg seeks to 12 clips in four videos, and decodes a second of each."""
import random
import subprocess
from pathlib import Path
from typing import Iterator

VIDEOS, SECONDS = 4, 30
FFMPEG = ["ffmpeg", "-nostdin", "-v", "error"]


def make(root: Path) -> None:
    """The codec is one that every build of ffmpeg can write."""
    for video in range(VIDEOS):
        source = f"testsrc2=size=640x360:duration={SECONDS},noise=alls=12:allf=t:all_seed={video}"
        subprocess.check_call([*FFMPEG, "-f", "lavfi", "-i", source, "-c:v", "mpeg4", "-b:v", "3M",
                               f"{root}/video_{video}.mp4"])


def run(root: Path) -> Iterator[bytes]:
    rng = random.Random(1)
    for clip in range(12):
        yield subprocess.check_output(
            [*FFMPEG, "-ss", f"{rng.uniform(0, SECONDS - 1):.2f}", "-i",
             f"{root}/video_{clip % VIDEOS}.mp4", "-t", "1", "-f", "rawvideo", "-"])
