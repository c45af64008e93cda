# shellcheck shell=bash
# The nodes of the test cluster as a lab's workstations. Load this after the cluster.

eval "cluster_$(declare -f setup)"
eval "cluster_$(declare -f teardown)"

# $OWN is a path that is on another disk on each host. $CPUS is how many a host has.
setup() {
    cluster_setup
    OWN=$CLUSTER/scratch/${WORK##*/}
    export HITHER_CACHE=$OWN.cache
    MOUNTED=()
    CPUS=$(nproc)
    local limit
    limit=$(cluster login hither submit --hosts n1 --data "$BACKING/data" --cpus $((CPUS + 1)) -- true 2>&1) || true
    [[ $limit =~ has\ ([0-9]+)\ CPU ]] || fail "it printed: $limit"
    CPUS=${BASH_REMATCH[1]}
}

teardown() {
    local mount
    if [[ ${OWN-} ]]; then
        touch "$WORK/go"
        clear_faults
        await has_no_reservations
        for mount in "${MOUNTED[@]}"; do cluster root "${mount%%:*}" umount -l "${mount#*:}"; done
        rm -f "$CLUSTER"/nodes/*/scratch/gpus
    fi
    cluster_teardown
}

has_no_reservations() {
    is_gone_from ctl '^[^ ]*hither submit' || return
    local host
    for host in n1 n2 n3; do is_gone_from "$host" '^hither-job ' || return; done
}

# own HOST: prints where the test finds what that host has at $OWN.
own() {
    install -d -o nobody "$CLUSTER/nodes/$1/scratch/${OWN##*/}"
    echo "$CLUSTER/nodes/$1/scratch/${OWN##*/}"
}

# put HOST FILE TEXT: writes a file below $OWN on that host.
put() {
    install -D -m 644 /dev/stdin "$(own "$1")/$2" <<<"$3"
}

# n2 has $MNT on its own disk, and the other hosts have it through slowfs.
hold_on_n2() {
    mount_storage allow_other
    cluster root n2 mount --bind "$BACKING" "$MNT"
    MOUNTED+=("n2:$MNT")
}

# mount_lab [OPTION]: this host has n2's $OWN/export at "lab", through sshfs.
mount_lab() {
    require sshfs /usr/lib/openssh/sftp-server
    mkdir lab
    cluster root ctl sshfs "n2:$OWN/export" "$WORK/lab" \
        -o "allow_other,sftp_server=/usr/lib/openssh/sftp-server${1:+,$1}" </dev/null &>/dev/null 3>&- 4>&-
    MOUNTED+=("ctl:$WORK/lab")
}

# start ARGUMENT...: submits to n1 in the background, and returns once the job has made "started".
# The file "pid" has the id of the submitting process.
start() {
    rm -f started
    cluster login env --default-signal=INT sh -c 'echo $$ >pid; exec "$@"' sh \
        hither submit --hosts n1 --data "$BACKING/data" "$@" </dev/null 2>said 3>&- &
    await test -e started
}

# ends_with STATUS: waits for the latest process in the background.
ends_with() {
    local status=0
    wait $! || status=$?
    assert "$status" = "$1"
}

# give_gpus HOST LINE...: a stand-in for nvidia-smi prints those lines there.
give_gpus() {
    printf '%s\n' "${@:2}" >"$CLUSTER/nodes/$1/scratch/gpus"
    cat >"$CLUSTER/bin/nvidia-smi" <<END
#!/bin/sh
[ "\$*" = '--query-gpu=index,uuid,memory.used,memory.total,utilization.gpu --format=csv,noheader,nounits' ] || exit 2
cat "$CLUSTER/scratch/gpus" 2>/dev/null || true
END
    chmod 755 "$CLUSTER/bin/nvidia-smi"
}

# submit STATUS ARGUMENT...
submit() {
    login_exits "$1" hither submit --hosts 'n[1-3]' "${@:2}"
}

# A job that notes its host and its GPUs, and runs until there is a file "go".
HOLD=(sh -c 'echo $(hostname) $CUDA_VISIBLE_DEVICES >>ran; until [ -e go ] || [ ! -e ran ]; do sleep 0.1; done')

# hold HOST OPTION...: starts that job there.
hold() {
    login_exits 0 hither submit --hosts "$1" --data "$BACKING/data" --detach --log held "${@:2}" -- "${HOLD[@]}"
}

has_lines() {
    [[ -e $1 && $(wc -l <"$1") == "$2" ]]
}
