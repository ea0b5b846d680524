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
