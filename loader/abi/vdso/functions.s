# The guest's vDSO. The loader answers the clock calls without entering the kernel.
	.macro	system_call name, number
	.globl	__vdso_\name
	.weak	\name
	.type	__vdso_\name, @function
	.type	\name, @function
	.balign	16
__vdso_\name:
\name:
	.cfi_startproc
	mov	$\number, %eax
	syscall
	ret
	.cfi_endproc
	.size	__vdso_\name, . - __vdso_\name
	.size	\name, . - \name
	.endm

	.text
	system_call clock_gettime, 228
	system_call clock_getres, 229
	system_call gettimeofday, 96
	system_call time, 201
	system_call getcpu, 309
