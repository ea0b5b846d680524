// The threads of the classic litmus tests, and what x86-TSO lets stay plain. x is at rdi and y at rsi.
#include "tests/listings/macros.inc"

// MP: whoever sees y set must see x set.
listing message_passing_writer
	mov	dword ptr [rdi], 1
	mov	dword ptr [rsi], 1
	ret
end

// Also each reader of IRIW: two of them must agree on the order of two other threads' stores.
listing message_passing_reader
	mov	eax, [rsi]
	mov	edx, [rdi]
	ret
end

listing message_passing_with_vectors
	vmovdqu	ymm0, [rdx]
	vmovdqu	[rdi], ymm0
	mov	dword ptr [rsi], 1
	ret
end

// SB: x86 lets the load pass the store, unless something fences.
listing store_buffering
	mov	dword ptr [rdi], 1
	mov	eax, [rsi]
	ret
end

listing store_buffering_with_mfence
	mov	dword ptr [rdi], 1
	mfence
	mov	eax, [rsi]
	ret
end

listing store_buffering_with_locked_or
	mov	dword ptr [rdi], 1
	lock or	qword ptr [rsp], 0
	mov	eax, [rsi]
	ret
end

// LB: the store may not pass the load.
listing load_buffering
	mov	eax, [rdi]
	mov	dword ptr [rsi], 1
	ret
end

listing private_frame_stays_plain
	sub	rsp, 16
	mov	[rsp], rdi
	mov	rax, [rsp + 8]
	add	rsp, 16
	ret
end

listing escaping_frame_is_ordered
	lea	rax, [rsp - 8]
	mov	[rdi], rax
	mov	rax, [rsp - 8]
	ret
end

// The list node is at 8, and whoever gets it can reach the flag below it.
listing slot_below_an_escaping_one_is_ordered
	sub	rsp, 24
	mov	dword ptr [rsp], 0
	lea	rax, [rsp + 8]
	mov	[rdi], rax
1:	cmp	dword ptr [rsp], 0
	je	1b
	add	rsp, 24
	ret
end

listing frame_passed_to_a_call_is_ordered
	sub	rsp, 24
	mov	rcx, rsp
	lea	rdi, [rcx + 8]
	call	rsi
	mov	eax, [rsp]
	add	rsp, 24
	ret
end

listing walk_over_a_private_array_stays_plain
	lea	rcx, [rsp - 64]
1:	add	eax, [rcx]
	add	rcx, 4
	cmp	rcx, rsp
	jne	1b
	ret
end

listing pointer_that_may_leave_the_frame_is_ordered
	lea	rcx, [rsp - 64]
	test	esi, esi
	cmovne	rcx, rdi
	mov	eax, [rcx]
	ret
end

listing other_stack_is_ordered
	mov	rsp, rdi
	mov	eax, [rsp + 8]
	ret
end

listing stack_guard_stays_plain
	mov	rax, fs:[0x28]
	mov	rdx, fs:[0x30]
	ret
end

// The first load is ordered by the second's address. The third is not, as the fourth does not depend on it.
listing dependent_loads
	mov	rax, [rdi + 8]
	mov	edx, [rax + 16]
	mov	rcx, [rsi]
	movsx	r8, byte ptr [rdi - 3]
	mov	ecx, [rcx + 0x1234]
	ret
end

// One check covers both instructions, but each load is an acquire.
listing float_run_keeps_load_order
	movsd	xmm0, [rsi]
	addsd	xmm0, [rdi]
	ud2
end

listing failed_cmpxchg_and_cpuid_are_barriers
	movsd	[rdi], xmm0
	lock cmpxchg [rsi], ecx
	xor	eax, eax
	cpuid
	ud2
end

listing aligned_moves_are_indivisible
	movaps	xmm0, [rsi]
	movaps	[rdi + 16], xmm0
	vmovdqa	xmm1, [rdx]
	vmovq	rax, xmm1
	ud2
end

listing repeated_load_is_repeated
	vmovdqu	ymm0, [rip + 0x100]
	vpor	ymm0, ymm0, [rdi]
	vpor	ymm0, ymm0, [rip + 0x100 - 12]
	vptest	ymm0, ymm0
	ud2
end

listing kernel_has_barriers_only_around_it
	test	rcx, rcx
	je	2f
1:	movaps	xmm0, [rsi]
	paddd	xmm0, [rdx]
	movaps	[rdi], xmm0
	add	rsi, 16
	add	rdi, 16
	dec	rcx
	jne	1b
2:	mov	eax, [r8]
	ret
end

listing copy_loop_has_barriers_only_around_it
1:	vmovdqu	ymm0, [rsi + rcx]
	vmovdqu	[rdi + rcx], ymm0
	sub	rcx, 32
	jne	1b
	ret
end

listing flags_read_from_a_vector_are_acquired
1:	movdqu	xmm0, [rsi]
	pcmpeqb	xmm0, xmm1
	pmovmskb eax, xmm0
	test	eax, eax
	je	1b
	ret
end

listing fence_after_a_locked_instruction_is_dropped
	lock inc dword ptr [rdi]
	mov	eax, [rsi]
	mfence
	ud2
end

// A compiler has split this off from a function that may have handed out the frame's address.
listing cold_part_is_ordered
	.cfi_def_cfa_offset 32
	mov	eax, [rsp + 8]
	add	rsp, 24
	ret
end
