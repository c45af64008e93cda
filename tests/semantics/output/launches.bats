#!/usr/bin/env bats
# A program that runs a launcher by itself. These launchers are scripts that do nothing.

load ../../support/helpers
load ../../support/output

# The driver runs the lines of the file `launches`, with @ for its directory, and writes two files.
use_driver() {
    export TO=$WORK/out ARRIVED=$WORK/out PATH=$WORK/bin:$PATH
    mkdir bin
    printf '#!/bin/sh\n' | tee bin/{ssh,sbatch,srun,mpirun} >worker.sh
    printf '#!/bin/sh\n#SBATCH --output log\n%s\n' 'hither run --output out -- ./train {output}' >again.sh
    chmod +x bin/*
    echo 'import os, shlex, subprocess, sys
out = os.environ["HITHER_OUTPUT"]
for line in open("launches").read().replace("@", out).splitlines():
    words = shlex.split(line)
    if words[0] == "spawn":
        os.waitpid(os.posix_spawnp(words[1], words[1:], {}), 0)
    elif words[0] == "system":
        os.system(words[1])
    else:
        subprocess.run(words)
for name in "here", "DONE":
    open(f"{out}/{name}", "w").write("1")' >driver.py
}

# drive STATUS LAUNCH...
drive() {
    printf '%s\n' "${@:2}" >launches
    job_exits "$1" --output "$TO" --output-last DONE -- "$PYTHON" -IS driver.py
}

@test "work that may have run on other nodes ends the run with 125, and the advice finishes it" {
    use_driver
    drive 125 'sbatch worker.sh'
    assert_has "$ERR" "the job ran sbatch, so other nodes may have written to $(spool)/files/out"
    assert_arrived here
    hither_exits 1 recover
    echo 2 >"$(spool)/files/out/there"
    follow_advice finish
    assert_arrived DONE here there

    TO=$TO.zip drive 125 'srun ./work'
    assert ! -e "$TO.zip"
    follow_advice finish
    assert "$(unzip -p "$TO.zip" here)" = 1
    assert_all_done
}

@test "however the launcher is started, and whatever harmless ones came before" {
    use_driver
    local launch
    for launch in 'spawn srun ./work' 'system "ssh -p 22 -oX=N node ./work"' 'sbatch again.sh @' \
        'sbatch --dependency=afterok:71 worker.sh' "ssh node $(printf %04000d 0)"; do
        SLURM_JOB_ID=7 drive 125 'ssh localhost true' "$launch"
        hither recover --discard "$(spool)"
    done
}

@test "launches that cannot have written output elsewhere fail no job" {
    use_driver
    SLURM_JOB_ID=7 drive 0 "ssh -o SendEnv=GIT_PROTOCOL git-host \"git-upload-pack 'repo'\"" \
        'ssh -l me node rsync --server -e.L . backup' 'ssh -oX=y -s -- node sftp' 'ssh -fNL 80:a:80 node' \
        'ssh -p 22 localhost ./work @' 'mpirun -n 2 ./work @' 'srun --version' 'sbatch again.sh' \
        'sbatch --dependency=afterany:7 worker.sh' 'system "HITHER_OUTPUT= ssh node ./notify"' \
        'srun hither run --output other -- ./work' 'system "./pdsh node ./work 2>/dev/null"'
    SLURM_JOB_NUM_NODES=1 drive 0 'srun ./work @'
    assert_arrived DONE here
    assert_all_done
}

@test "hither says so while the job still runs" {
    use_driver
    echo 'srun ./work' >launches
    upload_fails 'cd "$WORK"; "$PYTHON" -IS driver.py; await grep -q "the job has run .run" "$ERR"'
}
