// io_uring, through the bare calls. qemu-user has none.
#include <fcntl.h>
#include <linux/io_uring.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "tests/linux/guests/signal_tools.h"

static struct io_uring_params layout;
static int ring;
static unsigned enter_flags;
static char* queues;
static struct io_uring_sqe* entries;

#define FIELD(offset) (*(volatile unsigned*)(queues + layout.offset))

// The case ends here where io_uring is turned off, as it is in most containers.
static void make_ring(unsigned flags) {
  layout = (struct io_uring_params){.flags = flags, .sq_thread_idle = 1};
  ring = syscall(SYS_io_uring_setup, 8, &layout);
  if (ring < 0 && errno == EPERM) exit(0);
  CHECK(ring >= 0 && layout.flags == flags);
  queues = mmap(NULL, layout.sq_off.array + 32, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
  entries = mmap(NULL, (flags & IORING_SETUP_SQE128) != 0 ? 1024 : 512, PROT_READ | PROT_WRITE, MAP_SHARED,
                 ring, IORING_OFF_SQES);
  CHECK(queues != MAP_FAILED && entries != MAP_FAILED);
}

static struct io_uring_sqe* slot(unsigned index) {
  return &entries[(layout.flags & IORING_SETUP_SQE128) != 0 ? 2 * index : index];
}

static void queue_slot(unsigned index) {
  (&FIELD(sq_off.array))[FIELD(sq_off.tail) % 8] = index;
  __atomic_fetch_add(&FIELD(sq_off.tail), 1, __ATOMIC_SEQ_CST);
}

static long enter(unsigned count, unsigned least, unsigned flags, const void* argument, size_t size) {
  return syscall(SYS_io_uring_enter, ring, count, least, flags | enter_flags, argument, size);
}

static int reap(void) {
  while (FIELD(cq_off.head) == FIELD(cq_off.tail)) enter(0, 1, IORING_ENTER_GETEVENTS, NULL, 0);
  const int result = ((struct io_uring_cqe*)(queues + layout.cq_off.cqes))[FIELD(cq_off.head) % 16].res;
  ++FIELD(cq_off.head);
  return result;
}

static int perform(struct io_uring_sqe entry) {
  *slot(5) = entry;
  queue_slot(5);
  if ((layout.flags & IORING_SETUP_SQPOLL) == 0) {
    CHECK(enter(1, 1, IORING_ENTER_GETEVENTS, NULL, 0) == 1);
  } else if ((FIELD(sq_off.flags) & IORING_SQ_NEED_WAKEUP) != 0) {
    CHECK(enter(0, 0, IORING_ENTER_SQ_WAKEUP, NULL, 0) == 0);
  }
  const int result = reap();
  CHECK(memcmp(slot(5), &entry, sizeof entry) == 0);
  return result;
}

#define ENTRY_FOR(operation, ...) ((struct io_uring_sqe){.opcode = IORING_OP_##operation, __VA_ARGS__})
#define OPEN(path, flags) ENTRY_FOR(OPENAT, .fd = AT_FDCWD, .addr = (uintptr_t)(path), .open_flags = flags)

static void check_open_flags(void) {
  CHECK(perform(OPEN("file", O_DIRECTORY)) == -ENOTDIR && perform(OPEN("link", O_NOFOLLOW)) == -ELOOP);
  const int folder = perform(OPEN(".", O_DIRECTORY));
  CHECK(folder >= 0 && (fcntl(folder, F_GETFL) & (O_DIRECTORY | O_DIRECT)) == O_DIRECTORY);
  const struct open_how how = {.flags = O_NOFOLLOW};
  struct io_uring_sqe entry = ENTRY_FOR(OPENAT2, .fd = AT_FDCWD, .addr = (uintptr_t)"link", .len = sizeof how);
  entry.addr2 = (uintptr_t)&how;
  CHECK(perform(entry) == -ELOOP);
  entry.addr2 = 8;
  CHECK(perform(entry) == -EFAULT);
}

static void make_files(void) {
  put_file("file", "\xb8\x02\0\0\0\xc3", 6, 0600);  // mov $2, %eax; ret
  CHECK(symlink("file", "link") == 0);
}

CASE(io_uring_takes_the_guests_open_flags_in_every_kind_of_ring) {
  make_files();
  const unsigned kinds[] = {0, IORING_SETUP_SQE128, IORING_SETUP_SQPOLL};
  for (int i = 0; i < 3; ++i) {
    make_ring(kinds[i]);
    check_open_flags();
  }
  make_ring(0);
  const int first = ring;
  CHECK((ring = dup(first)) >= 0 && close(first) == 0 && status_of(check_open_flags) == 0);
  struct io_uring_rsrc_update update = {.offset = -1U, .data = ring};
  CHECK(syscall(SYS_io_uring_register, ring, IORING_REGISTER_RING_FDS, &update, 1) == 1 && close(ring) == 0);
  ring = update.offset;
  enter_flags = IORING_ENTER_REGISTERED_RING;
  check_open_flags();
}

CASE(io_uring_converts_an_entry_once_however_it_is_submitted) {
  make_files();
  make_ring(0);
  *slot(0) = ENTRY_FOR(STATX, .addr = 8);
  *slot(1) = OPEN("file", O_DIRECTORY);
  const unsigned order[] = {0, 1, 1, 1};
  for (int i = 0; i < 4; ++i) queue_slot(order[i]);
  // The first stops the submission.
  CHECK(enter(4, 4, IORING_ENTER_GETEVENTS, NULL, 0) == 1 && reap() == -EFAULT);
  CHECK(enter(1, 0, 0, NULL, 0) == 1 && enter(8, 8, IORING_ENTER_GETEVENTS, NULL, 0) == 2);
  for (int i = 0; i < 3; ++i) CHECK(reap() == -ENOTDIR);
  CHECK_FAILS(syscall(SYS_io_uring_enter, -1, 1, 0, 0, NULL, 0), EBADF);
  CHECK_FAILS(syscall(SYS_io_uring_enter, open("file", O_RDONLY), 1, 0, 0, NULL, 0), EOPNOTSUPP);
}

CASE(io_uring_takes_packed_epoll_events) {
  make_ring(0);
  int ends[2];
  const int epoll = epoll_create1(0);
  char* pages = map_pages(32, PROT_READ | PROT_WRITE);
  struct epoll_event* event = (struct epoll_event*)(pages + 16 * kPage) - 1;
  CHECK(pipe(ends) == 0 && munmap(event + 1, 16 * kPage) == 0);
  *event = (struct epoll_event){EPOLLOUT, {.u64 = 0x1122334455667788}};
  CHECK(perform(ENTRY_FOR(EPOLL_CTL, .fd = epoll, .off = ends[1], .addr = (uintptr_t)event,
                          .len = EPOLL_CTL_ADD)) == 0);
  struct epoll_event ready;
  CHECK(epoll_wait(epoll, &ready, 1, 0) == 1 && ready.data.u64 == 0x1122334455667788);
}

CASE(io_uring_reads_over_code_that_has_run) {
  make_files();
  make_ring(0);
  const int file = open("file", O_RDONLY);
  for (int is_fixed = 0; is_fixed < 2; ++is_fixed) {
    char* code = map_pages(16, PROT_READ | PROT_WRITE | PROT_EXEC);
    if (is_fixed)
      CHECK(syscall(SYS_io_uring_register, ring, IORING_REGISTER_BUFFERS, &(struct iovec){code, 6}, 1) == 0);
    memcpy(code, "\xb8\x01\0\0\0\xc3", 6);
    CHECK(((int (*)(void))code)() == 1);
    struct io_uring_sqe entry = ENTRY_FOR(READ, .fd = file, .addr = (uintptr_t)code, .len = 6);
    if (is_fixed) entry.opcode = IORING_OP_READ_FIXED;
    CHECK(perform(entry) == 6 && ((int (*)(void))code)() == 2);
  }
}

CASE(io_uring_opens_the_guests_program) {
  make_ring(0);
  struct stat opened;
  struct stat expected;
  CHECK(fstat(perform(OPEN("/proc/self/exe", O_RDONLY)), &opened) == 0 && stat(program, &expected) == 0);
  CHECK(opened.st_ino == expected.st_ino);
}

static volatile int signals_seen;

static void count_signal(int number, siginfo_t* info, void* context) {
  (void)number, (void)info, (void)context;
  ++signals_seen;
}

CASE(io_uring_waits_under_a_mask) {
  make_ring(0);
  const uint64_t none = 0;
  handle(SIGUSR1, count_signal, 0);
  change_mask(SIG_BLOCK, SIGUSR1);
  raise(SIGUSR1);
  CHECK_FAILS(enter(0, 1, IORING_ENTER_GETEVENTS, &none, 8), EINTR);
  raise(SIGUSR1);
  *slot(0) = ENTRY_FOR(NOP);
  queue_slot(0);
  const struct io_uring_getevents_arg extension = {.sigmask = (uintptr_t)&none, .sigmask_sz = 8};
  CHECK(enter(1, 2, IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG, &extension, sizeof extension) == 1);
  CHECK(signals_seen == 2 && is_blocked(SIGUSR1));
}
