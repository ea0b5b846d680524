#!/bin/bash
set -e
export WINEPREFIX=$HOME/prefix WINEDEBUG=-all
wine=/usr/lib/wine/wine64
server=/usr/lib/wine/wineserver64
mkdir "$WINEPREFIX"
mkfifo display input
Xvfb -displayfd 3 -nolisten unix -screen 0 320x200x24 -fbdir . -extension GLX 3>display &
trap '"$server" --kill; kill $!' EXIT
export DISPLAY
DISPLAY=:$(head -1 display)
"$server" --persistent
# Nothing may ask for an answer, or for a download.
WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe=' "$wine" wineboot --init

cat >script.bat <<'END'
@echo off
set sum=0
for /l %%i in (1, 1, 100) do set /a sum+=%%i
reg add HKCU\Software\Example /v sum /d %sum%
reg query HKCU\Software\Example
END
"$wine" cmd /c script.bat

pixels() { od -An -v -tx4 -w4 Xvfb_screen0 | grep -c 123456 || true; }
await_pixels() {
  for _ in {1..100}; do
    (($(pixels) == $1)) && echo "$1 pixels" && return
    sleep 0.3
  done
  false
}

for processor in x86_64 i686; do
  $processor-w64-mingw32-g++-win32 -O2 -static -o $processor.exe "${0%/*}/mingw.cc" -lgdi32
  # shellcheck disable=SC2094 # It is a FIFO.
  "$wine" $processor.exe <input | {
    exec 3>input
    sed -u /shown/q
    await_pixels 6000
    echo >&3
  }
  ((PIPESTATUS[0] == 0))
  await_pixels 0
done
