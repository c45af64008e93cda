#!/usr/bin/env bats
# A result never names the local directory.

load ../../support/helpers
load ../../support/output

# is_held SCRIPT: what the script writes to `result` does not arrive, and is not changed.
is_held() {
    upload_fails "$1; cp -P result \"\$WORK/written\""
    assert_has "$ERR" "did not upload .*/result: it names the job's local folder"
    assert ! -e "$ARRIVED/result" -a ! -L "$ARRIVED/result"
    follow_advice deliver
    diff --no-dereference written "$ARRIVED/result"
    rm written "$ARRIVED/result"
    remount_storage
}

@test "text names the destination as the user gave it, while the job still reads its own path" {
    use_share
    mkdir "$ARRIVED" && ln -s "$TO" given
    TO=given/ upload 'echo 1 >stack; echo "1@$PWD/stack é $PWD" >list
        await holds list "1@$WORK/given/stack é $WORK/given"; assert "$(cat list)" = "1@$PWD/stack é $PWD"'
    job -- cat "$TO/list"
    assert_same_bytes "$OUT" "$ARRIVED/list"
    TO=given upload 'echo "1@$PWD/stack é $PWD" >list'
}

@test "the name is found and replaced wherever a piece or a window ends" {
    use_share rtt_us=100,stream_mbs=1000
    printf '%s\n' 'import sys
dir, top = sys.argv[1:3]
id_at = int(sys.argv[3])
with open(f"{top}/many", "w") as file:
    file.writelines(f"{n} {dir}/{n}\n" for n in range(20000))
for cut in 1, 6, 11:
    with open(f"{top}/late{cut}", "w") as file:
        file.write(" " * ((8 << 20) - id_at - cut) + dir + "\n")' >job.py
    local id_at=$((${#HITHER_CACHE} + 11))
    mkdir plain && "$PYTHON" job.py "$TO" plain "$id_at"
    job --output "$TO" -- "$PYTHON" job.py '{output}' '{output}' "$id_at"
    diff -rq plain "$ARRIVED"
    assert_all_done
}

@test "a binary file, a counted string or another spelling is neither changed nor uploaded" {
    use_share
    is_held "$PYTHON"' -c "import os, pickle; pickle.dump(os.getcwd(), open(\"result\", \"wb\"))"'
    is_held 'echo "s:${#PWD}:\"$PWD\";" >result'
    is_held 'printf "%%PDF-1.4\n(%s)\n" "$PWD" >result'
    is_held 'echo "${PWD//\//\\/}" >result'
    is_held 'ln -s "${PWD%/*}" result'
}

@test "a checksum of a file that is corrected is not delivered as if it fitted" {
    use_share
    upload 'seq 9 >data; sha256sum "$PWD/data" >sums'
    sha256sum -c "$ARRIVED/sums"
    is_held 'echo "$PWD" >log; md5sum log >result'
    TO=$TO.zip upload_fails 'mkdir d; cd d; echo "$PWD" >log; sha256sum log >sums'
    assert_has "$ERR" 'd/sums: .* has the checksum'
}

@test "a destination that would need quoting is not written into text" {
    use_share
    TO=$TO/'a"b'/c ARRIVED=$ARRIVED/'a"b'/c is_held 'echo "{\"path\": \"$PWD\"}" >result'
}

@test "relative links lead where they led" {
    use_share
    echo input >input
    upload 'mkdir d; echo 1 >file; ln -s ../file d/inside; ln -s ../../beside d/outside; ln -sr "$WORK/input" d/far'
    assert "$(readlink "$ARRIVED"/d/{inside,outside} | xargs)" = '../file ../../beside'
    holds d/far input
}

@test "members of an archive do not name it either" {
    use_share
    TO=$TO.zip upload 'echo "wrote $PWD/a" >log'
    assert "$(unzip -p "$ARRIVED.zip" log)" = "wrote $TO.zip/a"
    TO=$TO-2.zip upload_fails 'printf "\0%s" "$PWD" >result'
    assert ! -e "$ARRIVED-2.zip"
}
