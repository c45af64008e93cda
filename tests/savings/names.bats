#!/usr/bin/env bats
# Listings, missing names and links come from the cache, and are the storage's own.

load ../support/helpers

make_data() {
    noise 100 tree/{a,b,c}/{x,y}/{1..20} flat/{1..300}.tif path/{1..12}/module
    mkdir tree/empty links large
    touch large/a-name-that-fills-a-batch-sooner-{1..1500}
    touch tree/a/nothing
    ln -s ../flat/1.tif links/file
    ln -s file links/twice
    ln -s ../tree/a links/dir
    ln -s nowhere links/dangling
    ln -s .. tree/b/up
    ln -s gone tree/c/dangling
}

# The client keeps nothing, so each call that is not served is a request.
mount_forgetful_storage() {
    mount_storage rtt_us=500,cache_s=0
}

requests() {
    echo $(($(counter lookup) + $(counter open) + $(counter read) + $(counter list)))
}

export -f requests

# as_plain [OPTIONS] -- COMMAND...: it prints the same plainly and in two runs, each on a fresh
# client. $PLAIN is then the plain run's requests, and the counters are those of the second run.
as_plain() {
    local command=("$@") run
    while [[ ${command[0]} != -- ]]; do command=("${command[@]:1}"); done
    "${command[@]:1}" >plain
    PLAIN=$(requests)
    for run in first second; do
        remount_storage
        job "$@"
        diff plain "$OUT" || fail "the $run run differs"
    done
}

@test "each way to list gives the storage's order, types and inodes, and is not repeated there" {
    mount_storage
    local way
    for way in readdir scandir glob getdents64; do
        as_plain -- "$PROGRAMS/list" "$way" "$MNT/flat"
        assert "$(wc -l <"$OUT")" -ge 300
        assert_counter list -eq 0
    done
}

@test "nftw and ftw visit what libc's would, however they are steered" {
    mount_storage rtt_us=100
    local how
    for how in '0 20' '0 1' '1 2' '9 20' '3 20' '17 20' '25 1' 'ftw 3'; do
        # shellcheck disable=SC2086 # the flags, and the most descriptors
        as_plain -- "$PROGRAMS/list" nftw "$MNT/tree/" $how
    done
    as_plain -- "$PROGRAMS/list" nftw "$MNT/tree/c/dangling" 0 20
    as_plain -- "$PROGRAMS/list" nftw "$MNT/tree/none" 0 20
}

@test "a frozen tree is walked with next to no requests" {
    mount_storage
    as_plain --frozen "$MNT/tree" -- "$PROGRAMS/list" nftw "$MNT/tree" 1 20
    assert_counter list -eq 0
    # Those are the sample that is checked at the start, and the way to the folders that are opened.
    assert "$(requests)" -le 60
}

@test "a folder that is listed at every open is listed once" {
    mount_storage
    job -- "$PYTHON" -c 'import os, sys, time
for _ in range(100):
    assert len(os.listdir(sys.argv[1])) == 300
    time.sleep(0.001)' "$MNT/flat"
    assert_counter list -le 40
}

@test "a long search path costs a check for each folder, and not for each name" {
    mount_storage
    as_plain -- "$PYTHON" -c 'import os, sys
print(sum(os.path.exists(f"{sys.argv[1]}/{folder}/lib{name}.so")
          for name in range(100) for folder in range(1, 13)))' "$MNT/path"
    assert "$PLAIN" -ge 1200
    assert "$(requests)" -le 200
}

@test "links are read and resolved from the cache" {
    mount_forgetful_storage
    cat >resolve <<'END'
cd "$1"
for name in file twice dir dir/x/../y/ dangling; do
    readlink "$name" || echo "no link"
    stat -c '%F %s %i' "$name"
    "$PROGRAMS/list" realpath "$name"
done
END
    as_plain --frozen "$MNT" -- bash resolve "$MNT/links"
    assert_has "$OUT" "^$MNT/tree/a/y\$"
    job --frozen "$MNT" --debug-log log -- bash resolve "$MNT/links"
    assert_has log " stat cache .*/links/+twice\$"
    assert_lacks log " stat storage .*/links/+(file|twice|dir)\$"
}

@test "a link that the job has replaced or touched shows as it is now" {
    mkdir "$BACKING/own"
    ln -s old "$BACKING/own/link"
    ln -s old "$BACKING/own/touched"
    wait_until_at_rest
    mount_storage
    as_plain --frozen "$MNT/own" -- stat -c '%N %Y' "$MNT"/own/{link,touched}
    job_script --frozen "$MNT/own" 'cd "$MNT/own"; stat link touched >/dev/null
        touch -h -d @5 touched; stat -c %Y touched; ln -sfn new link; readlink link'
    assert "$(xargs <"$OUT")" = "5 new"
}

@test "what the job adds to a cached folder, or takes from it, shows at once" {
    noise 10 "$BACKING"/changing/{old,other}
    wait_until_at_rest
    mount_storage
    as_plain -- ls "$MNT/changing"
    job_script 'cd "$MNT/changing"; ls; [[ ! -e new ]]
        touch new; [[ -e new ]]; rm old; mkdir dir; ln -s new link; ls'
    assert "$(xargs <"$OUT")" = "old other dir link new other"
}

@test "what another node adds shows in the next run, and once the job has been told" {
    noise 10 "$BACKING/shared/one"
    wait_until_at_rest
    mount_forgetful_storage
    as_plain -- ls "$MNT/shared"
    mkfifo told
    exec 7<>told
    start_script 'ls "$MNT/shared"; [[ ! -e $MNT/shared/two ]]; touch ready
        read -r <&7; [[ -e $MNT/shared/two ]]; ls "$MNT/shared"'
    await test -e ready
    touch "$BACKING/shared/two"
    echo >&7
    finish_job 0
    assert "$(xargs <"$OUT")" = "one one two"
}

@test "the small files that the job has read are not fetched a second time" {
    mount_storage
    job_script --lookahead off '"$PYTHON" -c "import sys
for name in sys.argv[1:]: open(name, \"rb\").read()" "$MNT"/flat/{1..100}.tif
        await has_copies 100'
    assert_counter read -le 110
}

@test "a look at a child that leaves it unreaped does not end the run's checks" {
    mount_storage
    warm flat/{1..3}.tif
    job --debug-log log -- "$PYTHON" -c 'import os, sys
for _ in range(20):
    if not (child := os.fork()):
        os._exit(len(open(sys.argv[1], "rb").read()) - 100)
    os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
    assert os.waitpid(child, 0)[1] == 0' "$MNT/flat/1.tif"
    assert "$(grep -c ' check .* outside-input ' log)" -le 5
}

# The start of a Python job that calls libc's functions on directories.
LIBC='import ctypes, os, sys
libc = ctypes.CDLL(None)
libc.opendir.restype = libc.fdopendir.restype = libc.readdir.restype = ctypes.c_void_p
def count(dir):
    return sum(1 for _ in iter(lambda: libc.readdir(dir), None))
path = sys.argv[1].encode()
'

@test "a listing whose offset somebody has moved meanwhile is not saved" {
    mount_storage
    local disturbance
    for disturbance in 'dir = ctypes.c_void_p(libc.opendir(path)); libc.readdir(dir)
os.lseek(libc.dirfd(dir), 0, os.SEEK_SET)' 'wait, go = os.pipe(); fd = os.open(path, os.O_RDONLY)
if not os.fork():
    os.read(wait, 1); count(ctypes.c_void_p(libc.fdopendir(fd))); os._exit(0)
dir = ctypes.c_void_p(libc.fdopendir(fd)); libc.readdir(dir); os.write(go, b"!"); os.wait()'; do
        rm -rf "$HITHER_CACHE"
        job -- "$PYTHON" -c "$LIBC$disturbance"$'\nassert count(dir) != 1501' "$MNT/large"
        job -- ls "$MNT/large"
        assert "$(wc -l <"$OUT")" -eq 1500
    done
}

@test "a rewind shows what another node has added, once the job has been told" {
    noise 10 "$BACKING/rewound/one"
    wait_until_at_rest
    mount_storage
    as_plain -- ls "$MNT/rewound"
    mkfifo told
    exec 7<>told
    export LIBC
    start_script '"$PYTHON" -c "$LIBC""os.listdir(path); dir = ctypes.c_void_p(libc.opendir(path))
before = count(dir); open(\"ready\", \"w\"); os.read(7, 1)
libc.rewinddir(dir); print(before, count(dir))" "$MNT/rewound"'
    await test -e ready
    touch "$BACKING/rewound/two"
    echo >&7
    finish_job 0
    assert "$(<"$OUT")" = "3 4"
}

@test "a file that posix_spawn has made shows, even if the program could not start" {
    noise 10 "$BACKING/spawned/sub/old"
    wait_until_at_rest
    mount_storage
    as_plain --frozen "$MNT/spawned" -- ls "$MNT/spawned/sub"
    job --frozen "$MNT/spawned" -- "$PYTHON" -c 'import os, sys
os.listdir(sys.argv[1])
actions = [(os.POSIX_SPAWN_OPEN, 1, sys.argv[1] + "/new", os.O_WRONLY | os.O_CREAT, 0o644)]
try:
    os.posix_spawn("/nowhere", ["nowhere"], {}, file_actions=actions)
except FileNotFoundError:
    print(*sorted(os.listdir(sys.argv[1])))' "$MNT/spawned/sub"
    assert "$(<"$OUT")" = "new old"
    job --frozen "$MNT/spawned" -- ls "$MNT/spawned/sub"
    assert "$(xargs <"$OUT")" = "new old"
}

@test "getdents64 finds the end of a listing after it has read another and changed the first" {
    noise 10 "$BACKING"/nested/{a,sub/b}
    wait_until_at_rest
    mount_storage
    as_plain -- ls -R "$MNT/nested"
    job -- "$PYTHON" -c "$LIBC"'
buffer = ctypes.create_string_buffer(32768)
outer, inner = os.open(path, os.O_RDONLY), os.open(path + b"/sub", os.O_RDONLY)
assert libc.getdents64(outer, buffer, len(buffer)) > 0
assert libc.getdents64(inner, buffer, len(buffer)) > 0
for n in range(4):
    open(path + b"/new%d" % n, "w")
assert libc.getdents64(outer, buffer, len(buffer)) == 0' "$MNT/nested"
}
