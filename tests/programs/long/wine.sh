#!/bin/bash
set -e
export WINEPREFIX=$HOME/prefix WINEDEBUG=-all
wine=/usr/lib/wine/wine64
server=/usr/lib/wine/wineserver64
mkdir "$WINEPREFIX"
"$server" --persistent
trap '"$server" --kill' EXIT
"$wine" wineboot --init
cat >script.bat <<'END'
@echo off
set sum=0
for /l %%i in (1, 1, 100) do set /a sum+=%%i
reg add HKCU\Software\Example /v sum /d %sum%
reg query HKCU\Software\Example
END
"$wine" cmd /c script.bat
