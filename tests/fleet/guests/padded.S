// Two functions, in more code than the daemon compiles unasked.
        .text
        .globl  _start
_start:
        .cfi_startproc
        ud2
        .cfi_endproc

        .balign 16
unused:
        .cfi_startproc
        ret
        .cfi_endproc

        .skip   9 << 20, 0xcc

        .section .note.GNU-stack, "", @progbits
