# The vDSO of an i386 guest. The loader answers the clock calls without entering the kernel.
	.macro	function name
	.globl	\name
	.type	\name, @function
\name:
	.endm

	.macro	system_call name, number
	.balign	16
	function __vdso_\name
	.cfi_startproc
	push	%ebx
	.cfi_adjust_cfa_offset 4
	.cfi_offset %ebx, -8
	mov	8(%esp), %ebx
	mov	12(%esp), %ecx
	mov	$\number, %eax
	int	$0x80
	pop	%ebx
	.cfi_adjust_cfa_offset -4
	.cfi_restore %ebx
	ret
	.cfi_endproc
	.size	__vdso_\name, . - __vdso_\name
	.endm

# DW_OP_breg4, for the address esp + offset.
	.macro	above_esp offset
	.cfi_escape 0x74, (\offset) & 0x7f | 0x80, (\offset) >> 7
	.endm

# The interrupted registers are in the sigcontext at this offset from esp.
	.macro	context_at offset
	.cfi_escape 0x0f, 4	# DW_CFA_def_cfa_expression
	above_esp (\offset+28)
	.cfi_escape 0x06	# DW_OP_deref
	# DW_CFA_expression. The frame has edi first and eax last, the other way round from DWARF's numbers.
	.irp	register, 0, 1, 2, 3, 5, 6, 7
	.cfi_escape 0x10, \register, 3
	above_esp (\offset+44-4*\register)
	.endr
	.cfi_escape 0x10, 8, 3
	above_esp (\offset+56)
	.endm

	.text
	.balign	16
	function __kernel_vsyscall
	.cfi_startproc
	int	$0x80
	ret
	.cfi_endproc
	.size	__kernel_vsyscall, . - __kernel_vsyscall

# abi/vdso.h knows how far these two are from the first. Unwinders look just before a return address.
	.org	16 - 1, 0x90
	.cfi_startproc simple
	.cfi_signal_frame
	context_at 4
	nop
	function __kernel_sigreturn
	pop	%eax
	context_at 0
	mov	$119, %eax
	int	$0x80
	.cfi_endproc
	.size	__kernel_sigreturn, . - __kernel_sigreturn

	.org	32 - 1, 0x90
	.cfi_startproc simple
	.cfi_signal_frame
	context_at 160
	nop
	function __kernel_rt_sigreturn
	mov	$173, %eax
	int	$0x80
	.cfi_endproc
	.size	__kernel_rt_sigreturn, . - __kernel_rt_sigreturn

	system_call clock_gettime, 265
	system_call clock_gettime64, 403
	system_call clock_getres, 266
	system_call gettimeofday, 78
	system_call time, 13
	system_call getcpu, 318
