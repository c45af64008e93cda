"""R loads 30 matrices with `readRDS`, and their samples' tables with `read.csv`."""
import subprocess
from pathlib import Path
from typing import Iterator

MAKE = """
set.seed(1)
for (batch in 1:30) {
    stem <- file.path(commandArgs(TRUE), sprintf("batch_%02d", batch))
    saveRDS(matrix(round(rexp(200000), 3), 5000), paste0(stem, ".rds"))
    samples <- data.frame(id = 1:5000, group = sample(letters, 5000, TRUE), dose = runif(5000))
    write.csv(samples, paste0(stem, ".csv"), row.names = FALSE)
}
"""
RUN = """
for (path in list.files(commandArgs(TRUE), "rds$", full.names = TRUE)) {
    samples <- read.csv(sub("rds$", "csv", path))
    cat(tapply(rowSums(readRDS(path)) * samples$dose, samples$group, sum), fill = TRUE)
}
"""


def rscript(program: str, root: Path) -> bytes:
    return subprocess.check_output(["Rscript", "-", root], input=program.encode())


def make(root: Path) -> None:
    rscript(MAKE, root)


def run(root: Path) -> Iterator[bytes]:
    yield rscript(RUN, root)
