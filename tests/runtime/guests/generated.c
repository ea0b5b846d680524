#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "tests/runtime/guests/cases.h"

static int call(uint8_t* code) { return ((int (*)(void))code)(); }

// mov eax, value; ret
static uint8_t* write_return(uint8_t* code, int value) {
  code[0] = 0xb8;
  memcpy(code + 1, &value, 4);
  code[5] = 0xc3;
  __asm__ volatile("" ::: "memory");
  return code;
}

CASE(rewrite) {
  uint8_t* code = map_fresh(NULL, 2 * kPage, kAllAccess, 0);
  for (int i = 0; i < 80; ++i) {
    EXPECT(call(write_return(code, i)) == i);
    EXPECT(call(write_return(code + kPage - 3, -i)) == -i);
  }
}

// Enough code to fill the loader's memory for it several times.
CASE(long_lived) {
  enum { kStores = 1000, kStoreSize = 6 };
  uint8_t* code = map_fresh(NULL, 2 * kPage, kReadWrite, 0);
  for (int round = 0; round < 250; ++round) {
    EXPECT(mprotect(code, 2 * kPage, kReadWrite) == 0);
    // add dword [rdi], value
    for (int i = 0; i < kStores; ++i)
      memcpy((uint8_t*)memcpy(code + (i * kStoreSize), "\x81\x07", 2) + 2, &round, 4);
    write_return(code + (kStores * kStoreSize), round);
    EXPECT(mprotect(code, 2 * kPage, PROT_READ | PROT_EXEC) == 0);
    int sum = 0;
    EXPECT(((int (*)(int*))code)(&sum) == round && sum == round * kStores);
  }
}

// Busy enough to be linked directly, from a unit that stays live while its target changes.
CASE(linked_callee_changes) {
  enum { kDistance = 1 << 17 };
  uint8_t* code = map_fresh(NULL, 2 * kDistance, kAllAccess, 0);
  const int32_t distance = kDistance - 5;
  code[0] = 0xe8;  // call; ret
  memcpy(code + 1, &distance, 4);
  code[5] = 0xc3;
  for (int value = 0; value < 5; ++value) {
    write_return(code + kDistance, value);
    for (int i = 0; i < 2000; ++i) EXPECT(call(code) == value);
  }
}

static int seven(void) { return 7; }

CASE(linked_to_a_module) {
  uint8_t* own = (uint8_t*)((uintptr_t)seven & -(uintptr_t)(1 << 16));
  uint8_t* code = map_fresh(own + (1 << 30), kPage, kAllAccess, MAP_FIXED_NOREPLACE);
  const int32_t distance = (int32_t)((uint8_t*)seven - code - 5);
  code[0] = 0xe9;  // jmp
  memcpy(code + 1, &distance, 4);
  for (int i = 0; i < 100000; ++i) EXPECT(call(code) == 7);
  EXPECT(mprotect(own + (((uint8_t*)seven - own) & -kPage), 2 * kPage, kAllAccess) == 0);
  write_return((uint8_t*)seven, 8);
  for (int i = 0; i < 2000; ++i) EXPECT(call(code) == 8);
}

CASE(no_address_space_left) {
  uint8_t* code = map_fresh(NULL, kPage, kAllAccess, 0);
  EXPECT(setrlimit(RLIMIT_AS, &(struct rlimit){kPage, kPage}) == 0 && call(write_return(code, 3)) == 3);
}

CASE(flip) {
  uint8_t* code = map_fresh(NULL, kPage, kReadWrite, 0);
  write_return(code + 64, 99);
  for (int i = 0; i < 20; ++i) {
    write_return(code, i);
    EXPECT(mprotect(code, kPage, PROT_READ | PROT_EXEC) == 0 && call(code) == i && call(code + 64) == 99);
    EXPECT(mprotect(code, kPage, kReadWrite) == 0);
  }
}

CASE(replace_mapping) {
  uint8_t* code = map_fresh(NULL, kPage, kAllAccess, 0);
  for (int i = 0; i < 10; ++i)
    EXPECT(call(write_return(map_fresh(code, kPage, kAllAccess, MAP_FIXED), i)) == i);
}

CASE(second_mapping) {
  const int file = memfd_create("code", 0);
  EXPECT(ftruncate(file, kPage) == 0);
  uint8_t* code = mmap(NULL, kPage, PROT_READ | PROT_EXEC, MAP_SHARED, file, 0);
  uint8_t* view = mmap(NULL, kPage, kReadWrite, MAP_SHARED, file, 0);
  for (int i = 0; i < 10; ++i) {
    write_return(view + 3, i);
    EXPECT(call(code + 3) == i && call(code + 3) == i);
  }
  EXPECT(pwrite(file, "\x2a", 1, 4) == 1 && call(code + 3) == 42);
  if (fork() == 0) _exit(write_return(view + 3, 43) == NULL);
  EXPECT(wait(NULL) > 0 && call(code + 3) == 43);
}

// As JITs do it: with the file closed, and a child that soon goes.
CASE(closed_second_mapping) {
  const int file = memfd_create("code", 0);
  EXPECT(ftruncate(file, 2 * kPage) == 0);
  uint8_t* code = mmap(NULL, 2 * kPage, PROT_READ | PROT_EXEC, MAP_SHARED, file, 0) + kPage;
  uint8_t* view = mmap(NULL, 2 * kPage, kReadWrite, MAP_SHARED, file, 0) + kPage;
  EXPECT(close(file) == 0);
  for (int i = 0; i < 5; ++i) EXPECT(write_return(view, i) && call(code) == i);

  int ends[2];
  EXPECT(pipe(ends) == 0 && write(ends[1], "\x09", 1) == 1 && read(ends[0], view + 1, 1) == 1 &&
         call(code) == 9);
  char go = 0;
  if (fork() == 0) _exit(read(ends[0], &go, 1) != 1 || write_return(view, 43) == NULL);
  EXPECT(call(code) == 9 && write(ends[1], &go, 1) == 1 && wait(NULL) > 0 && call(code) == 43);

  // 200 times: jmp to the next instruction. Checked code would need a unit for each.
  for (int i = 0; i < 200; ++i) memcpy(view + 64 + (2 * i), "\xeb\0", 2);
  EXPECT(write_return(view + 464, 44) && call(code + 64) == 44);
  EXPECT(mprotect(view, kPage, PROT_READ) == 0 && call(code) == 43 && mprotect(view, kPage, kReadWrite) == 0);
  EXPECT(write_return(view, 45) && call(code) == 45);
}

CASE(second_mapping_with_duplicate) {
  const int file = memfd_create("code", 0);
  EXPECT(write(file, "\xb8\x01\0\0\0\xc3", 6) == 6);
  uint8_t* code = mmap(NULL, kPage, PROT_READ | PROT_EXEC, MAP_SHARED, file, 0);
  const int duplicate = dup(file);
  EXPECT(close(file) == 0 && call(code) == 1 && pwrite(duplicate, "\x02", 1, 1) == 1 && call(code) == 2);
}

CASE(next_instruction) {
  // inc byte [rip + 1]; mov eax, 0; ret
  uint8_t* code = memcpy(map_fresh(NULL, kPage, kAllAccess, 0), "\xfe\x05\x01\0\0\0\xb8\0\0\0\0\xc3", 12);
  for (int i = 1; i < 80; ++i) EXPECT(call(code) == i);
}

CASE(data_beside_code) {
  // inc dword [rip + 0x7a]; mov eax, [rip + 0x74]; ret
  uint8_t* code = memcpy(map_fresh(NULL, kPage, kAllAccess, 0), "\xff\x05\x7a\0\0\0\x8b\x05\x74\0\0\0\xc3", 13);
  for (int i = 1; i < 200000; ++i) EXPECT(call(code) == i);
  EXPECT(call(write_return(code, -1)) == -1);
}

static uint8_t* patched_caller;
static void patch_caller(void) { ++patched_caller[5]; }

CASE(return_into_changed_code) {
  // push rax; call rdi; pop rax; mov eax, 0; ret
  patched_caller = memcpy(map_fresh(NULL, kPage, kAllAccess, 0), "\x50\xff\xd7\x58\xb8\0\0\0\0\xc3", 10);
  for (int i = 1; i < 80; ++i) EXPECT(((int (*)(void (*)(void)))patched_caller)(patch_caller) == i);
}

CASE(read_into_code) {
  uint8_t* code = map_fresh(NULL, kPage, kAllAccess, 0);
  EXPECT(call(write_return(code, 1)) == 1);
  int ends[2];
  EXPECT(pipe(ends) == 0 && write(ends[1], "\x02", 1) == 1 && read(ends[0], code + 1, 1) == 1 &&
         call(code) == 2);
}

int patchable(void);
__asm__(".text; .p2align 4; patchable: mov $1, %eax; ret");

CASE(patch_own_text) {
  EXPECT(patchable() == 1);
  uint8_t* page = (uint8_t*)((uintptr_t)patchable & -kPage);
  EXPECT(mprotect(page, kPage, kAllAccess) == 0);
  write_return((uint8_t*)patchable, 2);
  EXPECT(mprotect(page, kPage, PROT_READ | PROT_EXEC) == 0 && patchable() == 2);
}

static volatile int entered;
static void* run_loop(void* code) { return (void*)(intptr_t)((int (*)(volatile int*))code)(&entered); }

CASE(patch_running_loop) {
  // again: mov dword [rdi], 1; jmp again; mov eax, 5; ret
  uint8_t* code =
      memcpy(map_fresh(NULL, kPage, kAllAccess, 0), "\xc7\x07\x01\0\0\0\xeb\xf8\xb8\x05\0\0\0\xc3", 14);
  pthread_t thread;
  EXPECT(pthread_create(&thread, NULL, run_loop, code) == 0);
  while (!entered) sched_yield();
  ((volatile uint8_t*)code)[7] = 0;
  void* result = NULL;
  EXPECT(pthread_join(thread, &result) == 0 && result == (void*)5);
}

static void* count_until_told(void* code) {
  for (int value = 0; !entered;) {
    const int next = ((int (*)(int))code)(value);
    EXPECT(next == ++value);
  }
  return NULL;
}

CASE(write_beside_running_code) {
  // lea eax, [rdi + 1]; ret
  volatile uint8_t* code = memcpy(map_fresh(NULL, kPage, kAllAccess, 0), "\x8d\x47\x01\xc3", 4);
  pthread_t threads[2];
  for (int i = 0; i < 2; ++i) EXPECT(pthread_create(threads + i, NULL, count_until_told, (void*)code) == 0);
  // Too seldom for the page to be checked instead.
  for (int i = 0; i < 60; ++i) code[kPage / 2] = usleep(8000);
  entered = 1;
  for (int i = 0; i < 2; ++i) EXPECT(pthread_join(threads[i], NULL) == 0);
}

static sigjmp_buf recovery;
static void* volatile fault_address;
static void recover(int number, siginfo_t* info, void* context) {
  (void)number, (void)context;
  fault_address = info->si_addr;
  siglongjmp(recovery, 1);
}

static void* fault_of(uint8_t* code) {
  fault_address = &recovery;
  if (sigsetjmp(recovery, 1) == 0) call(code);
  return fault_address;
}

CASE(not_executable) {
  sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = recover, .sa_flags = SA_SIGINFO}, NULL);
  uint8_t* code = map_fresh(NULL, 2 * kPage, kAllAccess, 0);
  EXPECT(call(write_return(code, 1)) == 1 && call(write_return(code + kPage - 2, 2)) == 2);
  EXPECT(mprotect(code + kPage, kPage, kReadWrite) == 0 && fault_of(code + kPage - 2) == code + kPage);
  EXPECT(mprotect(code + kPage, kPage, kAllAccess) == 0 && call(code + kPage - 2) == 2);
  EXPECT(mprotect(code, kPage, PROT_READ) == 0 && fault_of(code) == code);
  EXPECT(munmap(code, kPage) == 0 && fault_of(code) == code && fault_of(NULL) == NULL);
}

CASE(stack_trampoline) {
  uint8_t code[16];
  uint8_t* page = (uint8_t*)((uintptr_t)code & -kPage);
  EXPECT(mprotect(page, 2 * kPage, kAllAccess) == 0 || mprotect(page, kPage, kAllAccess) == 0);
  for (int i = 0; i < 10; ++i) EXPECT(call(write_return(code, i)) == i);
}

// Appends one function at a time, and calls all the others. Every so often it changes an old one.
static void append_functions(uint8_t* code, void (*open_page)(uint8_t*), void (*close_page)(uint8_t*)) {
  enum { kCount = 60 };
  int values[kCount];
  for (int next = 0; next < kCount; ++next) {
    open_page(code);
    write_return(code + (16 * next), values[next] = next);
    if (next % 7 == 6) write_return(code + (16 * (next / 2)), values[next / 2] = -next);
    close_page(code);
    for (int i = 0; i <= next; ++i) EXPECT(call(code + (16 * i)) == values[i]);
  }
}

static void leave_page(uint8_t* page) { (void)page; }
static void make_runnable(uint8_t* page) { EXPECT(mprotect(page, kPage, PROT_READ | PROT_EXEC) == 0); }
static void make_writable(uint8_t* page) { EXPECT(mprotect(page, kPage, kReadWrite) == 0); }
static void make_writable_and_fault(uint8_t* page) {
  make_writable(page);
  EXPECT(fault_of(page) == page);
}

CASE(append) { append_functions(map_fresh(NULL, kPage, kAllAccess, 0), leave_page, leave_page); }

CASE(append_between_flips) {
  append_functions(map_fresh(NULL, kPage, kReadWrite, 0), make_writable, make_runnable);
}

CASE(call_between_flips) {
  sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = recover, .sa_flags = SA_SIGINFO}, NULL);
  append_functions(map_fresh(NULL, kPage, kReadWrite, 0), make_writable_and_fault, make_runnable);
}

static void* count_with_pauses(void* code) {
  for (int value = 0; !entered; usleep(100)) {
    const int next = ((int (*)(int))code)(value);
    EXPECT(next == ++value);
  }
  return NULL;
}

CASE(append_beside_threads) {
  uint8_t* code = map_fresh(NULL, 2 * kPage, kAllAccess, 0);
  // lea eax, [rdi + 1]; ret
  void* counter = memcpy(code + kPage - 16, "\x8d\x47\x01\xc3", 4);
  pthread_t thread;
  EXPECT(pthread_create(&thread, NULL, count_with_pauses, counter) == 0);
  append_functions(code, leave_page, leave_page);
  append_functions(code + kPage, make_writable, make_runnable);
  entered = 1;
  EXPECT(pthread_join(thread, NULL) == 0);
}

// As .NET does it: the file stays open, and each write has a view of its own.
struct OpenFile {
  int fd;
  uint8_t* code;
};

static struct OpenFile open_code_file(void) {
  const int fd = memfd_create("code", MFD_CLOEXEC);
  EXPECT(ftruncate(fd, 1 << 20) == 0);
  uint8_t* room = map_fresh(NULL, 16 * kPage, PROT_NONE, 0);
  for (int page = 0; page < 16; ++page)
    EXPECT(mmap(room + (page * kPage), kPage, PROT_NONE, MAP_SHARED | MAP_FIXED, fd, page * kPage) !=
           MAP_FAILED);
  EXPECT(mprotect(room, 16 * kPage, PROT_READ | PROT_EXEC) == 0);
  return (struct OpenFile){fd, room};
}

static void write_through_view(int fd, int offset, int value) {
  uint8_t* view = mmap(NULL, 2 * kPage, kReadWrite, MAP_SHARED, fd, offset & -kPage);
  EXPECT(view != MAP_FAILED && write_return(view + (offset % kPage), value) && munmap(view, 2 * kPage) == 0);
}

CASE(passing_views) {
  const struct OpenFile file = open_code_file();
  for (int i = 0; i < 6; ++i) {
    write_through_view(file.fd, kPage - 3, i);
    EXPECT(call(file.code + kPage - 3) == i);
    const pid_t child = vfork();
    if (child == 0) _exit(close(file.fd));
    EXPECT(waitpid(child, NULL, 0) == child);
  }
  // One that stays, partly unmapped. 200 times: jmp to the next instruction.
  uint8_t* view = mmap(NULL, 3 * kPage, kReadWrite, MAP_SHARED, file.fd, kPage);
  EXPECT(munmap(view + kPage, kPage) == 0 && ftruncate(file.fd, 2 << 20) == 0);
  for (int i = 0; i < 200; ++i) memcpy(view + (2 * kPage) + (2 * i), "\xeb\0", 2);
  for (int i = 0; i < 3; ++i)
    EXPECT(write_return(view + (2 * kPage) + 400, i) && call(file.code + (3 * kPage)) == i);
}

static int passed_through_socket(int fd) {
  int ends[2];
  char byte = 0;
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {0};
  struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1},
                           .msg_iovlen = 1,
                           .msg_control = control,
                           .msg_controllen = sizeof control};
  *CMSG_FIRSTHDR(&message) =
      (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), &fd, sizeof fd);
  EXPECT(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && sendmsg(ends[0], &message, 0) == 1 &&
         recvmsg(ends[1], &message, 0) == 1);
  memcpy(&fd, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof fd);
  return fd;
}

static int reopened(int fd) {
  char path[32];
  snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
  return open(path, O_RDWR);
}

static int same(int fd) { return fd; }
static int duplicated_high(int fd) { return fcntl(fd, F_DUPFD, 100); }

CASE(other_ways_to_an_open_file) {
  int (*const ways[])(int) = {same, dup, duplicated_high, reopened, passed_through_socket};
  for (size_t i = 0; i < sizeof ways / sizeof *ways; ++i) {
    const struct OpenFile file = open_code_file();
    write_through_view(file.fd, 0, 1);
    EXPECT(call(file.code) == 1);
    const int other = ways[i](file.fd);
    EXPECT(call(file.code) == 1 && pwrite(other, "\x02", 1, 1) == 1 && call(file.code) == 2);
  }
  const struct OpenFile file = open_code_file();
  write_through_view(file.fd, 0, 1);
  int ends[2];
  EXPECT(call(file.code) == 1 && pipe(ends) == 0 && write(ends[1], "\x03", 1) == 1);
  EXPECT(splice(ends[0], NULL, file.fd, &(off_t){1}, 1, 0) == 1 && call(file.code) == 3);
}

static atomic_int published;

static void* call_what_is_published(void* code) {
  while (!entered) {
    const int least = published;
    __asm__ volatile("cpuid" : : "a"(0) : "rbx", "rcx", "rdx", "memory");
    EXPECT(call(code) >= least);
  }
  return NULL;
}

CASE(passing_views_with_threads) {
  const struct OpenFile file = open_code_file();
  write_through_view(file.fd, 0, 0);
  pthread_t thread;
  EXPECT(pthread_create(&thread, NULL, call_what_is_published, file.code) == 0);
  for (int i = 1; i < 40; ++i, usleep(500)) {
    write_through_view(file.fd, 0, i);
    published = i;
  }
  entered = 1;
  EXPECT(pthread_join(thread, NULL) == 0);
}

static void write_distance(uint8_t* field, const uint8_t* target) {
  const int32_t distance = (int32_t)(target - field - 4);
  memcpy(field, &distance, sizeof distance);
}

// Stubs that differ only in their addresses, at places that differ from run to run.
CASE(stubs) {
  enum { kCount = 300, kStubSize = 48, kFar = 1 << 20 };
  uint8_t* code = map_fresh(NULL, 2 * kFar, kAllAccess, 0) + (getpid() % kPage);
  uint8_t* callee = memcpy(code + kFar / 2, "\x03\x07\xc3", 3);  // add eax, [rdi]; ret
  int* data = (int*)((uintptr_t)(code + kFar) & -4);
  for (int i = 0; i < kCount; ++i) {
    // mov rdi, &data[2i]; mov eax, [data + 2i + 1]; jmp callee
    uint8_t* stub = memcpy(code + (i * kStubSize), "\x48\xbf________\x8b\x05____\xe9____", 21);
    int* const first = data + (2 * i);
    memcpy(stub + 2, &first, sizeof first);
    write_distance(stub + 12, (uint8_t*)(first + 1));
    write_distance(stub + 17, callee);
    first[0] = i;
    first[1] = 1000 * i;
  }
  for (int i = 0; i < kCount; ++i) EXPECT(call(code + (i * kStubSize)) == 1001 * i);
}

static uint8_t* cache_site;
static uint8_t* cache_targets;
static int next_target;
static void repoint_cache(void) { write_distance(cache_site, cache_targets + (16 * (next_target++ % 2))); }

// A callee patches the call that its caller will make next.
CASE(inline_cache) {
  uint8_t* code = map_fresh(NULL, 1 << 20, kAllAccess, 0);
  cache_targets = code + (1 << 19);
  write_return(cache_targets, 0);
  write_return(cache_targets + 16, 1);
  // push rax; call rdi; call target; pop rcx; ret
  memcpy(code, "\x50\xff\xd7\xe8____\x59\xc3", 10);
  cache_site = code + 4;
  write_distance(cache_site, cache_targets + 16);
  for (int i = 0; i < 100; ++i) EXPECT(((int (*)(void (*)(void)))code)(repoint_cache) == i % 2);
}

// Calls of one function are pointed at another, one by one.
CASE(calls_change_apart) {
  enum { kCalls = 20, kCallSize = 7, kFar = 1 << 19 };
  uint8_t* code = map_fresh(NULL, 2 * kFar, kAllAccess, 0);
  uint8_t* zero = write_return(code + kFar, 0);
  uint8_t* one = write_return(code + kFar + 16, 1);
  memcpy(code, "\x31\xc9", 2);  // xor ecx, ecx
  uint8_t* calls = code + 2;
  for (int i = 0; i < kCalls; ++i)  // call zero; add ecx, eax
    write_distance((uint8_t*)memcpy(calls + (i * kCallSize), "\xe8____\x01\xc1", kCallSize) + 1, zero);
  memcpy(calls + (kCalls * kCallSize), "\x89\xc8\xc3", 3);  // mov eax, ecx; ret
  for (int i = 0; i < kCalls; ++i) {
    EXPECT(call(code) == i);
    write_distance(calls + (i * 7 % kCalls * kCallSize) + 1, one);
  }
}

// As Mono's are: the callee finds its argument where it would return to.
CASE(stubs_with_data) {
  enum { kCount = 100, kStubSize = 9, kFar = 1 << 19 };
  uint8_t* code = map_fresh(NULL, 2 * kFar, kAllAccess, 0);
  uint8_t* callee = memcpy(code + kFar, "\x58\x8b\x00\xc3", 4);  // pop rax; mov eax, [rax]; ret
  for (int i = 0; i < kCount; ++i) {
    uint8_t* stub = code + (i * kStubSize);
    stub[0] = 0xe8;
    write_distance(stub + 1, callee);
    memcpy(stub + 5, &(int){i * 0x01010101}, 4);
  }
  for (int i = 0; i < kCount; ++i) EXPECT(call(code + (i * kStubSize)) == i * 0x01010101);
}

// Puts `number` for each run of underscores, and calls the code.
static int64_t call_with_number(uint8_t* code, const char* text, int64_t number, int64_t argument) {
  const size_t size = strlen(text);
  memcpy(code, text, size);
  for (char* hole = (char*)code; (hole = memchr(hole, '_', (char*)code + size - hole)) != NULL;) {
    const size_t length = strspn(hole, "_");
    hole = (char*)memcpy(hole, &number, length) + length;
  }
  __asm__ volatile("" ::: "memory");
  return ((int64_t (*)(int64_t))code)(argument);
}

// Each function is translated for its first constant, and once more for all the others.
CASE(changing_constants) {
  static const int32_t kConstants[] = {0x1234, 0, -1, 1, INT32_MIN, INT32_MAX, 0x80, -4096, 0x12345678, 8};
  uint8_t* code = map_fresh(NULL, 32 * kPage, kAllAccess, 0);
  const int64_t x = -0x123456789abc;
  for (size_t i = 0; i < sizeof kConstants / sizeof *kConstants; ++i) {
    const int64_t k = kConstants[i];
    int64_t cells[2] = {x, x};
    const int64_t base = (int64_t)cells - k;
    uint8_t* next = code;
#define RUN(text, argument) call_with_number(next += kPage, text "\xc3", k, argument)
    EXPECT(RUN("\xb8____", 0) == (uint32_t)k);                             // mov eax, k
    EXPECT(RUN("\x48\xc7\xc0____", 0) == k);                               // mov rax, k
    EXPECT(RUN("\x48\xb8________", 0) == k);                               // the same, with 64 bits
    EXPECT(RUN("\x68____\x58", 0) == k);                                   // push k; pop rax
    EXPECT(RUN("\x48\x97\x48\x05____", x) == x + k);                       // xchg rax, rdi; add rax, k
    EXPECT(RUN("\x97\x2d____", x) == (uint32_t)(x - k));                   // xchg eax, edi; sub eax, k
    EXPECT(RUN("\x48\x81\xe7____\x48\x97", x) == (x & k));                 // and rdi, k; xchg rax, rdi
    EXPECT(RUN("\x81\xcf____\x48\x97", x) == (uint32_t)(x | k));           // or edi, k; xchg rax, rdi
    EXPECT(RUN("\x48\x81\xf7____\x48\x97", x) == (x ^ k));                 // xor rdi, k; xchg rax, rdi
    EXPECT(RUN("\x31\xc0\x81\xff____\x0f\x9c\xc0", 1) == (1 < k));         // cmp edi, k; setl al
    EXPECT(RUN("\x48\x81\xff____\x48\x19\xc0", 9) == -(9 < (uint64_t)k));  // cmp rdi, k; sbb rax, rax
    EXPECT(RUN("\x29\xc0\x48\xf7\xc7____\x0f\x98\xc0", x) == (k < 0));     // test rdi, k; sets al
    EXPECT(RUN("\x8d\x87____", x) == (uint32_t)(x + k));                   // lea eax, [rdi + k]
    EXPECT(RUN("\x48\x8d\x04\x7d____", x) == (2 * x) + k);                 // lea rax, [2 * rdi + k]
    EXPECT(RUN("\x48\x8b\x87____", base) == x);                            // mov rax, [rdi + k]
    EXPECT(RUN("\x48\x0f\xbf\x87____", base) == (int16_t)x);               // movsx rax, word [rdi + k]
    RUN("\x48\x81\x07____", (int64_t)&cells[1]);                           // add qword [rdi], k
    RUN("\xf0\x48\x81\xaf____\x01\x01\x01\x01", base);  // lock sub qword [rdi + k], 0x01010101
#undef RUN
    EXPECT(cells[0] == x - 0x01010101 && cells[1] == x + k);
    EXPECT(call_with_number(code, "\x48\xa1________\xc3", (int64_t)&cells[i % 2], 0) ==
           cells[i % 2]);  // mov rax, [k]
  }
}

CASE(changing_constants_with_threads) {
  uint8_t* code = write_return(map_fresh(NULL, kPage, kAllAccess, 0) + 3, 0);
  pthread_t threads[2];
  for (int i = 0; i < 2; ++i) EXPECT(pthread_create(threads + i, NULL, call_what_is_published, code) == 0);
  for (int i = 1; i < 200; ++i) {
    *(volatile int*)(code + 1) = i;
    published = i;
    EXPECT(call(code) == i);
  }
  entered = 1;
  for (int i = 0; i < 2; ++i) EXPECT(pthread_join(threads[i], NULL) == 0);
}

static volatile int ticks;
static void tick(int number) { ticks += number == SIGALRM; }

// A signal may find a thread at the load of a template's literal.
CASE(interrupted_template) {
  // xor esi, esi; again: mov rax, k; add rsi, rax; mov rcx, k; sub rsi, rcx; cmp dword [rdi], 127; jl again
  // xchg rax, rsi; ret
  static const char kLoop[] =
      "\x31\xf6\x48\xb8________\x48\x01\xc6\x48\xb9________\x48\x29\xce\x83\x3f\x7f\x7c\xe1\x48\x96\xc3";
  signal(SIGALRM, tick);
  EXPECT(setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL) == 0);
  EXPECT(call_with_number(map_fresh(NULL, kPage, kAllAccess, 0), kLoop, 0x123456789abcdef1, (int64_t)&ticks) ==
         0);
}

CASE(after_the_end_of_a_file) {
  uint8_t* code = map_fresh(NULL, 32 * kPage, kAllAccess, 0);
  uint8_t* start = (uint8_t*)((uintptr_t)(code + (16 * kPage)) & -(uintptr_t)(4 * kPage));
  const int empty = memfd_create("empty", 0);
  EXPECT(mmap(start - (4 * kPage), 4 * kPage, kAllAccess, MAP_PRIVATE | MAP_FIXED, empty, 0) != MAP_FAILED);
  EXPECT(call(write_return(start, 7)) == 7);
}

// Views of one file overlap in part, and go in part.
CASE(overlapping_views) {
  enum { kPart = 4 * kPage };
  const int file = memfd_create("code", MFD_CLOEXEC);
  EXPECT(ftruncate(file, 4 * kPart) == 0);
  uint8_t* code = mmap(NULL, 4 * kPart, PROT_READ | PROT_EXEC, MAP_SHARED, file, 0);
  uint8_t* low = mmap(NULL, 3 * kPart, kReadWrite, MAP_SHARED, file, 0);
  uint8_t* high = mmap(NULL, 3 * kPart, kReadWrite, MAP_SHARED, file, kPart);
  for (int round = 0; round < 3; ++round) {
    EXPECT(write_return(low, round) && call(code) == round);
    EXPECT(write_return(low + (2 * kPart), round + 10) && call(code + (2 * kPart)) == round + 10);
    EXPECT(write_return(high + kPart, round + 20) && call(code + (2 * kPart)) == round + 20);
    EXPECT(write_return(high + (2 * kPart), round) && call(code + (3 * kPart)) == round);
    if (round < 2) EXPECT(munmap(round == 0 ? low + kPart : code + kPart, kPart) == 0);
  }
}
