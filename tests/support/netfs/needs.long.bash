# shellcheck shell=bash
# What netfs runs. It starts the servers itself, in network namespaces of its own.

need iproute2 iproute have ip
need util-linux util-linux have nsenter
need moosefs-master moosefs-master have mfsmaster
need moosefs-chunkserver moosefs-chunkserver have mfschunkserver
need moosefs-client moosefs-client have mfsmount
need ceph-mon ceph-mon have ceph-mon
need ceph-mgr ceph-mgr have ceph-mgr
need ceph-osd ceph-osd have ceph-osd
need ceph-mds ceph-mds have ceph-mds
need ceph-fuse ceph-fuse have ceph-fuse
