// Runs a command with its output discarded, and prints as JSON what it cost the kernel: the page faults, system
// calls, programs and files of code of all its processes, and the mappings and memory that the first one has
// when it exits.
#include <fcntl.h>
#include <fnmatch.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static long system_calls, programs, modules, mappings, private_kib, page_table_kib;

// Adds up the numbers that follow `key` at the start of a line; or with no key, counts the lines that match
// `text`.
static long scan(pid_t process, const char* name, const char* key, const char* text) {
  char line[512];
  snprintf(line, sizeof line, "/proc/%d/%s", process, name);
  FILE* file = fopen(line, "r");
  if (file == NULL) abort();
  long sum = 0;
  while (fgets(line, sizeof line, file)) {
    if (key == NULL) {
      sum += fnmatch(text, line, 0) == 0;
    } else if (strncmp(line, key, strlen(key)) == 0) {
      sum += strtol(line + strlen(key), NULL, 10);
    }
  }
  fclose(file);
  return sum;
}

static void count_program(pid_t task) {
  ++programs;
  modules += scan(task, "maps", NULL, "* r-xp * /*");
}

// Gives the signal to pass on.
static int observe(pid_t first, pid_t task, int status) {
  if (WSTOPSIG(status) == (SIGTRAP | 0x80)) {
    struct __ptrace_syscall_info call = {0};
    ptrace(PTRACE_GET_SYSCALL_INFO, task, sizeof call, &call);
    if (call.op != PTRACE_SYSCALL_INFO_ENTRY) return 0;
    ++system_calls;
    const uint64_t* words = call.entry.args;
    modules += call.entry.nr == SYS_mmap && (words[2] & PROT_EXEC) != 0 && (words[3] & MAP_DENYWRITE) != 0;
    return 0;
  }
  if (status >> 16 == PTRACE_EVENT_EXEC) count_program(task);
  if (status >> 16 == PTRACE_EVENT_EXIT && task == first) {
    mappings = scan(task, "maps", NULL, "*");
    private_kib = scan(task, "smaps_rollup", "Anonymous:", NULL);
    page_table_kib = scan(task, "status", "VmPTE:", NULL);
  }
  return status >> 16 != 0 || WSTOPSIG(status) == SIGSTOP ? 0 : WSTOPSIG(status);
}

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  const int output = dup(STDOUT_FILENO);
  fcntl(output, F_SETFD, FD_CLOEXEC);
  if (freopen("/dev/null", "w", stdout) == NULL) return 1;
  // NOLINTBEGIN(clang-analyzer-*fork): after fork, the child's copying of pages would count as faults.
  const pid_t first = vfork();
  if (first == 0) _exit(ptrace(PTRACE_TRACEME, 0, 0, 0) == 0 && execvp(argv[1], argv + 1) ? 127 : 126);
  // NOLINTEND(clang-analyzer-*fork)
  int status = 0;
  if (waitpid(first, &status, 0) != first || !WIFSTOPPED(status)) return 1;
  ptrace(PTRACE_SETOPTIONS, first, 0,
         PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
             PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT | PTRACE_O_EXITKILL);
  count_program(first);
  ptrace(PTRACE_SYSCALL, first, 0, 0);
  struct rusage usage;
  for (;;) {
    const pid_t task = wait4(-1, &status, __WALL, &usage);
    if (task < 0) return 1;
    if (WIFSTOPPED(status)) {
      ptrace(PTRACE_SYSCALL, task, 0, (long)observe(first, task, status));
    } else if (task == first) {
      break;
    }
  }
  dprintf(output,
          "{\"faults\": %ld, \"syscalls\": %ld, \"programs\": %ld, \"modules\": %ld, \"mappings\": %ld, "
          "\"private_kib\": %ld, \"page_table_kib\": %ld}\n",
          usage.ru_minflt + usage.ru_majflt, system_calls, programs, modules, mappings, private_kib,
          page_table_kib);
  return status != 0;
}
