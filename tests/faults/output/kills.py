"""Kills runs with --output at seeded moments, and checks the share before and after `recover`.

    kills.py FIRST_SEED COUNT    with $HITHER, $TO, $ARRIVED and $WORK as the bats tests set them
    kills.py job SEED DIRECTORY LOG

Each file that the job closes says how long it is and ends in a checksum, so a part of one shows.
"""
import os
import random
import signal
import subprocess
import sys
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Dict, List


def content(rng: random.Random) -> bytes:
    body = rng.randbytes(rng.choice([10, 5000, 300_000, 1_500_000]))
    return body + b"%08x" % zlib.crc32(body)


def is_whole(data: bytes) -> bool:
    return len(data) > 8 and data[-8:] == b"%08x" % zlib.crc32(data[:-8])


def job(seed: int, top: Path, log: Path) -> None:
    """Half of the jobs last long enough for files to be uploaded meanwhile."""
    rng, pause = random.Random(seed), seed % 2 * 0.05
    with open(log, "a", buffering=1) as closed:
        for _ in range(40):
            name = Path(*rng.choices("abc", k=rng.randrange(3)), str(rng.randrange(6)))
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            target = top / (f"{name}.partial" if rng.random() < 0.5 else name)
            target.write_bytes(content(rng))
            target.rename(top / name)
            print(name, file=closed)
            time.sleep(pause)


def files_of(top: Path) -> Dict[str, bytes]:
    return {str(path.relative_to(top)): path.read_bytes() for path in top.rglob("*")
            if ".hither-" not in str(path.relative_to(top)) and path.is_file()}


def wait_for_uploaders(words: List[str]) -> None:
    while b'"running"' in subprocess.check_output([*words, "--list", "--json"]):
        time.sleep(0.02)


def kill_after(rng: random.Random, words: List[str], sign: Path, most: float) -> bool:
    """Returns whether it was still running."""
    with subprocess.Popen(words, start_new_session=True) as process:
        while not sign.exists() and process.poll() is None:
            time.sleep(0.005)
        try:
            process.wait(rng.uniform(0, most))
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
    return process.returncode == -signal.SIGKILL


def trial(seed: int) -> bool:
    rng = random.Random(seed)
    work, arrived = Path(os.environ["WORK"], f"trial{seed}"), Path(os.environ["ARRIVED"], str(seed))
    options = ["-q", "--cache", str(work / "cache"), "--state", str(work / "state")]
    recover = [os.environ["HITHER"], "recover", *options]
    run = [os.environ["HITHER"], "run", *options, "--output", f"{os.environ['TO']}/{seed}", "--",
           sys.executable, "-IS", __file__, "job", str(seed), "{output}", str(work / "closed")]
    work.mkdir()
    was_killed = kill_after(rng, run, work / "closed", 2.3 if seed % 2 else 0.25)
    wait_for_uploaders(recover)
    for name, data in files_of(arrived).items():
        assert is_whole(data), f"seed {seed}: {name} is there in part"

    local = [files_of(top) for top in work.glob("cache/output-v1/????????????/files/*")]
    if rng.random() < 0.3:
        kill_after(rng, recover, work, 0.15)
        wait_for_uploaders(recover)
        for name, data in files_of(arrived).items():
            assert is_whole(data) or data == local[0][name], f"seed {seed}: {name} is there in part"
    for _ in range(2):
        subprocess.run(recover, check=True)
    uploaded = files_of(arrived)
    assert not local or uploaded == local[0], f"seed {seed}: the share is not what the job left"
    closed = (work / "closed").read_text().split()
    assert set(closed) <= set(uploaded), f"seed {seed}: a file is lost"
    assert not list(arrived.rglob(".hither-*")), f"seed {seed}: a temporary name is left"
    left = [path.name for path in work.glob("cache/output-v1/*")]
    assert not left, f"seed {seed}: {left} is left"
    subprocess.run(["rm", "-rf", work, arrived], check=True)
    return was_killed


def main(first: int, count: int) -> None:
    """Runs that end before their moment comes do not count."""
    kills = 0
    with ThreadPoolExecutor(3) as pool:
        while kills < count:
            seeds = range(first, first + count - kills)
            kills += sum(pool.map(trial, seeds))
            first = seeds.stop


if __name__ == "__main__":
    if sys.argv[1] == "job":
        job(int(sys.argv[2]), Path(sys.argv[3]), Path(sys.argv[4]))
    else:
        main(int(sys.argv[1]), int(sys.argv[2]))
