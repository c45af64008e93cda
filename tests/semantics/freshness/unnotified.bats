#!/usr/bin/env bats
# What checks cost, changes that nobody notifies the job of, and writes that hither cannot see.

load ../../support/helpers
load freshness

make_data() {
    make_dirs steady polling static_child deepbind openat2 preloaded second_mount shell mapped \
        early
}

@test "a job with no input from outside is not checked at every open" {
    scenario own_doings steady
    assert "$(<"$OUT")" -lt 100
    scenario own_workers steady
    assert "$(<"$OUT")" -lt 100
}

@test "cat appends a cached file to a log without opening the original" {
    mount_storage
    warm steady/data
    job_script 'is_served() {
                    before=$(counter open)
                    cat "$MNT/steady/data" >/dev/null
                    counter_is open -eq "$before"
                }
                await is_served
                for n in {1..50}; do cat "$MNT/steady/data" >>log; done
                echo $(($(counter open) - before))'
    assert "$(<"$OUT")" -lt 10
    assert "$(stat -c %s log)" -eq $((50 * 100003))
}

@test "a shell that has the library leaves a frozen directory frozen" {
    HITHER_FROZEN=$MNT/steady scenario own_shells steady
    assert "$(<"$OUT")" -lt 100
}

@test "a job that gets input from outside before every open makes one request for each" {
    scenario always_notified steady < <(yes)
    assert "$(<"$OUT")" -ge 300
    assert "$(<"$OUT")" -lt 400
}

@test "a file that has no copy is either checked or opened, and not both" {
    HITHER_CACHE_SIZE=1 scenario always_notified_with_no_room steady < <(yes)
    assert "$(<"$OUT")" -ge 300
    assert "$(<"$OUT")" -lt 400
}

@test "a job that only polls the file sees a change within 3 s" {
    scenario polling
    assert "$(<"$OUT")" = new
}

@test "a write shows that a static child makes while it is still running" {
    require "$BUILT/echo_static"
    scenario static_child
    assert "$(<"$OUT")" = "new new"
}

@test "a write by a library that was loaded with RTLD_DEEPBIND shows" {
    scenario deepbind
    assert "$(<"$OUT")" = "new new"
}

@test "a write through openat2 shows" {
    scenario openat2
    assert "$(<"$OUT")" = "new new"
}

@test "a write by a library that was preloaded first shows" {
    LD_PRELOAD=$BUILT/libwriter.so scenario preloaded
    assert "$(<"$OUT")" = new
}

@test "a map that such a library made shows the job's own write" {
    mount_storage
    LD_PRELOAD=$BUILT/liballocator.so job -- env -C "$MNT/mapped" SERVED=yes THERE="$BACKING" \
        "$PYTHON" "$SUITE/../traps/map_scenarios.py" own_write
}

@test "a write through a second mount of the same storage shows" {
    mount_storage
    MNT=$WORK/second mount_storage
    local status=0
    scenario second_mount || status=$?
    MNT=$WORK/second unmount_storage
    assert "$status $(<"$OUT")" = "0 new new"
}

@test "under hither env, a running program sees what the shell has written" {
    mount_storage
    mkfifo go
    bash -ec 'eval "$("$HITHER" env)"
              bash -ec "await_start() { [[ \$(head -c3 \$MNT/shell/data) && \$(copies) ]]; }
                        await await_start
                        read -rn3 <\$MNT/shell/data
                        echo >go
                        read -r <go
                        read -rn3 <\$MNT/shell/data
                        echo \$REPLY" &
              read -r <go
              printf new 1<>"$MNT/shell/data"
              echo >go
              wait $!' >"$OUT" 3>&-
    assert "$(<"$OUT")" = new
}

@test "a file that hither has looked for too early is found once it is there" {
    local script='[[ ! -e $WORK/second ]] || pause; cat "$MNT/early/draft/old"'
    mount_storage
    job_script "$script"
    mv "$BACKING/early/draft" aside
    remount_storage
    touch second
    start_script "$script"
    await_pause
    await counter_is lookup -ge 2
    cp -r aside "$BACKING/early/draft"
    resume
    finish_job 0
    assert "$(<"$OUT")" = 0
}

@test "a program gets back the signal handlers that it installed" {
    scenario handlers steady
}
