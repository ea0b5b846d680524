#include <asm/unistd.h>

	.text
	.globl	transom_clone
	.hidden	transom_clone
transom_clone:
	mov	x8, #__NR_clone
	svc	#0
	cbz	x0, 1f
	ret
1:	mov	x29, #0
	mov	x0, x6
	mov	x1, x7
	blr	x5
	udf	#0

	.section .note.GNU-stack, "", %progbits
