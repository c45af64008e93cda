# shellcheck shell=bash
# CephFS for netfs: one monitor, manager, in-memory OSD and metadata server.
# shellcheck disable=SC2154 # netfs sets dir and state

kind_check() { need ceph ceph-{mon,mgr,osd,mds,fuse} monmaptool; }

ceph_admin() { on server timeout 60 ceph -c "$state/ceph.conf" "$@" 2>>"$dir/log/setup"; }

# The manager is there only so that statfs reports sizes. Its module directory
# is empty, so it loads neither telemetry nor anything else, and the cluster's
# health is HEALTH_ERR for that reason.
kind_serve() {
    local fsid pool conf=(-c "$state/ceph.conf")
    fsid=$(</proc/sys/kernel/random/uuid)
    mkdir "$state"/{mon,mgr,osd,mds,run,no-modules}
    cat >"$state/ceph.conf" <<END
[global]
fsid = $fsid
mon host = [v2:$SERVER:3300]
auth cluster required = none
auth service required = none
auth client required = none
ms bind msgr1 = false
run dir = $state/run
crash dir = $state/run
admin socket = $state/run/\$name.\$pid.asok
log file = $dir/log/\$name
mon cluster log to file = false
mon data = $state/mon
mon data avail crit = 0
mgr data = $state/mgr
mgr module path = $state/no-modules
mgr initial modules =
mds data = $state/mds
osd data = $state/osd
osd objectstore = memstore
memstore device bytes = $((8 << 30))
osd pool default size = 1
osd pool default pg autoscale mode = off
osd crush chooseleaf type = 0
paxos propose interval = 0.05
fuse disable pagecache = ${NETFS_DIRECT:-false}
END
    printf '[%s]\npublic addr = %s\n' mon "$SERVER" mgr "$SERVER" mds "$SERVER" osd "$SERVER" \
        >>"$state/ceph.conf"
    echo "cluster addr = $SERVER" >>"$state/ceph.conf"

    on server monmaptool "${conf[@]}" --create --fsid "$fsid" \
        --addv a "[v2:$SERVER:3300]" "$state/monmap"
    on server ceph-mon "${conf[@]}" -i a --mkfs --monmap "$state/monmap"
    spawn mon server ceph-mon "${conf[@]}" -i a -f
    await listening 3300
    spawn mgr server ceph-mgr "${conf[@]}" -i a -f
    ceph_admin osd new "$fsid" 0
    on server ceph-osd "${conf[@]}" -i 0 --mkfs --osd-uuid "$fsid" 2>&1
    spawn osd server ceph-osd "${conf[@]}" -i 0 -f
    for pool in meta data; do
        ceph_admin osd pool create "$pool" 8
    done
    ceph_admin fs new netfs meta data
    spawn mds server ceph-mds "${conf[@]}" -i a -f
    await is_active
}

is_active() { [[ $(ceph_admin mds stat) == *up:active* ]]; }

kind_mount() {
    spawn "$1" "$1" ceph-fuse -c "$state/ceph.conf" -f -o "rw" "$2"
}

kind_tune() { :; }
