// The built-in daemon's ELF file. //loader:daemon_file assembles this again with DAEMON_FILE, and takes the place
// of the empty one.
#ifdef DAEMON_FILE
	.section .daemon, "ax", %progbits
	.balign	65536
	.globl	transom_daemon_file
#else
	.section .rodata
	.balign	8
	.weak	transom_daemon_file
#endif
	.hidden	transom_daemon_file
transom_daemon_file:
#ifdef DAEMON_FILE
	.incbin	DAEMON_FILE
#else
	.zero	64
#endif

	.section .note.GNU-stack, "", %progbits
