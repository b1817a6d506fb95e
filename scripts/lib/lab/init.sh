#!/bin/busybox sh
# shellcheck shell=dash
# The guest's first process. It runs /lab/command, then sends /lab/results to the host on the console, as a tar
# archive in lines that start with "@lab ". A line from the host means that the time is up.

/bin/busybox --install -s /bin
export PATH=/usr/local/bin:/usr/bin:/bin HOME=/root
mkdir -p /etc /proc /sys /dev /root /tmp /work /lab/results/files
chmod 1777 /tmp /work
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t tracefs tracefs /sys/kernel/tracing
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
printf '%s\n' root:x:0:0::/root:/bin/sh nobody:x:65534:65534::/tmp:/bin/sh >/etc/passwd
hostname lab
stty -echo
cd /work || exit

exec 3<&0
{ read -r _ && touch /lab/results/timed-out && kill -KILL -1; } <&3 &
exec 3<&-
# The inner shell keeps this one's "Killed" out of the command's standard error.
sh -c 'exec sh /lab/command </dev/null >>/lab/results/stdout 2>>/lab/results/stderr'
echo $? >/lab/results/status
kill -KILL -1

number=0
while IFS= read -r name; do
  [ -f "$name" ] && cp -- "$name" /lab/results/files/$number
  number=$((number + 1))
done </lab/fetch
dmesg -n 1
echo
tar -czf - -C /lab/results . | base64 | sed 's/^/@lab /'
echo @done
exec sleep 1000000
