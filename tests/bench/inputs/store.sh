#!/bin/sh
# Starts Redis on a socket in this folder, and gives it $1 requests of each sort from eight connections.
redis-server --port 0 --unixsocket redis.socket --save '' --ignore-warnings ARM64-COW-BUG | {
  while read -r line; do
    case $line in *'ready to accept'*) break ;; esac
  done
  redis-benchmark -s redis.socket -n "$1" -c 8 -P 25 -r 1000 -t set,get,incr,lpush,hset,zadd >/dev/null
  printf 'llen mylist\nshutdown\n' | redis-cli -s redis.socket
}
