"""Wine's server and services, which run on this machine's processor, uncounted, while a workload uses them."""

import contextlib
from collections.abc import Iterator

from workbench import Workbench

LOADER = "/usr/lib/wine/wine64"
SERVER = "/usr/lib/wine/wineserver64"


def settings(bench: Workbench) -> dict[str, str]:
    # qemu-x86_64 would lose count of a loader that executed itself again.
    return {"WINEPREFIX": str(bench.scratch / "wine"), "WINEDEBUG": "-all", "WINELOADERNOEXEC": "1"}


@contextlib.contextmanager
def server(bench: Workbench) -> Iterator[None]:
    (bench.scratch / "wine").mkdir(exist_ok=True)
    bench.output_of([SERVER, "--persistent"], settings=settings(bench))
    try:
        bench.output_of([LOADER, "wineboot"], settings=settings(bench))
        yield
    finally:
        bench.output_of([SERVER, "--kill"], settings=settings(bench))
