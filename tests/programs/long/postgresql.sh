#!/bin/bash
set -e
# The server refuses to run as root.
if ((EUID == 0)); then exec setpriv --reuid=nobody --regid=nogroup --clear-groups bash -s <"$0"; fi
PATH=$(echo /usr/lib/postgresql/*/bin):$PATH
export PGHOST=127.0.0.1 PGPORT=$((20000 + $$ % 10000)) PGDATABASE=postgres PGDATA=$PWD/data
initdb --no-sync --auth=trust >&2
pg_ctl start -t 600 -o "-h $PGHOST -k $PWD -F" >&2
trap 'pg_ctl stop -t 600 >&2' EXIT
pgbench -i -q >&2
pgbench -c 4 -j 2 -t 100 | grep 'number of .*transactions'
psql -At -c 'select count(*), sum(delta) = (select sum(abalance) from pgbench_accounts) from pgbench_history'
