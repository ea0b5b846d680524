// The vsyscall page. The case passes at once on a kernel that was started without it.
#include <sched.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>

#include "tests/linux/guests/cases.h"

#define ENTRY_AT(offset) ((long (*)(void*, void*))(0xffffffffff600000 + (offset)))

static void call_with_bad_pointer(void) { ENTRY_AT(0x400)(BAD_POINTER, NULL); }
static void call_between_entries(void) { ENTRY_AT(0x408)(NULL, NULL); }
static void call_fourth_entry(void) { ENTRY_AT(0xc00)(NULL, NULL); }

CASE(the_vsyscall_page_tells_the_time_and_the_processor) {
  if (strstr(get_file("/proc/cpuinfo", NULL), "Transom") == NULL &&
      strstr(get_file("/proc/self/maps", NULL), "[vsyscall]") == NULL) {
    return;
  }
  for (int i = 0; i < 100; ++i) {
    struct timeval exact;
    time_t seconds = 0;
    const time_t before = time(NULL);
    const long result = ENTRY_AT(0x400)(&seconds, NULL);
    CHECK(ENTRY_AT(0)(&exact, NULL) == 0 && result == seconds && seconds >= before && exact.tv_sec >= seconds);
    unsigned processor = -1U;
    CHECK(ENTRY_AT(0x800)(&processor, NULL) == 0 && processor < CPU_SETSIZE);
  }
  CHECK(WTERMSIG(status_of(call_with_bad_pointer)) == SIGSEGV);
  CHECK(WTERMSIG(status_of(call_between_entries)) == SIGSEGV &&
        WTERMSIG(status_of(call_fourth_entry)) == SIGSEGV);
}
