# shellcheck shell=bash

# start_registry FOLDER: serves FOLDER/registry on loopback as a job of this shell, and sets `registry` to its address.
start_registry() {
  echo "{version: 0.1, http: {addr: '127.0.0.1:0'}, storage: {filesystem: {rootdirectory: registry}}}" >"$1/registry.yml"
  env -C "$1" "$(tools/fetch_servers)/docker-registry" serve registry.yml &>"$1/registry.log" &
  # shellcheck disable=SC2034
  until registry=$(grep -soP 'listening on \K[0-9.:]+' "$1/registry.log"); do
    kill -0 $!
    sleep 0.1
  done
}
