// By its unwind data, the entry point runs in a frame that another function has made, and may have handed out.
	.globl	_start
_start:
	.cfi_startproc
	.cfi_def_cfa_offset 32
	mov	8(%rsp), %eax
	ud2
	.cfi_endproc

	.section .note.GNU-stack, "", @progbits
