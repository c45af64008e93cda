"""tar unpacks 250 JPEGs onto the storage, and the same job reads them for four epochs."""
import random
import subprocess
import tarfile
from pathlib import Path
from typing import Iterator

from workloads.common import WRITTEN, add_member, jpeg, pixels
from workspace import DATA


def make(root: Path) -> None:
    with tarfile.open(root / "images.tar", "w") as archive:
        for number in range(250):
            add_member(archive, f"class_{number // 50}/{number:05}.jpg", jpeg(number))


def run(root: Path) -> Iterator[bytes]:
    """The archive always comes from local disk, which stands in for a download."""
    target = root / WRITTEN
    target.mkdir()
    subprocess.check_call(["tar", "-xf", DATA / root.name / "images.tar", "-C", target])
    paths = sorted(target.glob("*/*.jpg"))
    for epoch in range(4):
        random.Random(epoch).shuffle(paths)
        for path in paths:
            yield pixels(path.read_bytes())
