#!/usr/bin/env bats
# `hither submit` over ssh, where it takes a timeout or a crowd to show.

load ../../support/helpers
load ../../support/cluster
load workstations

make_data() {
    noise "$MIB" {data,particles}/{a,b}
    chmod -R a+rX .
}

@test "a host that hangs and one that lacks hither each cost a line, and not the job" {
    local sshd
    sshd=$(cluster root n1 pgrep -o sshd)
    mkdir nothing
    cluster root n2 mount --bind nothing "$CLUSTER/bin"
    MOUNTED+=("n2:$CLUSTER/bin")
    cluster root n1 kill -STOP "$sshd"
    submit 0 --quiet --data "$BACKING/data" -- hostname || true
    cluster root n1 kill -CONT "$sshd"
    assert "$(<"$OUT")" = n3
    assert_has "$ERR" '^hither: leaving out n1: .*(timed out|in time)'
    assert_has "$ERR" '^hither: leaving out n2: hither is neither at'
    has_lines "$ERR" 2
}

@test "hosts whose mount hangs are left out, and the holder takes the job" {
    hold_on_n2
    hang_requests list '/data*'
    submit 0 --quiet --data "$MNT/data" -- hostname
    assert "$(<"$OUT")" = n2
    assert_has "$ERR" '^hither: leaving out n3: .*the storage does not answer'
}

@test "a large path does not keep a small one beside it from being compared" {
    local level link
    for level in {0..11}; do # ten links to the next level make the first too large to list
        mkdir "$level"
        for link in {0..9}; do ln -s "../$((level + 1))" "$level/$link"; done
    done
    put n1 config/a same
    put n1 config/b same
    put n1 config/c old
    mkdir -p "$OWN"
    cp -a "$(own n1)/config" "$OWN"
    echo newer >"$OWN/config/c"
    touch -d 2020-01-01 {"$OWN","$(own n1)"}/config/*
    login_exits 125 hither submit --hosts n1 --data 0 --data "$OWN/config" -- true
    assert_has "$ERR" "n1: it has other files at $OWN/config"
}

@test "a job that has been waiting outlasts a moment in which its host lacks the data" {
    put n1 movies/one right
    hold n1 --cpus "$CPUS"
    submit 0 --data "$OWN/movies" --cpus 1 --background --log log -- cat "$OWN/movies/one"
    mv "$(own n1)"/{movies,away}
    sleep 61 # after which the hosts are asked about the data again
    touch go
    await grep -q 'n1: it lacks' log
    mv "$(own n1)"/{away,movies}
    await grep -qx right log
}

@test "thirty jobs at once are more than sshd lets in, but each runs once and has its host alone" {
    local job pids=()
    for job in {1..30}; do
        cluster login hither submit --hosts 'n[1-3]' --data "$BACKING/data" --cpus "$CPUS" -- \
            sh -c 'mkdir "$(hostname)" && echo "$0" >>ran && sleep 0.2 && rmdir "$(hostname)"' "$job" \
            </dev/null 2>>"$ERR" 3>&- &
        pids+=($!)
    done
    for job in "${pids[@]}"; do wait "$job"; done
    assert "$(sort -n ran)" = "$(seq 30)"
}

@test "the recipe for a lab runs as it stands" {
    hold_on_n2
    "$PYTHON" "$TESTS/system/examples/blocks.py" "$TESTS/../docs/recipes/workstations.md" \
        "$MNT" "$CLUSTER/scratch" >script
    login_exits 0 bash -e script
    assert_has "$OUT" '^# running on n2, which has 100% of the 1.0 MB on its own disk'
    assert_has "$OUT" "^$(cksum <"$CLUSTER/nodes/n2/scratch/movies/one.tif") "
    assert "$(cat part-*.txt | uniq -c | xargs)" = "8 $(cat "$BACKING"/particles/* | cksum)"
    assert "$(grep -c '^idle$' "$OUT")" = 3
}
