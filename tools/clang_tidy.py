"""Run clang-tidy on source files, each with the flags that Bazel compiles it with."""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Those of GCC's flags that change what the source means. The warnings are left to GCC.
MEANINGFUL = ("-D", "-U", "-I", "-std=", "-march=", "-ffreestanding", "-fno-exceptions", "-ffixed-")
GENERATED_HEADERS = r'filter("\.(h|inc)$", kind("generated file", //...:*))'
TAKES_A_PATH = ("-iquote", "-isystem", "-include")
GUEST_FLAGS = ["-march=x86-64-v3", "-D_GNU_SOURCE", "-I."]
GUEST_TARGETS = {"i386_*": "i686-linux-gnu", "mingw.cc": "x86_64-w64-mingw32", "*": "x86_64-linux-gnu"}


def bazel(*arguments: str) -> str:
    result = subprocess.run(["bazel", *arguments], capture_output=True, text=True)
    if not result.stdout:
        sys.exit(result.stderr)
    return result.stdout.strip()


def flags_by_source() -> dict[str, list[str]]:
    output_base = bazel("info", "output_base")
    query = 'mnemonic("CppCompile", deps(//...))'
    actions = json.loads(bazel("aquery", "--keep_going", "--output=jsonproto", query))["actions"]
    commands = sorted((action["arguments"] for action in actions), reverse=True)
    result = {}
    for compiler, *words in commands:  # AArch64 comes last, and wins where a file is built for both
        flags = ["--target=" + Path(compiler).name.removesuffix("-g++")]
        for word, following in zip(words, words[1:]):
            if word in TAKES_A_PATH:
                flags += [word, f"{output_base}/{following}" if following.startswith("external/") else following]
            elif word.startswith(MEANINGFUL):
                flags.append(word)
        result[words[words.index("-c") + 1]] = flags + ["-iquote", "bazel-bin"]
    return result


def guest_flags(source: Path) -> list[str]:
    target = next(target for pattern, target in GUEST_TARGETS.items() if source.match(pattern))
    return [f"--target={target}", *GUEST_FLAGS] + ["-std=c++20"] * (source.suffix == ".cc")


def is_clean(source: str, flags: list[str]) -> bool:
    # Clang gives up on a table that is made at compile time long before GCC does.
    command = ["clang-tidy-19", "--quiet", source, "--", "-w", "-fno-caret-diagnostics", "-fconstexpr-steps=33554432",
               *flags]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode != 0:
        print(result.stdout, end="", flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+")
    sources = parser.parse_args().sources
    subprocess.run(["bazel", "build", "--show_result=0", *bazel("query", GENERATED_HEADERS).split()], check=True)
    known = flags_by_source()
    flags = [known.get(source) or guest_flags(Path(source)) for source in sources]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return int(not all(list(pool.map(is_clean, sources, flags))))


if __name__ == "__main__":
    sys.exit(main())
