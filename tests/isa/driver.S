// The guest half of the fuzzer. For each snippet it reads a header and some records, runs the snippet on each
// record, and writes the records back as the snippet left them. Samples of a snippet's state, each its rip and a
// hash of the registers and memory, go to the standard error.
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
mode = WORK_BASE + 80
way_in = WORK_BASE + 88
stack_top = WORK_BASE + 0x1000
trap_flag = stack_top  // from here on, memory starts as zeros
sample = stack_top + 8
previous_hash = stack_top + 24
timer = stack_top + 32
timer_setting = stack_top + 40  // a struct itimerspec
delay = timer_setting + 24
signal_stack = stack_top + 0x100
records = WORK_BASE + RECORDS_OFFSET

context_registers = 40
context_rcx = 152
context_rsp = 160
context_rip = 168
context_rflags = 176
context_cs = 184
context_vectors = 224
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

.macro set_action signal, action
  mov edi, \signal
  mov esi, offset \action
  xor edx, edx
  mov r10d, 8
  system_call __NR_rt_sigaction
.endm

.macro unless_mode bit, label
  test byte ptr [mode], \bit
  jz \label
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
  mov rax, [rsp + 16]
  mov al, [rax]
  mov [mode], al
  unless_mode MODE_I386, 2f
  mov rdi, [rsp + 24]
  xor esi, esi
  system_call __NR_open
  mov r8d, eax
  mov edi, eax
  mov edx, 2  // SEEK_END
  system_call __NR_lseek
  mov edi, SNIPPET_BASE
  mov r9d, SNIPPET_BASE - TEXT_BASE
  sub eax, r9d
  mov esi, eax
  mov edx, 5  // PROT_READ | PROT_EXEC
  unless_mode MODE_WRITABLE, 1f
  mov edx, 7
1:
  mov r10d, 0x12  // MAP_PRIVATE | MAP_FIXED
  system_call __NR_mmap
2:
  unless_mode MODE_ORDERED, 1f
  map_page 0, 0x21  // MAP_SHARED | MAP_ANONYMOUS
1:
  mov esp, stack_top
  mov qword ptr [exits], offset first_exit
  mov qword ptr [exits + 8], offset second_exit
  mov qword ptr [way_in], offset near_entry
  unless_mode MODE_I386, 1f
  mov qword ptr [exits], offset first_far_exit
  mov qword ptr [exits + 8], offset second_far_exit
  mov qword ptr [way_in], offset far_entry
  mov eax, ss
  .irp segment, ds, es, fs, gs
    mov \segment, eax
  .endr
1:
  mov edi, offset alternate_stack
  xor esi, esi
  system_call __NR_sigaltstack
  .irp signal, 4, 5, 7, 8, 11
    set_action \signal, action
  .endr
  unless_mode MODE_TRACE, 1f
  set_action 5, trace_action
  mov dword ptr [trap_flag], 0x100
1:
  unless_mode MODE_TIMER, 1f
  set_action 10, timer_action
  mov edi, 1  // CLOCK_MONOTONIC
  mov esi, offset timer_event
  mov edx, timer
  system_call __NR_timer_create
  mov dword ptr [delay], 20000
1:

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
  unless_mode MODE_TIMER, timed
  system_call __NR_getpid
  mov edi, eax
  mov esi, 10  // its handler starts the timer
  system_call __NR_kill
timed:
  mov rax, [record]
  push [rax + AT_RFLAGS]
  mov rdx, [trap_flag]
  or [rsp], rdx
  popfq
  each_register load
  mov rax, [rax]
  jmp [way_in]
near_entry:
  jmp [entry]
far_entry:
  jmp fword ptr [entry]
// These two are the same in either mode.
first_far_exit:
  jmp fword ptr [far_exits]
second_far_exit:
  jmp fword ptr [far_exits + 8]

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
  mov word ptr [rdx + context_cs], 0x33
  ret
restorer:
  system_call __NR_rt_sigreturn
fault_in_driver:
  system_call __NR_exit_group  // the status is the signal's number

// Stirs `count` bytes at `base + offset` into rax.
.macro stir base, offset, count
  lea rsi, [\base + \offset]
  mov ecx, \count
  call stir_words
.endm
stir_words:
  xor rax, [rsi]
  imul rax, rax, 0x2545f491
  rol rax, 29
  add rsi, 8
  sub ecx, 8
  jg stir_words
  ret

// For the signal context in rbx. Leaves in rax a hash that at least covers the general registers.
take_sample:
  xor eax, eax
  stir rbx, context_registers, (context_rflags-context_registers)
  mov rdx, [rbx + context_rip]
  mov [sample], rdx
  cmp rdx, SNIPPET_BASE
  jb 3f
  // Transom may stop a string instruction that has nothing left to do.
  mov cl, [rdx]
  and cl, 0xfe
  cmp cl, 0xf2
  jne 1f
  cmp dword ptr [rbx + context_rcx], 0
  je 3f
1:
  mov rdx, [rbx + context_vectors]
  unless_part PART_X87, 1f
  mov rcx, 0xff3800ffff  // the tags, the top of the stack and the control word
  and rcx, [rdx]
  xor rax, rcx
  stir rdx, 32, 128
1:
  unless_part PART_VECTOR, 1f
  stir rdx, 160, 256
  stir rdx, 576, 256
1:
  mov edx, ARENA_END
  sub edx, [memory_size]
  stir rdx, 0, [memory_size]
  mov [sample + 8], rax
  push rax
  mov edi, 2
  mov esi, sample
  mov edx, 16
  system_call __NR_write
  pop rax
3:
  ret

trace_handler:
  mov rbx, rdx
  // A pushf of the snippet must not show the trap flag.
  mov rax, [sample]
  cmp rax, SNIPPET_BASE
  jb 1f
  cmp byte ptr [rax], 0x9c
  jne 1f
  mov rax, [rbx + context_rsp]
  and byte ptr [rax + 1], ~1
1:
  call take_sample
  or byte ptr [rbx + context_rflags + 1], 1
  mov rax, [rbx + context_rip]
  sub rax, offset second_exit
  cmp rax, finish - second_exit
  jae 1f
  and byte ptr [rbx + context_rflags + 1], ~1
1:
  ret

timer_handler:
  mov rbx, rdx
  call take_sample
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    vpcmpeqd ymm\n, ymm\n, ymm\n
    vpaddd ymm\n, ymm\n, ymm0
  .endr
  // An edit, here of the x87 unit's last operand, has Transom resume by address rather than where it stopped.
  test al, 7
  jnz 1f
  mov rdx, [rbx + context_vectors]
  xor byte ptr [rdx + 16], 1
1:
  // The delay settles where the program just gets on.
  mov ecx, [delay]
  shr ecx, 3
  cmp rax, [previous_hash]
  mov [previous_hash], rax
  je 1f
  shr ecx, 2
  neg ecx
1:
  add [delay], ecx
  // It is not worth going on through the rest of the driver.
  mov rax, [rbx + context_rip]
  cmp rax, SNIPPET_BASE
  jae 1f
  sub rax, offset timed
  cmp rax, second_exit - timed
  jb 1f
  ret
1:
  mov edi, [timer]
  xor esi, esi
  mov edx, timer_setting
  xor r10d, r10d
  system_call __NR_timer_settime
  ret

.balign 8
far_exits:
  .long first_exit, 0x33, second_exit, 0x33
alternate_stack:
  .quad signal_stack, 0, records - signal_stack
action:
  .quad handler, 0x0c000004, restorer, 0  // SA_ONSTACK | SA_RESTORER | SA_SIGINFO
trace_action:
  .quad trace_handler, 0x0c000004, restorer, 0
timer_action:
  .quad timer_handler, 0x1c000004, restorer, 0  // and SA_RESTART
timer_event:
  .long 0, 0, 10, 0  // SIGUSR1, SIGEV_SIGNAL

.section .note.GNU-stack, "", @progbits
