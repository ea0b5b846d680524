# shellcheck shell=bash
# For scripts that make a folder once and print where it is.

# make_once NAME INPUT...: prints the folder for these input files, and exits if it exists. Otherwise the script
# goes on in a scratch folder, and its subfolder `kept` becomes that folder when it calls `keep`.
make_once() {
  kept=${XDG_CACHE_HOME:-$HOME/.cache}/transom-build/vm/$1-$(cat "${@:2}" | sha256sum | cut -c1-8)
  echo "$kept"
  [[ ! -e $kept ]] || exit 0
  exec >&2
  PATH=$PATH:/sbin:/usr/sbin
  mkdir -p "${kept%/*}"
  scratch=$(mktemp -d "$kept.XXXXXX")
  trap 'rm -rf "$scratch"' EXIT
  cd "$scratch" || exit
  mkdir kept
}

# Another run may have been quicker.
keep() { mv -T "$scratch/kept" "$kept" 2>/dev/null || [[ -e $kept ]]; }

download() { apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$@"; }
