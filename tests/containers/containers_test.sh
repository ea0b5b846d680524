#!/bin/bash
# Runs the functions of `checks`, or those named, on a real Arm kernel. tests/vm has the tests with real runtimes.
set -euo pipefail

kernel=$PWD/../arm_kernel
files=$(mktemp -d)
trap 'rm -rf "$files"' EXIT
chmod 755 "$files"
mkdir -p "$files"/{bin,root/{dev,home,proc}}
install tools/aarch64_transom "$files/bin/transom"
for program in transomd transomctl transom-broker; do install "tools/aarch64_$program" "$files/bin/$program"; done
install tests/containers/checks "$files"
install tests/containers/contained "$kernel/busybox" "$files/root"
# The shell opens this for a background job.
touch "$files/root/dev/null"
tests/runtime/kernel/boot "$kernel" "$files" ./busybox sh checks "$@"
