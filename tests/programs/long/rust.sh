#!/bin/bash
# ripgrep, with threads, vector searches and PCRE2's JIT.
set -e
rg -j4 -c -i 'warrant(y|ies)' /usr/share/common-licenses | sort
rg -j4 --mmap -P -o '\b(\w+) \1\b|Version \d\.\d' /usr/share/common-licenses | sort | sha256sum
