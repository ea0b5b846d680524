// (StopRecord&): see protocol.h.

.macro	mailbox op
	.irp	pair, "0, x0, x1", "1, x2, x3", "2, x4, x5", "3, x6, x7", "4, x8, x9", "5, x10, x11", "6, x12, x13", "7, x14, x15", "8, x16, x17", "9, x18, x19", "10, x20, x21", "11, x22, x23", "12, x24, x25", "13, x26, x27", "14, x28, x29"
	pair	\op, x30, \pair
	.endr
.endm

.macro	callee_saved op
	.irp	pair, "1, x19, x20", "2, x21, x22", "3, x23, x24", "4, x25, x26", "5, x27, x28", "6, x29, x30"
	pair	\op, sp, \pair
	.endr
.endm

.macro	pair op, base, index, first, second
	\op	\first, \second, [\base, #16 * \index]
.endm

	.section .text.unlikely.transom_stop_for_tracer, "ax", %progbits
	.balign	4
	.globl	transom_stop_for_tracer, transom_tracer_trap
	.hidden	transom_stop_for_tracer, transom_tracer_trap

transom_stop_for_tracer:
	str	x0, [sp, #-112]!
	callee_saved stp
	mov	x30, x0
	mailbox	ldp
	ldr	x30, [x30, #240]
transom_tracer_trap:
	brk	#0
	str	x30, [sp, #8]
	ldr	x30, [sp]
	mailbox	stp
	ldr	x0, [sp, #8]
	str	x0, [x30, #240]
	callee_saved ldp
	add	sp, sp, #112
	ret

	.section .note.GNU-stack, "", %progbits
