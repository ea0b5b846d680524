#!/bin/bash
set -e
port=$((20000 + $$ % 10000))
ask() { redis-cli -h 127.0.0.1 -p $port "$@"; }
start() {
  redis-server --bind 127.0.0.1 --port $port --save '' --enable-debug-command yes >&2 &
  server=$!
  until [[ $(ask ping 2>&1) == PONG ]]; do kill -0 $server && sleep 0.5; done
}
trap 'kill $server' EXIT

start
ask debug populate 20000
redis-benchmark -h 127.0.0.1 -p $port -q -n 2000 -c 8 -t incr,lpush >&2
ask eval "return redis.call('get', 'counter:__rand_int__')" 0
ask bgsave
while [[ $(ask info persistence) == *rdb_bgsave_in_progress:1* ]]; do sleep 0.5; done
ask debug digest
ask shutdown nosave
wait $server
start
ask dbsize
ask debug digest
