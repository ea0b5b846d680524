// One function of about INSTRUCTIONS instructions: loops, calls, and branches to its far end.
	.intel_syntax noprefix
	.text
	.globl	function
	.type	function, @function
function:
	push	rbx
	.rept	INSTRUCTIONS / 16
	mov	rax, [rdi + 8]
	test	rax, rax
	jz	9f
	xor	ecx, ecx
1:	movzx	edx, byte ptr [rax + rcx]
	lea	ebx, [rdx + rbx * 4]
	add	rcx, 1
	cmp	rcx, rsi
	jb	1b
	mov	[rdi + 16], ebx
	cmp	ebx, 100
	jle	2f
	mov	esi, ebx
	call	3f
2:	mov	rdi, [rdi]
	shr	ebx, 3
	.endr
9:	pop	rbx
	ret
	.size	function, . - function
3:	ret
	.section .note.GNU-stack, "", @progbits
