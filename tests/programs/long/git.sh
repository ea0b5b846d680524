#!/bin/bash
set -e
export GIT_{AUTHOR,COMMITTER}_{NAME=test,EMAIL=test@example.org,DATE='2001-02-03T04:05:06Z'}
git init -q -b main origin
cp /usr/share/common-licenses/* origin
git -C origin add .
git -C origin commit -q -m first
git clone -q --no-local origin copy
cd copy
sed -i s/software/programs/ ./*
git commit -q -a -m second
git gc -q --aggressive
git fsck --strict
git log --format='%H %s' --shortstat
git count-objects -v | grep -E '^(count|in-pack|packs):'
