// See host_call.h.
	.text
	.globl	transom_host_call, transom_host_call_check, transom_host_call_done, transom_host_call_restart
	.hidden	transom_host_call, transom_host_call_check, transom_host_call_done, transom_host_call_restart

transom_host_call:
	mov	x8, x6
transom_host_call_check:
	ldr	w9, [x7]
	cbnz	w9, transom_host_call_restart
	svc	#0
transom_host_call_done:
	ret
transom_host_call_restart:
	mov	x0, #0x8000000000000000		// kRestart
	ret

	.section .note.GNU-stack, "", %progbits
