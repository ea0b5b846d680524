// SIGSEGV, SIGBUS and SIGTRAP, sent while they are blocked.
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "tests/linux/guests/signal_tools.h"

static const int kSignals[] = {SIGSEGV, SIGBUS, SIGTRAP};

static int is_pending(int number) {
  sigset_t set;
  CHECK(sigpending(&set) == 0);
  return sigismember(&set, number);
}

CASE(signalfd_sees_a_sent_fault_signal) {
  for (int i = 0; i < 3; ++i) {
    const sigset_t set = only(kSignals[i]);
    change_mask(SIG_BLOCK, kSignals[i]);
    struct pollfd wanted = {signalfd(-1, &set, SFD_NONBLOCK), POLLIN, 0};
    const int epoll = epoll_create1(0);
    struct epoll_event event = {EPOLLIN, {0}};
    CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, wanted.fd, &event) == 0 && poll(&wanted, 1, 0) == 0);
    CHECK(sigqueue(getpid(), kSignals[i], (union sigval){77}) == 0);
    CHECK(poll(&wanted, 1, 0) == 1 && ppoll(&wanted, 1, NULL, &set) == 1 &&
          epoll_wait(epoll, &event, 1, -1) == 1);
    struct signalfd_siginfo info;
    CHECK_FAILS(read(-1, &info, sizeof info), EBADF);
    CHECK(is_pending(kSignals[i]) && read(wanted.fd, &info, sizeof info) == sizeof info);
    CHECK((int)info.ssi_signo == kSignals[i] && info.ssi_code == SI_QUEUE && info.ssi_int == 77);
    CHECK(!is_pending(kSignals[i]) && poll(&wanted, 1, 0) == 0);
    change_mask(SIG_UNBLOCK, kSignals[i]);
  }
}

static void* wait_for_signal(void* uses_file) {
  const sigset_t set = only(SIGSEGV);
  struct signalfd_siginfo info;
  if (uses_file == NULL) return (void*)(long)sigwaitinfo(&set, NULL);
  CHECK(read(signalfd(-1, &set, 0), &info, sizeof info) == sizeof info);
  return (void*)(long)info.ssi_signo;
}

CASE(another_thread_can_wait_for_a_sent_fault_signal) {
  change_mask(SIG_BLOCK, SIGSEGV);
  for (int round = 0; round < 4; ++round) {
    pthread_t thread;
    void* seen;
    CHECK(pthread_create(&thread, NULL, wait_for_signal, round % 2 != 0 ? "file" : NULL) == 0);
    // Either order must work.
    if (round >= 2) usleep(100000);
    CHECK(kill(getpid(), SIGSEGV) == 0 && pthread_join(thread, &seen) == 0 && seen == (void*)SIGSEGV);
    CHECK(!is_pending(SIGSEGV));
  }
}

static void crash(int number) {
  CHECK(kill(getpid(), SIGSEGV) == 0 && kill(getpid(), SIGABRT) == 0);
  if (number == SIGSEGV) *(volatile char*)map_pages(1, PROT_NONE) = 0;
  if (number == SIGBUS) *(volatile char*)mmap(NULL, kPage, PROT_WRITE, MAP_SHARED, memfd_create("", 0), 0) = 0;
  if (number == SIGILL) __asm__ volatile("ud2");
  __asm__ volatile("int3");
}

CASE(a_namespaces_first_process_dies_of_faults_but_not_of_sent_signals) {
  const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGTRAP};
  for (int i = 0; i < 4; ++i) {
    const pid_t child = syscall(SYS_clone, CLONE_NEWUSER | CLONE_NEWPID | SIGCHLD, 0, 0, 0, 0);
    if (child == 0) crash(faults[i]);
    CHECK(WTERMSIG(wait_for(child)) == faults[i]);
  }
}
