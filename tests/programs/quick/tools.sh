#!/bin/sh
set -e
mkdir -p work/inner
seq 1 3000 | sort -r | tee work/numbers | sha256sum
gzip -n -c work/numbers >work/numbers.gz
gzip -d <work/numbers.gz | wc -l
cp -a work/numbers work/inner/copy
ln -s inner/copy work/link
touch -d '2001-02-03 04:05:06' work/link
stat -L -c '%s %h %F %y' work/link
date -u -d @1000000000
uname -m
rm -r work
echo "done"
