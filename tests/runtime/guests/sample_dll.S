// A whole PE file, to be linked as a flat binary. Each section's address is its offset in the file.
#define BASE 0x180000000
#define RVA(label) (label - start)

	.text
start:
	.ascii	"MZ"
	.org	60
	.long	RVA(header)
header:
	.ascii	"PE\0\0"
	.short	0x8664, 2		// the machine, and the number of sections
	.long	0, 0, 0
	.short	sections - optional, 0x2022
optional:
	.short	0x20b, 0
	.long	0, 0, 0, RVA(answer), RVA(code)
	.quad	BASE
	.long	0x1000, 0x1000, 0, 0, 0, 0, RVA(end), 0x1000
	.org	RVA(optional) + 108
	.long	16			// tables
	.long	RVA(exports), exports_end - exports, 0, 0, 0, 0
	.long	RVA(unwind), unwind_end - unwind, 0, 0
	.long	RVA(relocations), relocations_end - relocations
	.org	RVA(optional) + 240
sections:
	.ascii	".text\0\0\0"
	.long	code_end - code, RVA(code), data - code, RVA(code), 0, 0, 0, 0x60000020
	.ascii	".data\0\0\0"
	.long	end - data, RVA(data), end - data, RVA(data), 0, 0, 0, 0xc0000040

	.org	0x1000
code:
// Returns 40 and what `extra` holds.
answer:
	push	%rbx
	xor	%eax, %eax
	.rept	40
	call	*step_pointer(%rip)
	.endr
	add	extra(%rip), %eax
	pop	%rbx
	ret
answer_end:

	.org	0x1200
step:
	add	$1, %eax
	ret

	.org	0x1300
// Both return the address of `extra`. The second has a relocation in its code.
relative:
	lea	extra(%rip), %rax
	ret

	.org	0x1400
absolute:
	.byte	0x48, 0xb8
absolute_address:
	.quad	BASE + RVA(extra)
	ret

	.org	0x1500
// Returns the address that lies 16 MiB below the module.
outside:
	lea	start - 0x1000000(%rip), %rax
	ret
code_end:

	.org	0x2000
data:
extra:
	.quad	2
step_pointer:
	.quad	BASE + RVA(step)
relocations:
	.long	0x1000, 12
	.short	0xa000 + absolute_address - code, 0
	.long	0x2000, 12
	.short	0xa000 + step_pointer - data, 0
relocations_end:
unwind:
	.long	RVA(answer), RVA(answer_end), RVA(unwind_end)
unwind_end:
	.byte	1, 1, 1, 0, 1, 0x30, 0, 0	// a prologue of one byte, which pushes rbx
exports:
	.long	0, 0, 0, 0, 1, 4, 1, RVA(addresses), RVA(names), RVA(ordinals)
addresses:
	.long	RVA(relative), RVA(answer), RVA(absolute), RVA(outside)
names:
	.long	RVA(name)
ordinals:
	.short	1
name:
	.asciz	"answer"
exports_end:
	.org	0x3000
end:
