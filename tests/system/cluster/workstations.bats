#!/usr/bin/env bats
# `hither submit` over ssh: which host gets a job, by its data and by its needs.

load ../../support/helpers
load ../../support/cluster
load workstations

make_data() {
    noise "$MIB" data/{a,b}
    mkdir large
    truncate -s 100G large/holes
    chmod -R a+rX .
}

@test "data on one host's own disk draws the job, past an empty mount point and a host that is down" {
    put n2 movies/one right
    mkdir "$(own n1)/movies"
    login_exits 0 hither submit --hosts 'n[1-3],gone' --data "$OWN/movies" -- \
        sh -c 'hostname; cat "$0"/one' "$OWN/movies"
    assert "$(xargs <"$OUT")" = 'n2 right'
    assert_has "$ERR" 'running on n2, which has 100% of the 6 B on its own disk'
    assert "$(grep -c gone "$ERR")" = 1
    assert_lacks "$ERR" 'with --path'
}

@test "a host must reach every path, and what the links below them lead to" {
    put n1 a/file text
    put n2 b/file text
    submit 125 --data "$OWN/a" --data "$OWN/b" -- true
    assert_has "$ERR" "n1: it lacks $OWN/b"
    assert_has "$ERR" "n2: it lacks $OWN/a"
    mkdir project
    ln -s "$OWN/b/file" project/import
    hold n2 --cpus "$CPUS"
    submit 0 --data project -- sh -c 'hostname; cat project/import'
    assert "$(xargs <"$OUT")" = 'n2 text'
}

@test "a job is never sent to other files at the same path" {
    put n1 movies/one old
    put n2 movies/one newer
    submit 125 --data "$OWN/movies" -- touch ran
    assert_has "$ERR" 'hosts have different files at one path'
    assert_has "$ERR" "n2: it has files at $OWN/movies \\(6 B in 1 file\\)"
    assert ! -e ran
    install -Dp -m 644 "$(own n2)/movies/one" "$OWN/movies/one" # the submitting host's view decides
    put n1 movies/one older
    touch -d 2020-01-01 "$(own n1)/movies/one"
    submit 0 --data "$OWN/movies" -- hostname
    assert "$(<"$OUT")" = n2
    login_exits 125 hither submit --hosts n1 --data "$OWN/movies/one" -- true
    assert_has "$ERR" 'n1: its files at .* have other modification times'
}

@test "data that a host may not read, and a pattern, are refused with the reason" {
    put n1 movies/one right
    chmod 600 "$(own n1)/movies/one"
    submit 125 --data "$OWN/movies" -- true
    assert_has "$ERR" "n1: it cannot reach $OWN/movies: Permission denied"
    submit 125 --data "$BACKING/data/*" -- true
    assert_has "$ERR" 'takes no patterns'
}

@test "a job stays with its working folder, is told if it cannot, and finds it through a link" {
    put n1 home/name n1
    put n2 home/name n2
    login_exits 0 ssh -n n2 "cd $OWN/home && hither submit --hosts 'n[1-3]' --data $BACKING/data -- cat name"
    assert "$(<"$OUT")" = n2
    assert "$(grep -c 'another folder' "$ERR")" = 0
    mkdir -p "$OWN/here"
    ln -s here "$OWN/home"
    login_exits 0 sh -c 'cd "$0" && hither submit -q --hosts n1 --data name -- cat name' "$OWN/home"
    assert "$(<"$OUT")" = n1
    assert_has "$ERR" "^hither: $OWN/home on n1 is another folder"
    login_exits 125 sh -c 'cd "$0" && hither submit --hosts n3 --data "$1" -- true' "$OWN/home" "$BACKING/data"
    assert_has "$ERR" "n3: it lacks the working folder, $OWN/home"
}

@test "a folder that is still growing is the same folder on its holder and through a mount" {
    mkdir "$BACKING/growing"
    noise 1000 "$BACKING"/growing/a{1..5}
    chmod -R a+rX "$BACKING/growing"
    hold_on_n2
    (until [[ -e go ]]; do echo more >>"$BACKING/growing/b$SECONDS" && sleep 0.01; done) 3>&- &
    submit 0 --data "$MNT/growing" -- hostname
    assert "$(<"$OUT")" = n2
    login_exits 0 hither submit --hosts n3 --data "$MNT/growing" -- true
    touch go
    wait $!
}

@test "data that is named by a mount of its holder is read from the holder's disk" {
    put n2 export/movies/one right
    put n1 export/movies/one wrong # the same path, names and sizes, but not the mount's server
    mount_lab
    submit 0 --data lab/movies -- sh -c "hostname; cat $WORK/lab/movies/one; echo \$0" "--in=$WORK/lab/movies"
    assert "$(xargs <"$OUT")" = "n2 right --in=$OWN/export/movies"
    assert_has "$ERR" "$WORK/lab is replaced by $OWN/export"
    login_exits 0 env -C lab/movies hither submit --hosts 'n[1-3]' --data . -- sh -c 'pwd; cat one'
    assert "$(xargs <"$OUT")" = "$OWN/export/movies right"
    submit 125 --data lab/movies -- cat lab/movies/one
    assert_has "$ERR" "n2: it has the data at $OWN/export/movies, but"
    submit 125 --data lab/movies -- cat "$WORK/lab/movies/one" "$WORK/lab/../ref"
    assert_has "$ERR" "but '.*/lab/../ref' could mean something else there"
}

@test "a mount that lags or has died still leads to its server alone, and a read-only one stays so" {
    put n2 export/movies/one right
    touch -d 2020-01-01 "$(own n2)"/export/movies{/one,}
    mount_lab dcache_timeout=600,attr_timeout=600,entry_timeout=600
    cluster login ls -l lab/movies
    put n2 export/movies/two late
    echo more >>"$(own n2)/export/movies/one"
    touch -d 2020-01-02 "$(own n2)"/export/movies{/*,}
    submit 0 --data lab/movies -- cat "$WORK/lab/movies/two"
    cluster root ctl mount -i -o remount,bind,ro "$WORK/lab"
    submit 125 --data lab/movies -- ls "$WORK/lab/movies"
    assert_has "$ERR" 'n2: .* but the mount is read-only'
    cluster root ctl mount -i -o remount,bind,rw "$WORK/lab"
    cluster root ctl kill -KILL "$(cluster root ctl pgrep -f "^sshfs n2:$OWN/export")"
    put n1 stray/movies/two stray
    cluster root n1 mount --bind "$OWN/stray" "$WORK/lab"
    MOUNTED+=("n1:$WORK/lab")
    login_exits 125 hither submit --hosts n1 --data lab/movies -- cat "$WORK/lab/movies/two"
    assert_has "$ERR" 'n1: its files may not be those meant, .* not connected'
    submit 0 --data lab/movies -- cat "$WORK/lab/movies/two"
    assert "$(<"$OUT")" = late
}

@test "a simultaneous burst overfills no host, and the rest of it waits visibly" {
    hold_on_n2
    local job pids=()
    for job in {1..5}; do
        cluster login hither submit --hosts 'n[1-3]' --data "$MNT/data" --cpus "$CPUS" -- \
            sh -c 'mkdir "busy.$(hostname)" && "$@" && rmdir "busy.$(hostname)"' sh "${HOLD[@]}" \
            </dev/null 2>>said 3>&- &
        pids+=($!)
    done
    await has_lines ran 3
    await sh -c '[ "$(grep -c "waiting for a host with .* free:" said)" = 2 ]'
    assert "$(sort ran | xargs)" = 'n1 n2 n3'
    assert_has said "n3: it has 0 of $CPUS CPUs? free"
    touch go
    for job in "${pids[@]}"; do wait "$job"; done
    has_lines ran 5
}

@test "a burst of jobs without --cpus spreads over the free CPUs, and never waits for one" {
    hold_on_n2
    local host pids=()
    for host in n1 n2 n3; do ((CPUS == 1)) || hold "$host" --cpus $((CPUS - 1)); done
    for _ in 1 2 3; do
        cluster login hither submit --hosts 'n[1-3]' --data "$MNT/data" --detach --log log -- \
            "${HOLD[@]}" </dev/null >>started 2>>"$ERR" 3>&- &
        pids+=($!)
    done
    wait "${pids[@]}"
    assert "$(grep -o ' on n[1-3]' started | sort | xargs)" = 'on n1 on n2 on n3'
    submit 0 --data "$MNT/data" -- true
}

@test "a busy holder is waited for only while that is quicker than fetching" {
    hold_on_n2
    hold n2 --cpus "$CPUS"
    submit 0 --data "$MNT/data" --cpus 1 -- hostname
    assert_has "$OUT" '^n[13]$'
    submit 0 --data "$MNT/large" --cpus 1 --wait 1s -- hostname
    assert_has "$OUT" '^n[13]$'
    submit 0 --data "$MNT/large" --cpus 1 --dry-run -- hostname
    assert_has "$OUT" '^# waiting up to .* min.* for n2, which has 100% of the 107 GB'
    submit 0 --data "$MNT/large" --cpus 1 --background --log log -- hostname
    await grep -q 'waiting up to' log
    touch go
    await grep -qx n2 log
    await grep -q 'the job has ended with status 0' log
}

@test "another user's job counts" {
    cluster root ctl env HITHER_CACHE="$OWN.root" HITHER_STATE="$OWN.state" \
        hither submit --hosts n1 --data "$BACKING/data" --cpus "$CPUS" --mem 300M --detach --log held -- \
        "${HOLD[@]}" </dev/null 3>&-
    login_exits 0 hither submit --hosts n1 --data "$BACKING/data" --cpus 1 --dry-run -- true
    assert_has "$OUT" '^# waiting for a host with 1 CPU free'
    cluster root n1 pgrep -af '^hither-job' >titles
    assert_has titles " hither-job cpus=$CPUS mem=314572800 gpus=0 gpu-mask=0 *\$"
}

@test "each job is told of GPUs of its own, and none that has other work" {
    give_gpus n3 '0, GPU-aa, 20000, 24000, 0' '1, GPU-bb, 300, 24000, 2' '2, GPU-cc, 0, 24000, 0' \
        '3, GPU-dd, 0, 24000, [N/A]'
    hold 'n[1-3]' --gpus 2
    await has_lines ran 1
    submit 0 --data "$BACKING/data" --gpus 1 -- sh -c 'echo $(hostname) $CUDA_VISIBLE_DEVICES $CUDA_DEVICE_ORDER'
    assert "$(<ran), $(<"$OUT")" = 'n3 1,2, n3 3 PCI_BUS_ID'
    submit 0 --data "$BACKING/data" --gpus 2 --dry-run -- true
    assert_has "$ERR" 'n3: it has 1 of 4 GPUs free'
    submit 0 --data "$BACKING/data" --gpus 0 -- sh -c 'echo "[${CUDA_VISIBLE_DEVICES-unset}]"'
    assert "$(<"$OUT")" = '[]'
    printf '%s\n' '#!/bin/sh' 'echo "No driver."; echo; exit 9' >"$CLUSTER/bin/nvidia-smi"
    submit 125 --data "$BACKING/data" --gpus 1 -- true
    rm "$CLUSTER/bin/nvidia-smi"
    assert_has "$ERR" 'n1: nvidia-smi failed: No driver'
}

@test "what no host could ever give is refused at once, as is a size without its unit" {
    submit 125 --data "$BACKING/data" --gpus 1 --mem 900T --background -- true
    assert_has "$ERR" 'n2: it has .* of memory and 0 GPUs in all, and the job needs 900 TiB of memory and 1 GPU'
    assert ! -s "$OUT"
    submit 125 --data "$BACKING/data" --mem "$(awk '/^MemTotal/ { print $2 - 1024 }' /proc/meminfo)K" --dry-run -- true
    submit 125 --data "$BACKING/data" --mem 900TB -- true
    assert_has "$ERR" 'it has .* [MGT]B of memory in all, and the job needs 900 TB of'
    submit 2 --data "$BACKING/data" --mem 16000 -- true
    assert_has "$ERR" "--mem '16000': too little for any job; give a unit"
}

@test "Ctrl-C ends a wait, and the job never runs" {
    hold n1 --cpus "$CPUS"
    cluster login env --default-signal=INT sh -c 'echo $$ >pid; exec "$@"' sh \
        hither submit --hosts n1 --data "$BACKING/data" --cpus 1 -- touch late </dev/null 2>said 3>&- &
    await grep -q waiting said
    cluster login kill -INT "$(<pid)"
    ends_with 130
    touch go
    await has_no_reservations
    assert ! -e late
}

@test "a signal reaches all of a job, also through the id that --detach prints" {
    local job=(sh -c 'timeout 600 sh -c "touch started; exec sleep 591"; true')
    start -- "${job[@]}"
    cluster login kill "$(<pid)"
    ends_with 143
    await is_gone_from n1 '^sleep 591'
    rm started
    login_exits 0 hither submit --hosts n1 --data "$BACKING/data" --detach --log log -- "${job[@]}"
    await test -e started
    cluster root n1 kill "$(awk '{ print $3 }' "$OUT")"
    await is_gone_from n1 '^sleep 591'
}

@test "a connection that breaks or is given up is reported, and a job's own 255 is not" {
    local job=(sh -c 'trap "" TERM HUP; touch started; until [ -e go ]; do sleep 0.1; done')
    start -- "${job[@]}"
    cluster login kill "$(cluster login pgrep -xP "$(<pid)" ssh)"
    ends_with 255
    assert_has said "lost n1; the job may still run there as process $(cluster root n1 pgrep -x hither-job)\\."
    start -- "${job[@]}"
    while cluster login kill "$(<pid)" 2>/dev/null; do sleep 0.2; done
    ends_with 143
    assert_has said 'lost n1'
    submit 255 -q --data "$BACKING/data" -- sh -c 'printf "a\377"; exit 255'
    assert "$(od -An -tx1 "$OUT" | xargs)" = '61 ff'
    assert ! -s "$ERR"
}

@test "a script runs as sbatch would run it, and a command that is too long fails once" {
    printf '%s\n' '#!/bin/sh -u' 'echo "$- $1"' >job.sh
    chmod 644 job.sh
    submit 0 --data "$BACKING/data" job.sh word
    assert "$(<"$OUT")" = 'u word'
    login_exits 125 sh -c 'hither submit --hosts "n[1-3]" --data "$0" -- echo $(seq -f %050g 3000)' "$BACKING/data"
    assert_has "$ERR" 'too long for ssh'
    has_lines "$ERR" 1
}

@test "a job whose host fails just before it starts runs once, on another" {
    hold_on_n2
    mkdir site
    cat >site/ssh <<'END'
#!/bin/sh
case $* in *' n2 '*tether*) echo 'hither-agent-1 {"problem": "it has just failed"}'; exit 125 ;; esac
PATH=${PATH#*:} exec ssh "$@"
END
    chmod a+rx site site/ssh
    CLUSTER_PATH=$WORK/site submit 0 --data "$MNT/data" -- hostname
    assert_has "$OUT" '^n[13]$'
    assert_has "$ERR" 'leaving out n2: it has just failed'
}

@test "all of a job's output arrives, and a reader may leave early" {
    submit 0 --data "$BACKING/data" -- cat "$BACKING"/data/{a,b}
    assert_same_bytes "$OUT" "$BACKING"/data/{a,b}
    login_exits 0 sh -c 'hither submit --hosts n1 --data "$0" -- yes | head -n 1' "$BACKING/data"
    assert "$(<"$OUT")" = y
}

# lane STATUS VERB ARGUMENT...
lane() {
    login_exits "$1" "$PYTHON" cryosparc.py cryosparc.md "${@:2}"
}

@test "cryoSPARC's lane gets an id at once, and can ask after and delete a job that waits or runs" {
    cp "$BATS_TEST_DIRNAME/cryosparc.py" "$TESTS/../docs/recipes/cryosparc.md" .
    sed -i 's/n\[1-3\]/&,gone/' cryosparc.md
    give_gpus n1 '0, GPU-aa, 0, 24000, 0'
    give_gpus n2 '0, GPU-bb, 9000, 24000, 99' '1, GPU-cc, 0, 24000, 0'
    put n2 movies/one frames
    install -d -o nobody P1
    ln -s "$OWN/movies/one" P1/imported
    printf '%s\n' '#!/bin/sh' 'echo "$5 $(hostname) [$CUDA_VISIBLE_DEVICES] $(cat ../imported)"' \
        'until [ -e ../../go ]; do sleep 0.1; done' >P1/cryosparcw
    chmod a+rx P1/cryosparcw cryosparc.*
    local running waiting id
    lane 0 submit "$WORK/P1" J1 1 1
    running=$(<"$OUT")
    await grep -qsx 'J1 n2 \[1\] frames' P1/J1/job.log
    lane 0 submit "$WORK/P1" J2 1 1
    waiting=$(<"$OUT")
    await grep -q '^hither: waiting for a host with .* and 1 GPU free' P1/J2/hither.log
    lane 0 qinfo
    assert "$(grep -c 'hither submit' "$OUT")" = 2
    lane 1 qstat 1
    for id in "$waiting" "$running"; do
        lane 0 qstat "$id"
        lane 0 qdel "$id"
        await lane 1 qstat "$id"
    done
    await has_no_reservations
    assert ! -e P1/J2/job.log
    touch go
    lane 0 submit "$WORK/P1" J3 1 0
    await grep -qsx 'J3 n2 \[\] frames' P1/J3/job.log
    lane 1 submit "$WORK/P1" J4 1 3
    assert_has "$ERR" 'no host can take the job'
    lane 0 slurm "$WORK/P1" J5 1 0
    assert_has "$OUT" '^[0-9]+$'
    await grep -qs '^J5 n[1-3] ' P1/J5/job.log
}
