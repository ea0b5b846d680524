// The ways between translated code and the loader: see abi::Stubs.
//
// None of this changes NZCV. While sp is on the return stack, a signal may step through it (stepper.h), so there it
// has no pc-relative instruction but branches, adr and adrp.
#include <asm/unistd.h>

#include "loader/code/traps.h"
#include "loader/runtime/stub_layout.h"

.macro	function name
	.balign	16
	.globl	\name
	.hidden	\name
	.type	\name, %function
\name:
.endm

.macro	guest_registers op, base, offset
	\op	x0, x1, [\base, #\offset]
	\op	x2, x3, [\base, #\offset + 16]
	\op	x4, x5, [\base, #\offset + 32]
	\op	x6, x7, [\base, #\offset + 48]
	\op	x8, x9, [\base, #\offset + 64]
	\op	x10, x11, [\base, #\offset + 80]
	\op	x12, x13, [\base, #\offset + 96]
	\op	x14, x15, [\base, #\offset + 112]
.endm

// Saves the guest, at the instruction `rip`, and moves to the loader stack with x0 = the Thread.
.macro	enter_loader rip
	guest_registers stp, x28, THREAD_GPRS
	mrs	x16, nzcv
	stp	x16, x25, [x28, #THREAD_FLAGS]
	stp	x26, \rip, [x28, #THREAD_FLAGS + 16]
	mov	x16, sp
	stp	x27, x16, [x28, #THREAD_LOOKUP_SLOT]
	stp	x29, x30, [x28, #THREAD_RETURN_PAIR]
	ldur	x16, [x28, #THREAD_LOADER_STACK_TOP]
	mov	sp, x16
	sub	x0, x28, #THREAD_STATE
.endm

// A signal that came while sp was on the loader stack was only noted, so look once it no longer is.
.macro	return_stack_from reg
	mov	sp, \reg
	ldur	w16, [x28, #THREAD_SIGNAL_PENDING]
	cbz	w16, 9f
	brk	#TRANSOM_TRAP_PENDING
9:
.endm

// Keeps x17-x24.
.macro	leave_loader
	ldp	x16, x25, [x28, #THREAD_FLAGS]
	ldur	x26, [x28, #THREAD_FLAGS + 16]
	msr	nzcv, x16
	guest_registers ldp, x28, THREAD_GPRS
	ldp	x29, x30, [x28, #THREAD_RETURN_PAIR]
	ldp	x27, x16, [x28, #THREAD_LOOKUP_SLOT]
	return_stack_from x16
.endm

// For the target in x20, gives x17 = its host address, with abi::Entry::kKind. `found` must follow.
.macro	second_way kind
	ldur	x17, [x28, #THREAD_SECOND_WAY]
	eor	x16, x20, x20, lsr #SECOND_WAY_BITS
	bfi	x17, x16, #4, #SECOND_WAY_BITS
	ldp	x16, x17, [x17]
	eor	x16, x16, x20
	cbz	x16, 8f
	mov	x21, #\kind
	adr	x22, 8f
	b	full_miss
8:
.endm

// Now and then asks the loader for an adapter, which the first way can hold.
.macro	note_detour
	ldur	w16, [x28, #THREAD_DETOURS]
	add	w16, w16, #1
	stur	w16, [x28, #THREAD_DETOURS]
	and	w16, w16, #DETOUR_PERIOD - 1
	cbnz	w16, 7f
	adr	x22, 8b
	b	adapt
7:
.endm

// For the target in x20, gives x17 = callee(Thread&, x21).
.macro	entry_from callee
	enter_loader x20
	mov	x1, x21
	bl	\callee
	mov	x17, x0
	leave_loader
.endm

	.text

// These two return to x22.
full_miss:
	entry_from transom_miss
	br	x22

adapt:
	entry_from transom_adapt
	br	x22

// An entry of the other kind needs a push or a pop, so only its adapter goes in the first way.
function transom_outer_miss
	eor	x20, x16, x19
	second_way MISS_OUTER
	tbnz	x17, #0, 1f
	stp	x20, x17, [x27]
	br	x17
1:	note_detour
	stp	x29, x30, [sp, #-16]!
	and	x17, x17, #~ENTRY_KIND
	br	x17

function transom_inner_miss
	eon	x20, x16, x19
	second_way MISS_INNER
	tbz	x17, #0, 1f
	mvn	x20, x20
	ubfx	x16, x17, #1, #1	// abi::Entry::kIgnoresFlags
	add	x20, x20, x16
	and	x17, x17, #~ENTRY_KIND
	stp	x20, x17, [x27]
	br	x17
1:	note_detour
	ldp	x29, x30, [sp], #16
	br	x17

// Drops the pair that did not match, and takes the next for the caller's. Any pair will do, if there is one.
function transom_return_miss
	eor	x20, x29, x19
	ldur	x16, [x28, #THREAD_RETURN_STACK_TOP]
	sub	x16, sp, x16
	cbnz	x16, 1f
	mov	x16, #NO_GUEST_ADDRESS
	stp	x16, xzr, [sp, #-16]!
1:	second_way MISS_RETURN
	tbnz	x17, #0, 2f
	ldp	x29, x30, [sp], #16
2:	and	x17, x17, #~ENTRY_KIND
	ret	x17

function transom_redo
	orr	x20, x16, #REDO_TAG
	second_way MISS_REDO
	tbz	x17, #0, 1f
	stp	x29, x30, [sp, #-16]!
1:	and	x17, x17, #~ENTRY_KIND
	br	x17

function transom_link_stub
	entry_from transom_link
	tbz	x17, #0, 2f
	stp	x29, x30, [sp, #-16]!
	and	x17, x17, #~ENTRY_KIND
2:	br	x17

function transom_system_call_stub
	enter_loader x29
	bl	transom_system_call
	leave_loader
	ret

function transom_helper_stub
	mov	x16, sp
	stur	x16, [x28, #THREAD_RETURN_STACK_POINTER]
	ldur	x16, [x28, #THREAD_LOADER_STACK_TOP]
	sub	sp, x16, #160
	guest_registers stp, sp, 0
	mrs	x0, nzcv
	stp	x0, x18, [sp, #128]
	str	x30, [sp, #144]
	adrp	x2, transom_helpers
	add	x2, x2, :lo12:transom_helpers
	and	w3, w17, #0xffff
	ldr	x2, [x2, x3, lsl #3]
	mov	x0, x28
	lsr	w1, w17, #16
	blr	x2
	ldp	x0, x18, [sp, #128]
	msr	nzcv, x0
	ldr	x30, [sp, #144]
	guest_registers ldp, sp, 0
	ldur	x16, [x28, #THREAD_RETURN_STACK_POINTER]
	return_stack_from x16
	ret

// (Thread&, host address)
function transom_enter_guest
	add	x28, x0, #THREAD_STATE
	mov	x17, x1
	leave_loader
	br	x17

// (Thread&, argument, entry): calls the entry on the loader stack.
function transom_start_thread
	ldr	x3, [x0, #THREAD_STATE + THREAD_LOADER_STACK_TOP]
	mov	sp, x3
	br	x2

// (address, size, status): the stack is in that memory.
function transom_unmap_and_exit
	mov	x8, #__NR_munmap
	svc	#0
	mov	x0, x2
	mov	x8, #__NR_exit
	svc	#0

.macro	guest_vectors op
	\op	{v0.2d-v3.2d}, [x0], #64
	\op	{v4.2d-v7.2d}, [x0], #64
	\op	{v8.2d-v11.2d}, [x0], #64
	\op	{v12.2d-v15.2d}, [x0]
	ret
.endm

	.arch_extension simd
function transom_read_vectors
	guest_vectors st1

function transom_write_vectors
	guest_vectors ld1

// (all 32 vectors, FPSR). The trap's handler restores the rest. These go through the registers themselves, because a
// signal frame has them in more than one record on a host with SVE or SME.
function transom_restore_interrupted
	msr	fpsr, x1
	.irp	four, v0.2d-v3.2d, v4.2d-v7.2d, v8.2d-v11.2d, v12.2d-v15.2d, v16.2d-v19.2d, v20.2d-v23.2d, v24.2d-v27.2d, v28.2d-v31.2d
	ld1	{\four}, [x0], #64
	.endr
function transom_restore_trap
	brk	#TRANSOM_TRAP_RESTORE

	.section .note.GNU-stack, "", %progbits
