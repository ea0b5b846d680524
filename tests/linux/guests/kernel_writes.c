// The kernel writes to pages that hold code, which the loader write-protects, and to stacks that have yet to
// grow.
#include <net/if.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/uio.h>

#include "tests/linux/guests/beside_code.h"

CASE(a_result_beside_code_is_that_of_the_first_try) {
  struct itimerval* old = beside_code();
  CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {1000, 0}}, old) == 0 && old->it_value.tv_sec == 0);

  // A datagram to a closed port leaves an error, which can be read once.
  const int closed = socket(AF_INET, SOCK_DGRAM, 0);
  const int sender = socket(AF_INET, SOCK_DGRAM, 0);
  struct sockaddr_in port = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
  socklen_t size = sizeof port;
  CHECK(bind(closed, &port, size) == 0 && getsockname(closed, &port, &size) == 0);
  CHECK(connect(sender, &port, size) == 0 && close(closed) == 0 && send(sender, "", 1, 0) == 1);
  CHECK(poll(&(struct pollfd){sender, 0, 0}, 1, -1) == 1);
  int* error = beside_code();
  CHECK(getsockopt(sender, SOL_SOCKET, SO_ERROR, error, &(socklen_t){sizeof *error}) == 0);
  CHECK(*error == ECONNREFUSED);
}

CASE(the_kernel_follows_pointers_to_buffers_beside_code) {
  int ends[2];
  CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
  CHECK(write(ends[0], "a", 1) == 1 && write(ends[0], "b", 1) == 1);
  char first = 0;
  char* second = beside_code();
  struct iovec pieces[] = {{&first, 1}, {second, 1}};
  struct mmsghdr messages[] = {{{.msg_iov = pieces, .msg_iovlen = 1}, 0},
                               {{.msg_iov = pieces + 1, .msg_iovlen = 1}, 0}};
  CHECK(recvmmsg(ends[1], messages, 2, MSG_DONTWAIT, NULL) == 2 && first == 'a' && *second == 'b');

  struct ifconf interfaces = {kPage / 4, {beside_code()}};
  CHECK(ioctl(socket(AF_INET, SOCK_DGRAM, 0), SIOCGIFCONF, &interfaces) == 0);
  CHECK(strcmp(interfaces.ifc_req->ifr_name, "lo") == 0);
}

CASE(a_call_with_a_bad_pointer_is_made_once) {
  int ends[2];
  CHECK(socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, ends) == 0);
  CHECK(write(ends[0], "a", 1) == 1 && write(ends[0], "b", 1) == 1);
  char byte = 0;
  beside_code();
  CHECK_FAILS(syscall(SYS_read, ends[1], BAD_POINTER, 1), EFAULT);
  CHECK(read(ends[1], &byte, 1) == 1);
}

static int channel[2];

static void* receive_all(void* buffer) {
  long count = 0;
  while (read(channel[1], buffer, 8) == 8) ++count;
  return (void*)count;
}

// The page becomes executable only while the first call waits.
CASE(code_runs_beside_the_buffer_of_a_blocked_call) {
  enum { kMessages = 10 };
  char* page = map_pages(1, PROT_READ | PROT_WRITE);
  pthread_t thread;
  CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, channel) == 0);
  CHECK(pthread_create(&thread, NULL, receive_all, page + kPage / 2) == 0);
  for (int64_t i = 0; i < kMessages; ++i) {
    usleep(30000);
    run_code_in(page);
    CHECK(write(channel[0], &i, 8) == 8);
  }
  void* count = NULL;
  CHECK(close(channel[0]) == 0 && pthread_join(thread, &count) == 0 && count == (void*)kMessages);
}

static void* exit_when_told(void* word) {
  char byte = 0;
  syscall(SYS_set_tid_address, word);
  CHECK(write(channel[1], "", 1) == 1 && read(channel[1], &byte, 1) == 1);
  return (void*)syscall(SYS_exit, 0);
}

CASE(a_thread_id_beside_code_is_cleared) {
  char* page = map_pages(1, PROT_READ | PROT_WRITE);
  volatile int* word = (int*)(page + kPage / 2);
  *word = 1;
  pthread_t thread;
  char byte = 0;
  CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, channel) == 0);
  CHECK(pthread_create(&thread, NULL, exit_when_told, (void*)word) == 0 && read(channel[0], &byte, 1) == 1);
  run_code_in(page);
  CHECK(write(channel[0], "", 1) == 1);
  for (int tries = 0; *word != 0 && tries < 3000; ++tries) usleep(10000);
  CHECK(*word == 0);
}

CASE(the_kernel_grows_a_mapping_that_grows_down) {
  char* top = mmap((void*)BY_WIDTH(0x2000000000, 0x20000000), kPage, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_GROWSDOWN | MAP_FIXED, -1, 0);
  int ends[2];
  CHECK(top != MAP_FAILED && pipe(ends) == 0 && write(ends[1], "ab", 2) == 2);
  CHECK(read(ends[0], top - 32 * kPage, 1) == 1 && top[-32 * kPage] == 'a');
  CHECK(readv(ends[0], &(struct iovec){top - 64 * kPage, 1}, 1) == 1 && top[-64 * kPage] == 'b');
  CHECK(write(ends[1], top - 96 * kPage, 1) == 1);
  CHECK_FAILS(msync(top - 128 * kPage, kPage, MS_ASYNC), ENOMEM);
}
