// The core of a crash. These cases need the kernel's default core_pattern, and pass under any other.
#include <dirent.h>
#include <elf.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/procfs.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "tests/linux/guests/filters.h"
#include "tests/linux/guests/tracer_tools.h"

static const char* core;
static size_t core_size;
static volatile long written;
static volatile int has_started;
static char* secret;

static int allow_cores(void) {
  if (strcmp(get_file("/proc/sys/kernel/core_pattern", NULL), "core\n") != 0) return 0;
  return setrlimit(RLIMIT_CORE, &(struct rlimit){1 << 30, 1 << 30}) == 0;
}

// The name of the folder's one file, or null if it has none.
static const char* only_file(void) {
  struct dirent** entries = NULL;
  const int count = scandir(".", &entries, NULL, alphasort);
  CHECK(count == 2 || count == 3);
  return count == 3 ? entries[2]->d_name : NULL;
}

static void open_core(void) {
  struct stat status;
  FILE* file = fopen(only_file(), "r");
  CHECK(file != NULL && fstat(fileno(file), &status) == 0 && (status.st_mode & 0777) == 0600);
  core = mmap(NULL, core_size = status.st_size, PROT_READ, MAP_PRIVATE, fileno(file), 0);
  const Elf64_Ehdr* header = (const Elf64_Ehdr*)core;
  CHECK(header->e_type == ET_CORE && header->e_machine == EM_X86_64 && unlink(only_file()) == 0);
}

static const Elf64_Phdr* segments(void) { return (const Elf64_Phdr*)(core + sizeof(Elf64_Ehdr)); }

// The contents of the note of that type with that index, or null.
static const void* note(unsigned type, int index) {
  const char* end = core + segments()->p_offset + segments()->p_filesz;
  for (const char* next = core + segments()->p_offset; next < end;) {
    const Elf64_Nhdr* header = (const Elf64_Nhdr*)next;
    const char* contents = next + sizeof *header + (header->n_namesz + 3) / 4 * 4;
    if (header->n_type == type && index-- == 0) return contents;
    next = contents + (header->n_descsz + 3) / 4 * 4;
  }
  return NULL;
}

// Where the core has these bytes of memory, or null.
static const void* dumped(const volatile void* address) {
  for (int i = 1; i < ((const Elf64_Ehdr*)core)->e_phnum; ++i) {
    const uint64_t offset = (uintptr_t)address - segments()[i].p_vaddr;
    if (offset < segments()[i].p_filesz) return core + segments()[i].p_offset + offset;
  }
  return NULL;
}

static void* spin(void* unused) {
  __asm__ volatile("mov $0x600d, %%r12d; movq %%r12, %%xmm2; 1: movl $1, %0; jmp 1b"
                   : "=m"(has_started)::"r12");
  return unused;
}

static void* sleep_long(void* unused) { return pause(), unused; }

extern const char crash_site[];

static void crash_with_threads(void) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, sleep_long, NULL) == 0 && pthread_create(&thread, NULL, spin, NULL) == 0);
  while (!has_started) sched_yield();
  written = 1234;
  __asm__ volatile("crash_site: movl $0, 8" ::"b"(77) : "memory");
}

CASE(a_crash_writes_an_x86_64_core) {
  if (!allow_cores()) return;
  secret = map_pages(16, PROT_READ | PROT_WRITE);
  CHECK(madvise(memset(secret, 1, 16 * kPage), 16 * kPage, MADV_DONTDUMP) == 0);
  const pid_t child = start_child(crash_with_threads);
  CHECK(wait_for(child) == (SIGSEGV | WCOREFLAG));
  open_core();
  const struct elf_prstatus* first = note(NT_PRSTATUS, 0);
  const struct user_regs_struct* registers = (const struct user_regs_struct*)first->pr_reg;
  CHECK(first->pr_pid == child && first->pr_cursig == SIGSEGV && registers->rip == (uintptr_t)crash_site);
  CHECK(registers->rbx == 77 && dumped((void*)registers->rsp) != NULL && note(NT_PRSTATUS, 3) == NULL);
  int spinners = 0;
  for (int i = 1; i < 3; ++i) {
    registers = (const struct user_regs_struct*)((const struct elf_prstatus*)note(NT_PRSTATUS, i))->pr_reg;
    spinners +=
        registers->r12 == 0x600d && ((const elf_fpregset_t*)note(NT_FPREGSET, i))->xmm_space[8] == 0x600d;
  }
  CHECK(spinners == 1 && ((const siginfo_t*)note(NT_SIGINFO, 0))->si_addr == BAD_POINTER);
  CHECK(*(const long*)dumped(&written) == 1234 && dumped(secret) == NULL && note(NT_X86_XSTATE, 2) != NULL);
  CHECK(note(NT_AUXV, 0) != NULL && memmem(note(NT_FILE, 0), 8192, program, strlen(program)) != NULL);
}

static void be_killed_by_filter(void) {
  answer_call(SYS_getpgid, SECCOMP_RET_KILL_PROCESS);
  getpgid(0);
}

CASE(a_core_names_the_call_that_a_filter_killed) {
  if (!allow_cores()) return;
  CHECK(status_of(be_killed_by_filter) == (SIGSYS | WCOREFLAG));
  open_core();
  CHECK(((const siginfo_t*)note(NT_SIGINFO, 0))->si_syscall == SYS_getpgid);
}

static void wait_for_signal(void) { pause(); }

CASE(a_sent_signal_dumps_core_too) {
  if (!allow_cores()) return;
  CHECK(status_of(abort) == (SIGABRT | WCOREFLAG));
  open_core();
  CHECK(((const siginfo_t*)note(NT_SIGINFO, 0))->si_code == SI_TKILL);
  signal(SIGQUIT, SIG_DFL);
  const pid_t child = start_child(wait_for_signal);
  CHECK(kill(child, SIGQUIT) == 0 && wait_for(child) == (SIGQUIT | WCOREFLAG));
  open_core();
}

ROLE(abort_with_quit_ignored) {
  raise(SIGQUIT);
  abort();
}

static void execute_aborting(void) {
  signal(SIGQUIT, SIG_IGN);
  execl(program, "x", "abort_with_quit_ignored", NULL);
}

CASE(a_program_inherits_the_limit_on_cores) {
  if (!allow_cores()) return;
  CHECK(status_of(execute_aborting) == (SIGABRT | WCOREFLAG));
  open_core();
}

CASE(limits_cut_a_core_short_or_forbid_it) {
  if (!allow_cores()) return;
  CHECK(setrlimit(RLIMIT_CORE, &(struct rlimit){16 * kPage, 1 << 30}) == 0);
  CHECK(status_of(abort) == (SIGABRT | WCOREFLAG));
  struct stat status;
  CHECK(stat(only_file(), &status) == 0 && status.st_blocks * 512 <= 32 * kPage);
  open_core();
  CHECK(prctl(PR_SET_DUMPABLE, 0) == 0 && status_of(abort) == SIGABRT && only_file() == NULL);
  CHECK(prctl(PR_SET_DUMPABLE, 1) == 0 && setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0);
  CHECK(status_of(abort) == SIGABRT && only_file() == NULL);
}
