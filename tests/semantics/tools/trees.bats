#!/usr/bin/env bats
# Programs that walk, copy and build whole trees give the results that they give without hither.

load ../../support/helpers
load tools

export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_SYSTEM=/dev/null
export GIT_{AUTHOR,COMMITTER}_{NAME=Tester,EMAIL=tester@example.org,DATE=2020-02-02T02:02:02Z}

make_data() {
    make_tree tree
    make_sources sources
    cp -r sources edited
    command -v git >/dev/null || return 0 # the tests say what is missing
    make_repository repository
    cp -a repository committed
}

make_tree() {
    noise $((300 * KIB + 1)) "$1"/{one,two/deep}/{a,b,'c d'}.bin
    seq 100000 >"$1/one/numbers"
    touch "$1/empty"
    echo start >"$1/sparse" && truncate -s 3M "$1/sparse" && echo end >>"$1/sparse"
    ln "$1/one/a.bin" "$1/hard"
    ln -s one/numbers "$1/soft"
    ln -s nowhere "$1/dangling"
    chmod 751 "$1/one/b.bin"
    touch -d '2001-02-03 04:05:06.789' "$1/two/deep/a.bin"
    setfattr -n user.origin -v microscope "$1/one/b.bin" || true # not on every file system
}

make_sources() {
    mkdir "$1"
    { echo '#define FACTOR 2' && seq -f 'enum { FILLER_%g };' 10000; } >"$1/factor.h"
    local part
    for part in 1 2 3; do
        printf '#include "factor.h"\nint part%d(void) { return %d * FACTOR; }\n' "$part"{,} \
            >"$1/part$part.c"
    done
    printf '%s\n' '#include <stdio.h>' 'int part1(void), part2(void), part3(void);' \
        'int main(void) { printf("%d\n", part1() + part2() + part3()); }' >"$1/main.c"
    printf '%s\n' 'main: main.o part1.o part2.o part3.o' 'part1.o part2.o part3.o: factor.h' \
        >"$1/Makefile"
}

# With both packed and loose objects.
make_repository() (
    git init -q "$1" --template= && cd "$1" || return
    for n in 1 2 3 4; do
        seq "$n" 7 500 >numbers
        noise $((200 * KIB)) "blob$n"
        git add . && git commit -qm "Step $n"
        ((n != 2)) || git gc -q
    done
)

# All that a faithful copy keeps.
describe_tree() (
    cd "$1" || return
    find . -mindepth 1 ! -type d -printf '%p %y %m %n %s %T@ %l\n' | sort
    find . -type f -exec cksum {} + | sort
    getfattr -hd one/b.bin
)
export -f describe_tree

@test "cp -a" {
    check_tool tree 'cp -a "$DATA" copy; describe_tree copy'
    diff <(describe_tree "$BACKING/tree") "$OUT"
}

@test "tar, with holes, links and extended attributes" {
    check_tool tree 'tar -C "$DATA" --sort=name --sparse --xattrs -cf all.tar .
                     tar -C "$DATA" --compare -f all.tar
                     mkdir copy; tar -C copy --xattrs -xpf all.tar; describe_tree copy'
}

@test "rsync, which then finds nothing to do, by times or by checksums" {
    require rsync
    check_tool tree 'rsync -aHSX "$DATA/" copy; describe_tree copy
                     rsync -aHXi "$DATA/" copy; rsync -aHXic "$DATA/" copy'
    diff <(describe_tree "$BACKING/tree") "$OUT"
}

@test "grep -r" {
    check_tool tree 'grep -rac 77 "$DATA" | sort; grep -rn "^9999" "$DATA"'
}

@test "git, which maps its packs and compares attributes with its index" {
    require git
    compare_with_plain repository 'git clone -q "$DATA" clone; git -C clone log --stat
        cd "$DATA"; git fsck --full; git diff-files; git log -p -- numbers | cksum
        git --no-optional-locks status --short; git grep -c 77'
    assert_share_cached 80 # most of its files are small
}

@test "git commits to a cached repository" {
    require git
    mount_storage rtt_us=300
    warm_dir committed
    local steps='git log -p | cksum; echo 1 >>numbers; git commit -qam More; git gc -q
                 git checkout -q HEAD~2; git fsck --full; git status --short; cksum numbers blob*
                 git log --all --format=%H'
    cp -a "$BACKING/committed" local
    job_script --recheck never "cd '$MNT/committed'; $steps"
    diff <(cd local && bash -ec "$steps") "$OUT"
    assert_share_cached 10
}

@test "make -j" {
    require make cc
    check_tool sources 'make -s -j4 -f "$DATA/Makefile" VPATH="$DATA"; ./main; cksum main
                        make -q -f "$DATA/Makefile" VPATH="$DATA"'
}

# Whether the run has taken up the file's copy, which on a busy machine takes a moment.
opens_locally() {
    local before
    before=$(counter open)
    head -c 1 "$1" >/dev/null
    counter_is open -eq "$before"
}
export -f opens_locally

@test "make -j in place, and again after an edit of a cached header" {
    require make cc
    mount_storage rtt_us=300
    warm_dir edited
    job_script --recheck never 'cd "$MNT/edited"; await opens_locally factor.h; make -s -j4; ./main
                                printf "#define FACTOR 3" 1<>factor.h; make -s -j4; ./main'
    assert "$(xargs <"$OUT")" = '12 18'
    assert_share_cached 10
}

@test "a program with jemalloc, whose start-up calls into the library" {
    JEMALLOC=$(cc -print-file-name=libjemalloc.so.2)
    [[ -f $JEMALLOC ]] || require libjemalloc
    export JEMALLOC MALLOC_CONF=background_thread:true
    check_tool tree 'for order in "$JEMALLOC ${LD_PRELOAD-}" "${LD_PRELOAD-} $JEMALLOC"; do
                         export LD_PRELOAD=$order
                         grep -q jemalloc /proc/self/maps
                         "$PYTHON" "$SCRIPTS/workers.py" fork "$DATA"/one/* | cksum
                     done'
}

@test "a static program, given files by programs that are served" {
    require "$PROGRAMS/cat_static"
    compare_with_plain tree 'for file in "$DATA"/one/*; do
                                 cksum "$file"
                                 "$PROGRAMS/cat_static" /dev/stdin <"$file" | cksum
                             done'
    assert_share_cached 95
}
