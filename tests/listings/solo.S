// Typical sequences, as a process with one thread runs them.
#include "tests/listings/macros.inc"

listing compare_and_branch
1:	mov	eax, [rdi]
	add	rdi, 4
	test	eax, eax
	je	2f
	test	al, 8
	jne	2f
	cmp	eax, esi
	jl	1b
2:	xor	eax, eax
	ret
end

listing frame_and_call
	push	r13
	mov	r13, rsi
	push	r12
	push	rbp
	push	rbx
	sub	rsp, 24
	call	compare_and_branch
	mov	[r13], rax
	add	rsp, 24
	pop	rbx
	pop	rbp
	pop	r12
	pop	r13
	ret
end

listing early_exit_saves_no_return_pair
	test	rdi, rdi
	jne	1f
	ret
1:	push	rbx
	call	qword ptr [rdi + 16]
	pop	rbx
	ret
end

listing moves_and_extensions_vanish
	mov	eax, edi
	and	eax, 63
	movzx	eax, byte ptr [rsi + rax]
	movsxd	rdx, edx
	mov	rdx, [rcx + rdx * 8]
	mov	ecx, esi
	shr	ecx, 7
	movzx	ecx, cl
	imul	eax, ecx
	add	eax, edx
	jmp	compare_and_branch
end

listing neighbours_pair
	mov	rax, [rsi]
	mov	rdx, [rsi + 8]
	mov	[rdi + 16], rax
	mov	[rdi + 24], rdx
	jmp	compare_and_branch
end

listing select_and_set
	xor	eax, eax
	cmp	edi, esi
	setg	al
	cmovb	rdx, rcx
	jmp	compare_and_branch
end

listing carry_chain
	add	rax, [rsi]
	adc	rdx, [rsi + 8]
	adc	rcx, 0
	jmp	compare_and_branch
end

listing division
	xor	edx, edx
	div	esi
	jmp	compare_and_branch
end

listing global_data
	mov	rax, [rip + counter]
	add	qword ptr [rip + counter + 8], 1
	lea	rdi, [rip + counter]
	jmp	compare_and_branch
end

listing address_is_bypassed
	lea	rax, [rdi + 32]
	mov	rcx, [rax + 8]
	movsxd	rdx, esi
	mov	r8, [rdi + rdx * 8]
	jmp	compare_and_branch
end

listing run_of_arithmetic
	movsd	xmm1, [rdi]
	mulsd	xmm1, [rsi]
	addsd	xmm0, xmm1
	movsd	[rdx], xmm0
	jmp	compare_and_branch
end

listing scalar_loop
	pxor	xmm0, xmm0
1:	movapd	xmm1, xmm0
	mulsd	xmm1, xmm0
	addsd	xmm0, xmm1
	dec	edi
	jnz	1b
	jmp	compare_and_branch
end

listing aligned_vectors
	movaps	xmm0, [rdi]
	paddd	xmm0, [rdi + 16]
	movaps	[rdi + 32], xmm0
	pxor	xmm0, [rip + counter]
	jmp	compare_and_branch
end

listing vector_accumulations
	vpmullw	xmm2, xmm0, xmm1
	vpaddw	xmm3, xmm3, xmm2
	vpsrad	xmm2, xmm0, 3
	vpaddd	xmm4, xmm4, xmm2
	vpslld	xmm2, xmm0, 7
	vpsrld	xmm5, xmm0, 25
	vpor	xmm5, xmm5, xmm2
	vpand	xmm2, xmm0, xmm1
	vpandn	xmm0, xmm0, xmm6
	vpor	xmm0, xmm0, xmm2
	vpxor	xmm2, xmm2, xmm2
	jmp	compare_and_branch
end

listing widening_and_packing
	punpcklwd xmm0, xmm0
	psrad	xmm0, 16
	psrlw	xmm1, 8
	psrlw	xmm2, 8
	packuswb xmm1, xmm2
	psraw	xmm3, 5
	pxor	xmm2, xmm2
	packuswb xmm3, xmm2
	pshuflw	xmm4, xmm4, 0x39
	jmp	compare_and_branch
end

listing mmx_run
	movq	mm0, [rdi]
	pavgb	mm0, mm1
	paddw	mm0, mm1
	movq	[rsi], mm0
	jmp	compare_and_branch
end

listing through_the_got
	jmp	qword ptr [rip + counter]
end

listing flags_through_return
	cmp	rdi, rsi
	ret
end

listing larger_of
	mov	eax, [rdi]
	cmp	eax, esi
	cmovl	eax, esi
	ret
end

listing inlined_leaf
	call	larger_of
	add	eax, 1
	ret
end

listing copied_epilogue
	push	rbx
	test	edi, edi
	js	2f
	mov	ebx, [rsi]
1:	lea	eax, [rbx + 1]
	pop	rbx
	ret
2:	mov	ebx, [rdx]
	jmp	1b
end

listing loop_keeps_constant_and_upper_halves
1:	imul	eax, [rdi], 0x12345678
	vpaddd	ymm0, ymm0, ymm1
	add	rdi, 4
	test	eax, eax
	jne	1b
	ret
end

// Only the second probe computes the flags of the add.
listing switch_after_a_call
	call	rsi
	lea	rdx, [rip + 1f]
	add	rax, rdx
	jmp	rax
1:	xor	eax, eax
	ret
end

listing swap_and_field
	rol	di, 8
	shl	rsi, 17
	shr	rsi, 20
	jmp	compare_and_branch
end

	.bss
	.balign	16
counter:
	.zero	16
