#!/bin/sh
# Has a server answer many clients, run a script, expire a key, and save from a forked child.
set -eu
# shellcheck source=check.sh
. "$(dirname "$0")/check.sh"

ask() { redis-cli -s /tmp/redis.socket "$@"; }

/mnt/built/redis-server --port 0 --unixsocket /tmp/redis.socket --dir /tmp --save "" &
server=$!
trap 'kill $server; wait $server' EXIT
until ask ping 2>/dev/null; do
  kill -0 $server
  sleep 0.2
done

redis-benchmark -s /tmp/redis.socket -q -c 4 -P 10 -n 2000 incr counter >/dev/null
check clients "$(ask get counter)" 2000
check script "$(ask eval "for n = 1, 5000 do redis.call('zadd', 'set', -n, n) end
                          return redis.call('zrank', 'set', 1000)" 0)" 4000
ask set brief 1 px 50
sleep 0.1
check expiry "$(ask exists brief)" 0
ask bgsave
until [ -f /tmp/dump.rdb ]; do sleep 0.1; done
check save "$(redis-check-rdb /tmp/dump.rdb | grep -c "2 keys read")" 1
