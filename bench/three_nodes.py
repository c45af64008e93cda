"""The test cluster, with the hither to measure and with slowfs over the inputs (as root)."""
import contextlib
import os
from pathlib import Path
from typing import Iterator, Optional

from commands import BUILD, HERE, call, uninterrupted
from storage import Model, unmount
from workspace import scratch

CLUSTER = HERE.parent / "tests" / "support" / "cluster"


@contextlib.contextmanager
def three_nodes(rtt_ms: float, link_mbs: Optional[int] = None) -> Iterator[tuple[Path, Model]]:
    """Gives the cluster's directory, and its storage, which is mounted at its first `cold`."""
    with scratch() as directory:
        os.chmod(directory, 0o755)
        cluster = directory / "c"
        call("env", "-C", "/", CLUSTER, "up", cluster)
        share = Model(cluster / "shared" / "mnt", rtt_ms, link_mbs=link_mbs)
        try:
            call("cp", "-r", BUILD / "bin", BUILD / "lib", cluster)
            share.root.mkdir()
            yield cluster, share
        finally:
            with uninterrupted():
                unmount(share.root)
                call(CLUSTER, "down", cluster)
