#!/bin/sh
# Makes a cluster, and has its server load, index, join in parallel, roll back and cancel.
set -eu
# shellcheck source=check.sh
. "$(dirname "$0")/check.sh"
PATH=/usr/lib/postgresql/15/bin:$PATH
export PGDATA=/tmp/data PGHOST=/tmp PGDATABASE=postgres

sql() { psql --no-psqlrc --quiet --tuples-only --no-align --command "$1"; }

initdb --no-sync --no-locale --auth=trust
check initdb "$(cat "$PGDATA/PG_VERSION")" 15
postgres -F -k /tmp -h "" -c shared_buffers=16MB -c jit=off &
server=$!
trap 'kill -INT $server; wait $server' EXIT
until pg_isready --quiet; do
  kill -0 $server
  sleep 0.3
done

check load "$(sql "create table t as select n, n % 10 as digit from generate_series(1, 20000) n;
                   create index on t (n); analyze t; select sum(n) from t")" $((20000 * 20001 / 2))
check parallel-join "$(sql "set force_parallel_mode = on;
                            select count(*) from t a join t b on a.n = 2 * b.n where a.digit = 0")" 2000
check rollback "$(sql "begin; delete from t where digit < 5; rollback; select count(*) from t")" 20000
check timer "$(sql "set statement_timeout = 200; select pg_sleep(100)" 2>&1 | grep -c "statement timeout")" 1
