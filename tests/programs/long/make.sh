#!/bin/bash
# make and gcc build zlib's example programs, to the same bytes.
set -e
cp /usr/share/doc/zlib1g-dev/examples/{enough,fitblk,gun,gzappend,gzjoin,zpipe}.c .
make -s -j2 CFLAGS='-O2 -w' LDLIBS=-lz {enough,fitblk,gun,gzappend,gzjoin,zpipe}{.o,}
sha256sum ./*.o gun
./zpipe <gun.c | ./zpipe -d | sha256sum
./enough 30 6 10
