# shellcheck shell=bash
# What the suites in the virtual machine share. A suite defines its helpers, then its cases, and calls run_cases.
export LC_ALL=C
# shellcheck disable=SC2034
readonly alice=1001 bob=1002 cache=/var/cache/transom

as() { setpriv --reuid "$1" --regid "$1" --clear-groups "${@:2}"; }
status_of() { transomctl status --json | sed -n "s/^  \"$1\": \"\?\([^\",]*\).*/\1/p" | grep .; }
expect() { [[ $2 == "$1" ]] || { echo "expected '$1', got '$2'" && false; }; }
await() { until "$@"; do sleep 0.2; done; }
module_of() { sha256sum "$1" | cut -c1-64; }
# never_translated PROGRAM COPY: a copy that runs alike, with bytes that no cache has seen.
never_translated() { cat "$1" /proc/sys/kernel/random/uuid | install -D -m755 /dev/stdin "$2"; }

# run_cases FIRST [CASE]: runs those named in the file `cases`, or else each function of the suite from FIRST on.
# Each has a shell of its own, in which before_each runs first, if the suite has one.
run_cases() {
  if (($# == 2)); then
    set -eE
    # Not from a command substitution, whose output the case may be comparing.
    trap '((BASH_SUBSHELL > 0)) || echo "line $LINENO: $BASH_COMMAND" >&2' ERR
    if declare -F before_each >/dev/null; then before_each; fi
    "$2"
    exit
  fi
  local passed=0 failed=0 cases name start
  mapfile -t cases < <(sed -n "/^$1()/,\$s/^\([a-z0-9_]*\)() {.*/\1/p" "$0")
  [[ ! -e cases ]] || mapfile -t cases <cases
  for name in "${cases[@]}"; do
    start=$SECONDS
    if timeout "${case_seconds:-600}" bash "$0" "$name" </dev/null >/tmp/case.log 2>&1; then
      echo "ok      ${name//_/ } ($((SECONDS - start)) s)"
      ((++passed))
    else
      echo "FAILED  ${name//_/ } ($((SECONDS - start)) s)"
      tail -20 /tmp/case.log
      journalctl --quiet --no-pager --lines=5 --unit='transom*'
      ((++failed))
    fi
  done
  echo "$passed passed, $failed failed"
  ((failed == 0))
}
