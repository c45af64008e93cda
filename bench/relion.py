"""A RELION project as extraction leaves it, and the command of a 2D classification on it."""
import math
import random
from importlib import import_module
from pathlib import Path

from commands import Word

STACKS, BOX = 150, 128
FEWEST, MOST = 20, 170  # particles in a stack
MANY, FEW = "many.star", "few.star"
SELECTED = {MANY: 3000, FEW: 1800}  # a part of the particles, so that a run is short

STAR_HEAD = f"""# version 30001

data_optics

loop_
_rlnOpticsGroupName #1
_rlnOpticsGroup #2
_rlnImagePixelSize #3
_rlnImageSize #4
_rlnImageDimensionality #5
_rlnVoltage #6
_rlnSphericalAberration #7
_rlnAmplitudeContrast #8
opticsGroup1 1 2 {BOX} 2 300 2.7 0.1

# version 30001

data_particles

loop_
_rlnImageName #1
_rlnMicrographName #2
_rlnDefocusU #3
_rlnDefocusV #4
_rlnDefocusAngle #5
_rlnOpticsGroup #6
_rlnGroupName #7
"""

# The sampling is coarse and the resolution low, so that there is little computing.
CLASSIFY = """--ctf --K 2 --iter 2 --tau2_fudge 2 --particle_diameter 200 --flatten_solvent
    --zero_mask --norm --scale --pool 30 --j 2 --dont_combine_weights_via_disc --random_seed 1
    --pad 1 --oversampling 0 --psi_step 90 --offset_range 1 --offset_step 2
    --strict_highres_exp 40 --ini_high 40""".split()
LAST_DATA = "run_it002_data.star"

# In a network of its own, since mpirun listens on every interface.
MPIRUN = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh",
          "mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none",
          "--mca", "oob_tcp_if_include", "lo", "--mca", "btl", "self,vader", "-n", "3"]


def make_project(root: Path, scale: int) -> None:
    mrcfile = import_module("mrcfile")
    pixels, choices = import_module("numpy").random.default_rng(1), random.Random(1)

    rows = []
    (root / "Extract").mkdir()
    for stack in range(STACKS * scale):
        name, count = f"Extract/movie_{stack:05}.mrcs", choices.randint(FEWEST, MOST)
        with mrcfile.new(root / name, pixels.standard_normal((count, BOX, BOX), "f4")) as file:
            file.set_image_stack()
        defocus = choices.randrange(8000, 25000)
        rest = f"Movies/movie_{stack:05}.mrc {defocus} {defocus + 200} 0 1 group_{stack % 4}"
        rows += [f"{number:06}@{name} {rest}\n" for number in range(1, count + 1)]
    for star, count in SELECTED.items():
        (root / star).write_text(STAR_HEAD + "".join(choices.sample(rows, count * scale)))


def classify(program: str, output: Path) -> list[Word]:
    return [program, "--i", FEW, "--o", output / "run", *CLASSIFY]


def classified(output: Path) -> str:
    """A line for each particle, with its class, its pose, its norm and its likelihood."""
    return "\n".join(sorted(line for line in (output / LAST_DATA).read_text().splitlines()
                            if "@" in line))


def alike(one: str, other: str) -> bool:
    """Equal but for a last digit: threads and ranks add up their sums in no fixed order."""
    def close(a: str, b: str) -> bool:
        try:
            return a == b or math.isclose(float(a), float(b), rel_tol=2e-6, abs_tol=2e-6)
        except ValueError:
            return False

    words, others = one.split(), other.split()
    return len(words) == len(others) > 0 and all(map(close, words, others))
