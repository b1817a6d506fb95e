#!/bin/sh
# Usage: enter.sh STAGE SCRATCH COMMAND...
#
# The first process of a job's namespaces. It reaps orphans, and when it ends the kernel kills all that are left.
set -e
ip link set lo up
mount --bind "$1" /mnt
mount --bind "$2" /tmp
mount -t tmpfs tmpfs /dev/shm
shift 2
# Not with exec: signals and orphans are special for the first process.
setsid setpriv --reuid=nobody --regid=nogroup --clear-groups --no-new-privs "$@" &
wait $!
