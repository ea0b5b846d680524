	.intel_syntax noprefix
	.text

// Starts a function whose listing is compared. Its unwind entry tells the translator where it ends.
.macro	listing name
	.balign	16
	.type	\name, @function
\name:
	.cfi_startproc
.endm

.macro	end
	.cfi_endproc
.endm

	.section .note.GNU-stack, "", @progbits
	.text
