"""Litmus shapes in x86-64 assembly, each with an outcome that x86-TSO forbids.

All memory is one zeroed array, at rdi and at the symbol `memory`. Each way of writing stores 1, and each way of
reading leaves its result in a general register. r14 holds 1, since a constant vector would be loaded from the code.
"""

from dataclasses import dataclass
from typing import Iterator

X, Y = "[rdi]", "[rdi + 32]"


@dataclass(frozen=True)
class Shape:
    name: str
    threads: tuple[str, ...]
    outcome: str  # in herd7's syntax, but with x86's registers
    is_allowed: bool = False
    is_about_tearing: bool = False
    is_between_lanes: bool = False  # x86 forbids it, but the rule for lane accesses does not


ONES = "vmovq xmm0, r14; vpinsrq xmm0, xmm0, r14, 1"
WRITES = {
    "integer": "mov qword ptr {at}, 1",
    "float": "movq xmm0, r14; movsd {at}, xmm0",
    "vector": ONES + "; movups {at}, xmm0",
    "aligned": ONES + "; movaps {at}, xmm0",
    "ymm": ONES + "; vmovups {at}, ymm0",
    "stos": "mov r11, rdi; lea rdi, {at}; mov eax, 1; mov ecx, 1; rep stosq; mov rdi, r11",
    "movs": "mov r11, rdi; mov qword ptr [rdi + 56], 1; lea rsi, [rdi + 56]; lea rdi, {at}; mov ecx, 1;"
    "std; rep movsq; cld; mov rdi, r11",
    "xchg": "mov eax, 1; xchg {at}, rax",
    "cmpxchg": "xor eax, eax; mov ecx, 1; lock cmpxchg {at}, rcx",
}
READS = {
    "integer": "mov {to}, {at}",
    "float": "movsd xmm1, {at}; movq {to}, xmm1",
    "vector": "movups xmm1, {at}; movq {to}, xmm1",
    "atomic16": "vmovdqa xmm1, {at}; vmovq {to}, xmm1",
    "aligned": "movaps xmm1, {at}; movaps xmm2, xmm1; movq {to}, xmm2",
    "ymm": "vmovups ymm1, {at}; vmovq {to}, xmm1",
    "lods": "lea rsi, {at}; lodsq; mov {to}, rax",
    "xadd": "xor eax, eax; lock xadd {at}, rax; mov {to}, rax",
    "failed_cmpxchg": "mov eax, 7; lock cmpxchg {at}, rax; mov {to}, rax",
    "failed_cmpxchg16b": "mov eax, 7; xor edx, edx; xor ebx, ebx; xor ecx, ecx; lock cmpxchg16b {at}; mov {to}, rax",
}
LOCKED_READS = ("xadd", "failed_cmpxchg", "failed_cmpxchg16b")
FENCES = {
    "mfence": "mfence",
    "locked_or": "lock or qword ptr [rdi + 48], 0",
    "failed_cmpxchg": "mov eax, 7; lock cmpxchg [rdi + 48], rax",
    "cpuid": "xor eax, eax; cpuid",
}


def write(kind: str, at: str) -> str:
    return WRITES[kind].format(at=at) + "; "


def read(kind: str, at: str, to: str = "r8") -> str:
    return READS[kind].format(at=at, to=to) + "; "


def with_integer(kinds: dict[str, str]) -> list[tuple[str, str]]:
    """Each kind beside itself, and before and after an integer access."""
    return sorted({pair for kind in kinds for pair in ((kind, kind), (kind, "integer"), ("integer", kind))})


WRITER = write("integer", X) + write("integer", Y)
READER = read("integer", Y) + read("integer", X, "r9")
STALE = "1:r8=1 /\\ 1:r9=0"
NEITHER = "0:r8=0 /\\ 1:r8=0"


def message_passing() -> Iterator[Shape]:
    for first, second in with_integer(WRITES):
        yield Shape(f"MP+write_{first}_{second}", (write(first, X) + write(second, Y), READER), STALE)
    for first, second in with_integer(READS):
        # That takes herd7 too long, and follows from the shapes with an integer access on either side.
        if first == second and first.startswith("failed"):
            continue
        yield Shape(f"MP+read_{first}_{second}", (WRITER, read(first, Y) + read(second, X, "r9")), STALE)
    yield Shape("MP+dependent", (WRITER, f"mov r8, {Y}; mov rax, r8; shr rax, 8; mov r9, [rdi + rax]"), STALE)
    # These leave a sum, in which 4 is the flag and 1 the data.
    writer = f"mov qword ptr {X}, 1; mov qword ptr {Y}, 4"
    yield Shape("MP+float_run", (writer, f"movsd xmm0, {Y}; addsd xmm0, {X}; movq r8, xmm0"), "1:r8=4")
    # Only a computation on lanes frees its loads from order, and not if the lanes are then tested.
    for name, combine in (("arithmetic", "paddq"), ("mask", "por")):
        reader = f"movups xmm0, {Y}; movups xmm1, {X}; {combine} xmm0, xmm1; movq r8, xmm0"
        yield Shape(f"MP+vector_{name}", (writer, reader), "1:r8=4", is_between_lanes=name == "arithmetic")
    for name, first, load in (("cluster", f"vmovdqu ymm0, {Y}", X),
                              ("repeated_load", "vmovdqu ymm0, [rip + memory]; vpor ymm0, ymm0, [rip + memory + 32]",
                               "[rip + memory]")):
        yield Shape(f"MP+{name}", (writer, f"{first}; vpor ymm0, ymm0, {load}; vmovq r8, xmm0"), "1:r8=4")


def lane_accesses() -> Iterator[Shape]:
    """They keep their order against every other kind of access, across branches and around loops."""
    def load(at: str, to: str) -> tuple[str, str]:
        return f"movups xmm2, {at}; paddq xmm2, xmm3; ", f"movq {to}, xmm2; "

    def store(at: str) -> str:
        return f"paddq xmm4, xmm5; movups {at}, xmm4; "

    ones = "movq xmm6, r14; paddq xmm4, xmm6; "
    for kind in ("integer", "float", "vector", "aligned"):
        start, end = load(Y, "r8")
        yield Shape(f"lanes+MP_load_before_{kind}", (WRITER, start + read(kind, X, "r9") + end), STALE)
        yield Shape(f"lanes+MP_load_after_{kind}", (WRITER, read(kind, Y) + "".join(load(X, "r9"))), STALE)
        yield Shape(f"lanes+MP_store_before_{kind}", (ones + store(X) + write(kind, Y), READER), STALE)
        yield Shape(f"lanes+MP_store_after_{kind}", (write(kind, X) + ones + store(Y), READER), STALE)
        other = read("integer", X) + write("integer", Y)
        yield Shape(f"lanes+LB_load_before_{kind}", (start + write(kind, X) + end, other), "0:r8=1 /\\ 1:r8=1")
        yield Shape(f"lanes+LB_store_after_{kind}", (read(kind, Y) + ones + store(X), other), "0:r8=1 /\\ 1:r8=1")
    start, end = load(Y, "r8")
    yield Shape("lanes+MP_load_before_locked", (WRITER, start + read("xadd", X, "r9") + end), STALE)
    yield Shape("lanes+MP_loads_around_locked",
                (WRITER, start + FENCES["locked_or"] + "; " + read("integer", X, "r9") + end), STALE)
    yield Shape("lanes+MP_load_after_a_look", (WRITER, start + end + "".join(load(X, "r9"))), STALE)
    dependent = f"mov r8, {Y}; mov rax, r8; shr rax, 8; paddq xmm4, [rdi + rax + 48]; "
    yield Shape("lanes+MP_load_after_dependent", (WRITER, dependent + "".join(load(X, "r9"))), STALE)
    yield Shape("lanes+MP_load_before_join",
                (WRITER, f"test r10, r10; jne 1f; {start} 1: {read('integer', X, 'r9')}{end}"), STALE)
    yield Shape("lanes+MP_stores_among_themselves", (ones + store(X) + store(Y), READER), STALE,
                is_between_lanes=True)
    copy = "mov ecx, 16; 1: movups xmm0, [rdi + rcx {:+}]; movups [rdi + rcx {:+}], xmm0; sub rcx, 16; jne 1b; "
    yield Shape("lanes+MP_copy_loop_before_load",
                (WRITER, copy.format(16, 32) + read("integer", X, "r9") + "movq r8, xmm0"), STALE)
    fill = ONES + "; mov ecx, 16; 1: movups [rdi + rcx + 16], xmm0; sub rcx, 16; jne 1b"
    yield Shape("lanes+MP_fill_loop_after_store", (write("integer", X) + fill, READER), STALE)


def store_buffering() -> Iterator[Shape]:
    fenced = write("integer", Y) + "mfence; " + read("integer", X)
    for kind in ("integer", "float", "vector", "aligned"):
        yield Shape(f"SB+{kind}", (write(kind, X) + read("integer", Y), fenced), NEITHER, is_allowed=True)
        for name, fence in FENCES.items():
            yield Shape(f"SB+{kind}_{name}", (write(kind, X) + fence + "; " + read("integer", Y), fenced), NEITHER)
        # With the last, a whole vector would take more registers than herd7 has.
        for locked in LOCKED_READS if kind in ("integer", "float") else LOCKED_READS[:-1]:
            yield Shape(f"SB+{kind}_by_{locked}", (write(kind, X) + read(locked, Y), fenced), NEITHER)
    yield Shape("SB+mfence_after_xchg", (write("xchg", X) + "mfence; " + read("integer", Y), fenced), NEITHER)
    for kind in ("xchg", "cmpxchg"):
        for load in ("integer", "vector"):
            yield Shape(f"SB+{kind}_{load}", (write(kind, X) + read(load, Y), fenced), NEITHER)


def others() -> Iterator[Shape]:
    for load, store in (("integer", "integer"), ("float", "float"), ("vector", "integer"), ("integer", "vector"),
                        ("aligned", "aligned"), ("atomic16", "ymm"), ("lods", "stos")):
        threads = (read(load, X) + write(store, Y), read("integer", Y) + write("integer", X))
        yield Shape(f"LB+{load}_{store}", threads, "0:r8=1 /\\ 1:r8=1")
    for store in ("integer", "vector"):
        dependent = f"mov r8, {X}; {write(store, Y)} mov rax, r8; shr rax, 8; mov r9, [rdi + rax + 48]"
        yield Shape(f"LB+{store}_before_dependent", (dependent, read("integer", Y) + write("integer", X)),
                    "0:r8=1 /\\ 1:r8=1")
    for kind in ("integer", "float", "vector"):
        readers = (read(kind, X) + read(kind, Y, "r9"), read(kind, Y) + read(kind, X, "r9"))
        yield Shape(f"IRIW+{kind}", (*readers, write("integer", X), write("integer", Y)),
                    "0:r8=1 /\\ 0:r9=0 /\\ 1:r8=1 /\\ 1:r9=0")
    halves = "vmovq r8, xmm1; vpextrq r9, xmm1, 1"
    # There is none with `cmpxchg16b`, since herd7 lets `caspal` itself tear.
    for name, reader in (("atomic16", f"vmovdqa xmm1, {X}"), ("aligned", f"movaps xmm2, {X}; movaps xmm1, xmm2")):
        yield Shape(f"tear+{name}", (write("aligned", X), f"{reader}; {halves}"),
                    "(1:r8=0 /\\ 1:r9=1) \\/ (1:r8=1 /\\ 1:r9=0)", is_about_tearing=True)


SHAPES = [*message_passing(), *lane_accesses(), *store_buffering(), *others()]
