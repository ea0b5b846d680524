// The guest half of the fuzzer. For each snippet it reads a header and some records, runs the snippet on each
// record, and writes the records back as the snippet left them. Given an argument, it first maps shared memory,
// which selects Transom's ordered variant.
#include <asm/unistd.h>

#include "tests/isa/layout.h"

.intel_syntax noprefix

exits = WORK_BASE
entry = WORK_BASE + 16  // the header, as runner.cc writes it
parts = WORK_BASE + 24
memory_size = WORK_BASE + 32
record_size = WORK_BASE + 40
total_size = WORK_BASE + 48
record = WORK_BASE + 56
saved_rax = WORK_BASE + 64
lazy_page_mapped = WORK_BASE + 72
stack_top = WORK_BASE + 0x1000
signal_stack = WORK_BASE + 0x1000
records = WORK_BASE + RECORDS_OFFSET

context_rip = 168
seconds_per_snippet = 20

.macro system_call number
  mov eax, \number
  syscall
.endm

.macro map_page address, flags
  mov edi, \address
  mov esi, 4096
  mov edx, 3  // PROT_READ | PROT_WRITE
  mov r10d, \flags
  mov r8, -1
  xor r9d, r9d
  system_call __NR_mmap
.endm

.macro unless_part part, label
  test byte ptr [parts], \part
  jz \label
.endm

.macro each_register move
  offset_ = 8
  .irp name, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
    \move \name, offset_
    offset_ = offset_ + 8
  .endr
.endm

.macro each_vector move
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    \move ymm\n, (AT_YMM + 32 * \n)
  .endr
.endm

.macro load name, at
  mov \name, [rax + \at]
.endm
.macro store name, at
  mov [rax + \at], \name
.endm
.macro load_vector name, at
  vmovdqu \name, [rax + \at]
.endm
.macro store_vector name, at
  vmovdqu [rax + \at], \name
.endm

// Copies the snippet's memory between the ranges that end at `from` and `to`.
.macro copy_memory to, from
  mov rcx, [memory_size]
  neg rcx
1:
  .irp at, 0, 8, 16, 24, 32, 40, 48, 56
    mov rdx, [\from + rcx + \at]
    mov [\to + rcx + \at], rdx
  .endr
  add rcx, 64
  jnz 1b
.endm

.globl _start
_start:
  cmp qword ptr [rsp], 1
  je 1f
  map_page 0, 0x21  // MAP_SHARED | MAP_ANONYMOUS
1:
  mov esp, stack_top
  mov qword ptr [exits], offset first_exit
  mov qword ptr [exits + 8], offset second_exit
  mov edi, offset alternate_stack
  xor esi, esi
  system_call __NR_sigaltstack
  .irp signal, 4, 5, 7, 8, 11
    mov edi, \signal
    mov esi, offset action
    xor edx, edx
    mov r10d, 8
    system_call __NR_rt_sigaction
  .endr

next_snippet:
  mov edi, seconds_per_snippet
  system_call __NR_alarm
  xor edi, edi
  mov esi, entry
  mov edx, record - entry
  system_call __NR_read
  test rax, rax
  jle finish
  mov esi, records
  mov rdx, [total_size]
  system_call __NR_read
  mov eax, records

next_record:
  mov [record], rax
  shr byte ptr [lazy_page_mapped], 1
  jnc 1f
  mov edi, LAZY_PAGE
  mov esi, 4096
  system_call __NR_munmap
  mov rax, [record]
1:
  mov rsi, [record_size]
  add rsi, rax
  copy_memory ARENA_END, rsi
  unless_part PART_X87, 1f
  fxrstor64 [rax + AT_X87]
1:
  unless_part PART_VECTOR, 1f
  ldmxcsr [rax + AT_MXCSR]
  each_vector load_vector
1:
  unless_part PART_SEGMENTS, 1f
  mov rdx, [rax + AT_FS_BASE]
  wrfsbase rdx
  mov rdx, [rax + AT_GS_BASE]
  wrgsbase rdx
1:
  push [rax + AT_RFLAGS]
  popfq
  each_register load
  mov rax, [rax]
  jmp [entry]

second_exit:
  mov [saved_rax], rax
  mov rax, [record]
  mov byte ptr [rax + AT_EXIT], 1
  mov rax, [saved_rax]
first_exit:
  mov [saved_rax], rax
  mov rax, [record]
  each_register store
  mov esp, stack_top
  pushfq
  pop [rax + AT_RFLAGS]
  mov rdx, [saved_rax]
  mov [rax], rdx
  unless_part PART_X87, 1f
  fxsave64 [rax + AT_X87]
1:
  unless_part PART_VECTOR, 1f
  stmxcsr [rax + AT_MXCSR]
  each_vector store_vector
1:
  unless_part PART_SEGMENTS, 1f
  rdfsbase rdx
  mov [rax + AT_FS_BASE], rdx
  rdgsbase rdx
  mov [rax + AT_GS_BASE], rdx
1:
  add rax, [record_size]
  copy_memory rax, ARENA_END
  mov rdx, [total_size]
  lea rcx, [records + rdx]
  cmp rax, rcx
  jb next_record
  mov edi, 1
  mov esi, records
  system_call __NR_write
  jmp next_snippet

finish:
  xor edi, edi
  system_call __NR_exit_group

// Notes the signal and resumes at an exit, so that the record shows the registers of the signal frame.
handler:
  mov rax, [rsi + 16]
  and rax, -4096
  cmp rax, LAZY_PAGE
  jne 1f
  mov byte ptr [lazy_page_mapped], 1
  map_page LAZY_PAGE, 0x32  // MAP_PRIVATE | MAP_FIXED | MAP_ANONYMOUS
  ret
1:
  mov rax, [record]
  mov [rax + AT_SIGNAL], edi
  mov ecx, [rsi + 8]
  mov [rax + AT_SIGNAL_CODE], ecx
  mov rcx, [rsi + 16]
  mov [rax + AT_SIGNAL_ADDRESS], rcx
  mov rcx, [rdx + context_rip]
  mov [rax + AT_SIGNAL_RIP], rcx
  sub rcx, DRIVER_BASE
  cmp rcx, SNIPPET_BASE - DRIVER_BASE
  jb fault_in_driver
  mov qword ptr [rdx + context_rip], offset first_exit
  ret
restorer:
  system_call __NR_rt_sigreturn
fault_in_driver:
  system_call __NR_exit_group  // the status is the signal's number

.balign 8
alternate_stack:
  .quad signal_stack, 0, records - signal_stack
action:
  .quad handler, 0x0c000004, restorer, 0  // SA_ONSTACK | SA_RESTORER | SA_SIGINFO

.section .note.GNU-stack, "", @progbits
