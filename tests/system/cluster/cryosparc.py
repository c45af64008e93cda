"""A stand-in for cryoSPARC's master, with the cluster lane of a recipe.

    cryosparc.py RECIPE submit PROJECT_DIR JOB CPUS GPUS    prints the job's id
    cryosparc.py RECIPE slurm PROJECT_DIR JOB CPUS GPUS     the same, with the script for Slurm
    cryosparc.py RECIPE qstat|qdel|qinfo [ID]               fails if the lane's command does

As cryoSPARC's guide describes, it fills in the templates with Jinja and writes the script into the
job's folder. It assumes the worst: the script is not executable, the commands get no
shell and run in a folder of the master's own, and their stderr is mixed into their output.
"""
import json
import re
import shlex
import subprocess
import sys
from importlib import import_module
from pathlib import Path

MASTER_DIR = "/dev/shm/cryosparc_master"  # each host of the test cluster has its own /dev/shm


def fill_in(template: str, variables: dict[str, object]) -> str:
    jinja = import_module("jinja2")
    return str(jinja.Template(template, undefined=jinja.StrictUndefined).render(variables))


def send(lane: dict[str, str], name: str, variables: dict[str, object]) -> str:
    command = fill_in(lane["send_cmd_tpl"], {"command": fill_in(lane[name], variables)})
    Path(MASTER_DIR).mkdir(exist_ok=True)
    done = subprocess.run(shlex.split(command), cwd=MASTER_DIR, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, text=True, check=False)
    if done.returncode:
        sys.exit(done.stdout)
    return done.stdout


def submit(lane: dict[str, str], script: str, project: str, job: str, cpus: str, gpus: str) -> str:
    directory = Path(project) / job
    directory.mkdir()
    path = directory / "queue_sub_script.sh"
    log = directory / "job.log"
    path.write_text(fill_in(script, {
        "script_path_abs": path, "job_dir_abs": directory, "project_dir_abs": project,
        "job_log_path_abs": log, "num_cpu": int(cpus), "num_gpu": int(gpus), "ram_gb": 0.125,
        "run_cmd": f"{project}/cryosparcw run --project P1 --job {job} > {log} 2>&1"}))
    output = send(lane, "qsub_cmd_tpl", {"script_path_abs": path})
    if re.findall(r"\d+", output) != output.split()[-1:]:
        sys.exit(f"the id is not both the only number and the last word of: {output}")
    return output.split()[-1]


def main(recipe: str, verb: str, *words: str) -> None:
    blocks = re.findall(r"^```(?:json|jinja)\n(.*?)^```", Path(recipe).read_text(), re.M | re.S)
    lane = json.loads(blocks[0])
    if verb in ("submit", "slurm"):
        print(submit(lane, blocks[1 if verb == "submit" else 2], *words))
    else:
        print(send(lane, f"{verb}_cmd_tpl", {"cluster_job_id": "".join(words)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
