// A program whose translation is larger than the 128 MiB that a branch reaches. Each function has a bulky part
// that never runs, adds its number to ebx, and jumps to its mirror image at the other end, or to the one after
// that. So all of them run, and the transfers cover every distance in both directions.

.macro function number, next
        .balign 16
f\number:
        .cfi_startproc
        test    %r12, %r12
        jz      1f
        .rept   210
        fxrstor (%r12)
        .endr
1:      add     $\number, %ebx
        call    count
.if \number == FUNCTIONS / 2
        ret
.else
        jmp     f\next
.endif
        .cfi_endproc
.endm

        .text
        .globl  _start
_start:
        .cfi_startproc
        xor     %ebx, %ebx
        xor     %ebp, %ebp
        xor     %r12d, %r12d
        call    f0
        sub     $FUNCTIONS * (FUNCTIONS - 1) / 2, %ebx
        sub     $FUNCTIONS, %ebp
        xor     %edi, %edi
        or      %ebx, %ebp
        setnz   %dil
        mov     $231, %eax  // exit_group
        syscall
        ud2
        .cfi_endproc

count:
        .cfi_startproc
        inc     %ebp
        ret
        .cfi_endproc

        .altmacro
        .set    index, 0
        .rept   FUNCTIONS / 2
        function %index, %(FUNCTIONS - 1 - index)
        .set    index, index + 1
        .endr
        .rept   FUNCTIONS / 2
        function %index, %(FUNCTIONS - index)
        .set    index, index + 1
        .endr

        // An image's room is a multiple of the size of the code.
        .skip   PADDING, 0xcc

        .section .note.GNU-stack, "", @progbits
