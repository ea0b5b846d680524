# shellcheck shell=bash
# Completion for transomctl and transom. Commands and options come from their --help, so they are never stale.

_transom_options() { "$@" --help 2>/dev/null | grep -E '^ +-' | grep -oE -- '--[a-z-]+'; }

_transomctl() {
  local current=$2 previous=$3 words
  if [[ $previous == --level ]]; then
    words="base crypto v8.2 v8.5 v8.5-ldapur v8.7 v8.7-ldapur"
  elif [[ $previous == --only ]]; then
    words="solo ordered tso"
  elif [[ $current == -* ]]; then
    words=$(_transom_options "$1" "${COMP_WORDS[@]:1:COMP_CWORD > 1}")
  elif ((COMP_CWORD == 1)); then
    words=$("$1" --help | sed -n '/^Subcommands:/,/^$/s/^  \([a-z]\+\) .*/\1/p')
  fi
  mapfile -t COMPREPLY < <(compgen -W "${words:-}" -- "$current")
}

_transom() {
  [[ $2 != -* ]] || mapfile -t COMPREPLY < <(compgen -W "$(_transom_options "$1")" -- "$2")
}

complete -o default -F _transomctl transomctl
complete -o default -F _transom transom
