#!/bin/bash
set -e
cp "${0%/*}/Threads.cs" .
mcs -optimize Threads.cs
sha256sum Threads.exe
mono Threads.exe
