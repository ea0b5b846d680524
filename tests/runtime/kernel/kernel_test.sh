#!/bin/bash
# Runs guests' cases on a real Arm kernel. Arguments choose them, as shell patterns for PROGRAM/CASE or CASE:
#   tools/test //tests/runtime/kernel:kernel_test --test_arg='real_kernel/*' --test_arg=wipe_on_fork
set -euo pipefail

kernel=${TRANSOM_VM_KERNEL_DIR:-$PWD/../arm_kernel}
files=$(mktemp -d)
trap 'rm -rf "$files"' EXIT
chmod 755 "$files"
mkdir "$files/bin"
install loader/transom "$files/bin"
install tests/runtime/kernel/aarch64_transomd "$files/bin/transomd"
read -ra guests <<<"${GUESTS:?}"
install tests/runtime/kernel/run_cases "${guests[@]}" "$files"

# With no arguments: all that needs this kernel or calls it much. The rest would take minutes.
(($# > 0)) || set -- 'real_kernel*/*' 'cases*/*' 'memory/*'
chosen=()
for program in "${guests[@]##*/}"; do
  case $program in
    *.so | *.dll) continue ;;
    control | generated | memory | modules | ordering) names=$("$files/$program") ;;
    *) names=$("$files/$program" --list) ;;
  esac
  for name in $names; do
    for pattern; do
      # shellcheck disable=SC2053
      [[ $program/$name != $pattern && $name != $pattern ]] || { chosen+=("$program/$name") && break; }
    done
  done
done
((${#chosen[@]} > 0)) || { echo "no case matches: $*" && exit 1; }

# Translating under full emulation is slow, so this machine's daemon fills the cache first.
(
  export TRANSOM_CACHE_DIR=$files/cache TRANSOM_DAEMON=$PWD/daemon/transomd
  trap 'daemon/ctl/transomctl stop' EXIT
  mapfile -t programs < <(printf '%s\n' "${chosen[@]%/*}" | sort -u)
  daemon/ctl/transomctl prewarm --level v8.2 "${programs[@]/#/$files/}" /lib/x86_64-linux-gnu/libgcc_s.so.1
)
tests/runtime/kernel/boot "$kernel" "$files" ./run_cases "${chosen[@]}"
