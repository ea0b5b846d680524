#!/bin/bash
# CPython's own tests of the operating system, or those named. Prints each suite's counts and its failures.
suites=("$@")
((${#suites[@]})) || suites=(test_{os,posix,signal,threading,subprocess,mmap,socket,select,ctypes,faulthandler}
  test_multiprocessing_fork)
for suite in "${suites[@]}"; do
  # A network namespace does not contain VSOCK.
  python3 -m test -v --ignore '*VSOCK*' "$suite" >log 2>&1 </dev/null
  echo "$suite"
  sed -nE 's/^(Ran [0-9]+ tests?) in .*/  \1/p; s/^(OK|FAILED|ERROR:|FAIL:)( .*)?$/  &/p' log
done
