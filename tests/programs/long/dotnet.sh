#!/bin/bash
set -e
cp "${0%/*}/Threads.cs" .
compilers=("$DOTNET_ROOT"/sdk/8.*/Roslyn/bincore/csc.dll)
folders=("$DOTNET_ROOT"/packs/Microsoft.NETCore.App.Ref/8.*/ref/*)
printf -- "-r:${folders[0]}/System.%s.dll\n" Runtime Console Threading.Thread \
  Reflection.{Primitives,Emit.Lightweight,Emit.ILGeneration} >references
"$DOTNET_ROOT/dotnet" "${compilers[0]}" -nologo -optimize -deterministic @references Threads.cs
sha256sum Threads.exe
echo '{"runtimeOptions": {"framework": {"name": "Microsoft.NETCore.App", "version": "8.0.0"}}}' \
  >Threads.runtimeconfig.json
"$DOTNET_ROOT/dotnet" Threads.exe
