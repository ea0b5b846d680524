// Leaf routines that the fault handler can abandon at any instruction: see guest_copy.h.
#include <asm/errno.h>

	.text
	.globl	transom_guarded_copy, transom_guarded_copy_string, transom_guarded_swap, transom_guarded_fault
	.hidden	transom_guarded_copy, transom_guarded_copy_string, transom_guarded_swap, transom_guarded_fault

transom_guarded_copy:
	subs	x2, x2, #16
	b.lo	2f
1:	ldp	x3, x4, [x1], #16
	stp	x3, x4, [x0], #16
	subs	x2, x2, #16
	b.hs	1b
2:	tbz	x2, #3, 3f
	ldr	x3, [x1], #8
	str	x3, [x0], #8
3:	tbz	x2, #2, 4f
	ldr	w3, [x1], #4
	str	w3, [x0], #4
4:	tbz	x2, #1, 5f
	ldrh	w3, [x1], #2
	strh	w3, [x0], #2
5:	tbz	x2, #0, 6f
	ldrb	w3, [x1]
	strb	w3, [x0]
6:	mov	x0, #0
	ret

transom_guarded_copy_string:
	mov	x3, #0
1:	cmp	x3, x2
	b.hs	2f
	ldrb	w4, [x1, x3]
	strb	w4, [x0, x3]
	add	x3, x3, #1
	cbnz	w4, 1b
	sub	x0, x3, #1
	ret
2:	mov	x0, #-ENAMETOOLONG
	ret

transom_guarded_swap:
	ldaxp	x5, x6, [x4]
	cmp	x5, x0
	ccmp	x6, x1, #0, eq
	b.ne	1f
	stlxp	w5, x2, x3, [x4]
	cbnz	w5, transom_guarded_swap
	dmb	ish
	mov	x0, #0
	ret
1:	mov	x0, #1
	ret

transom_guarded_fault:
	mov	x0, #-EFAULT
	ret

	.section .note.GNU-stack, "", %progbits
