#!/bin/bash
# Go's own compiler and linker, then a program that cannot finish unless signals pre-empt it.
set -e
tools=$(go env GOTOOLDIR)
"$tools/compile" -p main -o main.o "$(dirname "$0")/preempt.go"
"$tools/link" -o preempt main.o
GOMAXPROCS=2 ./preempt
