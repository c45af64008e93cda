#!/usr/bin/env bats
# The requests that --write-back saves, and those that it must not add.

load ../support/helpers
load ../support/write_back

requests() {
    echo $(($(counter lookup) + $(counter open) + $(counter read) + $(counter write) + $(counter change)))
}

# compare_with_plain PYTHON: sets `plain` and `deferred` to the requests of the two runs.
compare_with_plain() {
    mkdir "$ARRIVED.plain"
    (cd "$TO.plain" && "$PYTHON" -c "$1")
    plain=$(requests)
    remount_storage
    (cd "$TO" && job -- "$PYTHON" -c "$1")
    deferred=$(requests)
    diff -r "$ARRIVED.plain" "$ARRIVED"
}

@test "chunks that are written under a temporary name and read back cost fewer requests" {
    use_dir rtt_us=200,cache_s=60
    compare_with_plain '
import os
for n in range(200):
    name = f"array/{n // 20}/{n % 20}"
    os.makedirs(os.path.dirname(name), exist_ok=True)
    with open(name + ".partial", "wb", 0) as file:
        for piece in range(4):
            file.write(bytes(1000))
    os.replace(name + ".partial", name)
    open(name, "rb").read()'
    assert "$deferred" -lt $((plain * 7 / 10))
}

@test "a file that is reopened to add to it, or is rewritten, is uploaded once" {
    use_dir
    write_back 'echo >added; for n in {1..50}; do echo $n >>added; done
        for n in {1..50}; do echo $n >rewritten; done'
    assert_counter write -le 10
    assert "$(wc -l <"$ARRIVED/added") $(<"$ARRIVED/rewritten")" = '51 50'
}

@test "a job that syncs every file gets at most a tenth more requests" {
    use_dir rtt_us=200,cache_s=60
    compare_with_plain '
import os
for n in range(150):
    with open(str(n), "wb", 0) as file:
        file.write(bytes(1000))
        os.fsync(file.fileno())'
    assert "$deferred" -le $((plain * 11 / 10))
}

@test "holes are not sent" {
    use_dir
    write_back '"$PYTHON" -c "file = open(\"sparse\", \"wb\"); file.seek(1 << 30); file.write(b\"x\"); file.truncate(2 << 30)"'
    assert "$(stat -c %s "$ARRIVED/sparse")" -eq $((2 << 30))
    assert_counter write_bytes -le $((2 * MIB))
}

@test "a job that notes each file elsewhere soon stops paying for temporary names" {
    use_dir rtt_us=200,cache_s=60
    compare_with_plain '
import os
with open(os.environ["WORK"] + "/progress", "wb", 0) as progress:
    for n in range(500):
        open(str(n), "wb", 0).write(bytes(1000))
        progress.write(b".")'
    assert "$deferred" -le $((plain * 5 / 4))
}

@test "workers that open their pool's semaphores by name still defer, after many pipes" {
    use_dir
    cat >pool.py <<'END'
import multiprocessing, os

def work(locks):
    open("file", "w").write("data")

if __name__ == "__main__":
    context = multiprocessing.get_context("spawn")
    locks = [context.Lock() for _ in range(12)]
    for _ in range(5000):
        for end in os.pipe():
            os.close(end)
    worker = context.Process(target=work, args=(locks,))
    worker.start()
    worker.join()
END
    write_back '"$PYTHON" "$WORK/pool.py"'
    assert_written_back 1
}
