"""Rewrites one thread of translated code in the integer instructions that herd7 models.

Accesses, barriers and dependencies stay as they are. Each 64-bit lane of a vector register, and each word of the
thread state, becomes a general register. Floats add as integers, and are never NaNs.
"""

import re
from ctypes import c_int64
from dataclasses import dataclass

GUEST_REGISTERS = "rax rcx rdx rbx rsp rbp rsi rdi r8 r9 r10 r11 r12 r13 r14 r15".split()
MEMORY = "memory"  # a register that keeps the array's address
STATE = "x28"  # the address of the thread state, as an acquire reads it
ENDS = ("brk", "br", "ret")
JUMPS = re.compile(r"b(\.\w+)?|[ct]bn?z")


@dataclass(frozen=True)
class Line:
    offset: int
    text: str
    replacement: tuple[str, ...]  # for when it is misaligned


class Thread:
    def __init__(self, code: list[Line], misaligned: frozenset[int], atomic_pairs: bool) -> None:
        in_a_row = [name for line in code if line.text.startswith("caspal") for name in parse(line.text)[1][:4]]
        self.numbers = {name: index for index, name in enumerate(in_a_row)}
        self.lines: list[str] = []
        self.atomic_pairs = atomic_pairs
        for line in reachable(code):
            self.lines.append(f"L{line.offset}:")
            for text in line.replacement if line.offset in misaligned else (line.text,):
                self.lower(*parse(text))
        self.lines.append("Lend:")
        targets = {line.split(",")[-1].split()[-1] + ":" for line in self.lines if not line.endswith(":")}
        self.lines = [line for line in self.lines if not line.endswith(":") or line in targets]

    def register(self, name: str) -> str:
        return f"X{self.numbers.setdefault(name, len(self.numbers))}"

    def guest_register(self, name: str) -> str:
        return self.register(f"x{GUEST_REGISTERS.index(name)}")

    def general(self, operand: str) -> str:
        return re.sub(r"\b([wx])(\d+)\b", lambda m: m[1].upper() + self.register("x" + m[2])[1:], operand).upper()

    def lanes(self, operand: str) -> list[str]:
        match = re.fullmatch(r"([qdv])(\d+)(?:\.(?:16b|2d)|\.d\[([01])\])?", operand)
        if not match:
            return [self.general(operand)]
        halves = [match[3]] if match[3] else ["0"] if match[1] == "d" else ["0", "1"]
        return [self.register(f"v{match[2]}.{half}") for half in halves]

    def clear_rest(self, target: str) -> None:
        if re.fullmatch(r"d\d+", target):
            self.lines.append(f"MOV {self.register(f'v{target[1:]}.1')},#0")

    def lower(self, op: str, operands: list[str]) -> None:
        if op in ENDS:
            self.lines.append("B Lend")
        elif op in ("fcmp", "b.vs"):
            pass  # the check for a NaN
        elif JUMPS.fullmatch(op):
            tested = [self.general(operand) for operand in operands[:-1]]
            self.lines.append(f"{op.upper()} " + ",".join([*tested, f"L{int(operands[-1], 16)}"]))
        elif re.fullmatch(r"(ld|st)(u?r|p)[bh]?", op):
            self.plain_access(op, operands)
        elif op in ("ldapur", "stlur"):
            self.lines.append(f"{'LDAPR' if op == 'ldapur' else 'STLR'} {self.general(operands[0])},"
                              f"[{self.address(operands[1])}]")
        elif op in ("ldaprb", "ldarb"):
            self.lines.append(f"{op[:-1].upper()} X{self.general(operands[0])[1:]},{self.general(operands[1])}")
        elif op == "add" and operands[1] == STATE and operands[-1] == "lsr #63":
            self.lower("lsr", [operands[0], operands[2], "#63"])
            self.lines.append("ADD " + ",".join(map(self.general, (operands[0], STATE, operands[0]))))
        elif op == "addp" and operands[0].startswith("d"):
            self.lines.append("ADD " + ",".join(self.lanes(operands[0]) + self.lanes(operands[1])))
        elif op == "adrp":
            self.lines.append(f"MOV {self.general(operands[0])},{self.register(MEMORY)}")
        elif op == "add" and operands[1] == operands[2] and operands[-1] in ("lsl #51", "lsl #52"):
            self.lower("mov", operands[:2])  # the check of an address that is aligned
        elif op == "ubfx" and operands[2:] == ["#0", "#4"]:
            self.lower("mov", [operands[0], "#0"])  # likewise
        elif op == "movi" and operands[1] == "#0":
            self.lines += [f"MOV {lane},#0" for lane in self.lanes(operands[0])]
        elif op == "add" and operands[0].startswith("x") and operands[1] == STATE:
            pass  # an address in the thread state, for a pair
        elif op not in ("nop", "cfinv") and operands[0] not in ("w15", "w25"):  # these are never read
            name = {"fmov": "MOV", "umov": "MOV", "fadd": "ADD"}.get(op, op.upper())
            self.lines += [f"{name} " + ",".join(lane) for lane in zip(*map(self.lanes, operands))]
            self.clear_rest(operands[0])

    def address(self, operand: str) -> str:
        base, *rest = operand.strip("[]").split(", ")
        if not rest:
            return self.general(base)
        self.lines.append(f"ADD {self.register('address')},{self.general(base)},{self.general(','.join(rest))}")
        return self.register("address")

    def plain_access(self, op: str, operands: list[str]) -> None:
        count = 2 if op.endswith("p") else 1
        loads = op.startswith("ld")
        data = [lane for operand in operands[:count] for lane in self.lanes(operand)]
        place = operands[count].rstrip("!")
        base, *rest = place.strip("[]").split(", ")
        if base == STATE or (base == "x17" and count == 2):  # the thread state
            for index, lane in enumerate(data):
                word = self.register(f"{base}+{int(rest[0][1:] if rest else '0') + 8 * index}")
                self.lines.append(f"MOV X{lane[1:]},{word}" if loads else f"MOV {word},X{lane[1:]}")
            return
        if any(not lane.startswith("X") for lane in data):
            raise ValueError(f"not a 64-bit access: {op} {operands}")
        address = self.address(place)
        if self.atomic_pairs and count == 2 and operands[0].startswith("x"):
            # herd7 lacks LSE2, which makes such a pair as indivisible as an exclusive one that succeeds.
            old = data if loads else [self.register("old0"), self.register("old1")]
            status = "W" + self.register("status")[1:]
            top = f"Lpair{len(self.lines)}"
            self.lines += [f"{top}:", f"LDXP {old[0]},{old[1]},[{address}]",
                           f"STXP {status},{data[0]},{data[1]},[{address}]", f"CBNZ {status},{top}"]
        elif len(data) == 1:
            self.lines.append(f"{op[:2].upper()}R {data[0]},[{address}]")
        else:
            self.lines += [f"{op[:2].upper()}P {data[i]},{data[i + 1]},[{address},#{8 * i}]"
                           for i in range(0, len(data), 2)]
        if loads:
            self.clear_rest(operands[0])
        if operands[count].endswith("!") or len(operands) > count + 1:
            step = operands[-1] if len(operands) > count + 1 else rest[0]
            self.lines.append(f"ADD {self.general(base)},{self.general(base)},{step}")


def parse(text: str) -> tuple[str, list[str]]:
    text = re.sub(r"#(-?0x\w+)", lambda m: f"#{c_int64(int(m[1], 16)).value}", re.sub(r" \(.*?\)", "", text))
    op, _, rest = text.partition(" ")
    return op, [operand.strip() for operand in re.findall(r"\s*\[.*?\]!?|[^,]+", rest)]


def reachable(code: list[Line]) -> list[Line]:
    by_offset = {line.offset: line for line in code}
    seen: set[int] = set()
    pending = [code[0].offset]
    while pending:
        offset = pending.pop()
        if offset in seen:
            continue
        seen.add(offset)
        op, operands = parse(by_offset[offset].text)
        if JUMPS.fullmatch(op):
            pending.append(int(operands[-1], 16))
        if op not in (*ENDS, "b"):
            pending.append(offset + 4)
    return [line for line in code if line.offset in seen]
