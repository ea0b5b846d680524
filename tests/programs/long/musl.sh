#!/bin/bash
set -e
for linking in -static -pie; do
  musl-gcc -O2 $linking -o program "$(dirname "$0")/musl.c"
  ./program
done
