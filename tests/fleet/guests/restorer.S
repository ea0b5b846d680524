// A signal handler's way back, 32 bytes after the entry point. As in glibc, its unwind data starts a byte early.
        .text
        .balign 32
        .globl  _start
_start:
        .cfi_startproc
        ud2
        .cfi_endproc

        .skip   28, 0xcc
        .byte   0x40
        .cfi_startproc
        .cfi_signal_frame
        .cfi_def_cfa_offset 160
        .byte   0
        mov     $15, %rax  // rt_sigreturn
        syscall
        .cfi_endproc

        .section .note.GNU-stack, "", @progbits
