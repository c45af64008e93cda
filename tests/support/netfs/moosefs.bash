# shellcheck shell=bash
# MooseFS for netfs: one master and one chunk server.
# shellcheck disable=SC2154 # netfs sets dir and state

kind_check() { need mfsmaster mfschunkserver mfsmount mfssetgoal mfssettrashtime; }

kind_serve() {
    local common=(WORKING_USER=root WORKING_GROUP=root NICE_LEVEL=0 DISABLE_OOM_KILLER=0)
    mkdir "$state"/{master,chunkserver,chunks}
    printf 'MFSM NEW' >"$state/master/metadata.mfs"
    echo '* / rw,alldirs,admin,maproot=0:0' >"$state/exports.cfg"
    echo "$state/chunks" >"$state/hdd.cfg"
    touch "$state"/{topology,mount}.cfg
    printf '%s\n' "${common[@]}" "DATA_PATH=$state/master" \
        "EXPORTS_FILENAME=$state/exports.cfg" "TOPOLOGY_FILENAME=$state/topology.cfg" \
        MATO{ML,CS,CL}_LISTEN_HOST="$SERVER" >"$state/master.cfg"
    printf '%s\n' "${common[@]}" "DATA_PATH=$state/chunkserver" \
        "HDD_CONF_FILENAME=$state/hdd.cfg" HDD_TEST_SPEED=0 \
        {BIND,MASTER,CSSERV_LISTEN}_HOST="$SERVER" >"$state/chunkserver.cfg"
    spawn master server mfsmaster -f -c "$state/master.cfg"
    await listening 9421
    spawn chunkserver server mfschunkserver -f -c "$state/chunkserver.cfg"
}

kind_mount() {
    spawn "$1" "$1" mfsmount -f -c "$state/mount.cfg" -H "$SERVER" \
        -o "mfsnice=0,mfsallowoomkiller" "$2"
}

# Keep one copy of each chunk, and free the space of deleted files at once.
kind_tune() {
    on client1 mfssetgoal 1 "$dir/mnt"
    on client1 mfssettrashtime 0 "$dir/mnt"
}
