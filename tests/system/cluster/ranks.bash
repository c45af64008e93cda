# shellcheck shell=bash
# What the tests of ranks share. Load this after the cluster.

# The nodes have only a loopback device, and all their names lead to it.
export OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_btl_tcp_if_include=lo OMPI_MCA_if_base_do_not_resolve=1

# Each starts two ranks on n1 and two on n2. The last is mpirun inside an allocation.
# shellcheck disable=SC2034 # for the tests
LAUNCHERS=('srun -N2 -n4 -w n1,n2' 'mpirun.openmpi -H n1:2,n2:2 --bind-to none'
    'mpirun.mpich -hosts n1:2,n2:2 -n 4' 'salloc -Q -n4 -w n1,n2 mpirun.mpich')

# fresh_caches NAME: an empty one on each node, and storage that has served nothing.
fresh_caches() {
    export HITHER_CACHE=$CLUSTER/scratch/${WORK##*/}-$1
    unmount_storage
    mount_storage "${2-}"
}

# has_cache NODE
has_cache() {
    [[ $(find "$CLUSTER/nodes/$1/scratch/${HITHER_CACHE##*/}" -type f -size +100k) ]]
}

# install_without NODE: prints the path of a hither that all hosts but that one have.
install_without() {
    local host tree=scratch/${WORK##*/}-tree
    for host in . nodes/n{1,2,3}; do
        [[ $host == "nodes/$1" ]] && continue
        mkdir -p "$CLUSTER/$host/$tree"
        cp -a "$CLUSTER"/{bin,lib} "$CLUSTER/$host/$tree"
    done
    echo "$CLUSTER/$tree/bin/hither"
}

assert_nothing_left() {
    local node
    for node in n1 n2 n3; do await is_gone_from "$node" 'hither agent'; done
    await rmdir "$HITHER_STATE/ranks-v1"
}
