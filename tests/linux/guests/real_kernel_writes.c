// Those of the kernel's writes (see kernel_writes.c) that qemu-user lacks.
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/resource.h>

#include "tests/linux/guests/beside_code.h"

static void* lock_run_and_die(void* page) {
  CHECK(pthread_mutex_lock((pthread_mutex_t*)((char*)page + kPage / 2)) == 0);
  run_code_in(page);
  return (void*)syscall(SYS_exit, 0);
}

CASE(a_robust_mutex_beside_code_is_released) {
  char* page = map_pages(1, PROT_READ | PROT_WRITE);
  pthread_mutex_t* mutex = (pthread_mutex_t*)(page + kPage / 2);
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_t thread;
  CHECK(pthread_mutex_init(mutex, &attributes) == 0 &&
        pthread_create(&thread, NULL, lock_run_and_die, page) == 0);
  CHECK(pthread_join(thread, NULL) == 0 && pthread_mutex_trylock(mutex) == EOWNERDEAD);
}

CASE(the_kernel_takes_a_futex_beside_code) {
  int* word = beside_code();
  CHECK(syscall(SYS_futex, word, FUTEX_LOCK_PI_PRIVATE, 0, NULL) == 0 && *word == gettid());
  CHECK_FAILS(syscall(SYS_futex, beside_code(), FUTEX_WAIT, 1, NULL), EAGAIN);
}

CASE(an_asynchronous_read_lands_beside_code) {
  put_file("file", "a", 1, 0600);
  char* buffer = beside_code();
  aio_context_t context = 0;
  CHECK(syscall(SYS_io_setup, 1, &context) == 0);
  struct iocb request = {.aio_lio_opcode = IOCB_CMD_PREAD,
                         .aio_fildes = open("file", O_RDONLY),
                         .aio_buf = (uintptr_t)buffer,
                         .aio_nbytes = 1};
  run_code_in(buffer - kPage / 2);
  CHECK(syscall(SYS_io_submit, context, 1, &(struct iocb*){&request}) == 1);
  struct io_event* event = beside_code();
  CHECK(syscall(SYS_io_getevents, context, 1, 1, event, NULL) == 1 && event->res == 1 && *buffer == 'a');
}

CASE(the_kernel_grows_the_main_stack) {
  struct rlimit limit;
  CHECK(getrlimit(RLIMIT_STACK, &limit) == 0);
  limit.rlim_cur = 400 << 20;
  int ends[2];
  CHECK(setrlimit(RLIMIT_STACK, &limit) == 0 && pipe(ends) == 0 && write(ends[1], "a", 1) == 1);
  char* deep = (char*)((uintptr_t)__builtin_frame_address(0) - (300 << 20));
  CHECK(syscall(SYS_read, ends[0], deep, 1) == 1 && *deep == 'a');
}
