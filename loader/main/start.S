	.text
	.globl	_start
	.type	_start, %function
_start:
	mov	x29, #0
	mov	x0, sp
	bl	transom_start

	.section .note.GNU-stack, "", %progbits
