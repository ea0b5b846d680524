// System calls whose structures or arguments are i386's own.
#include <dirent.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/sockios.h>
#include <mqueue.h>
#include <net/if.h>
#include <netinet/in.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <sys/times.h>
#include <sys/timex.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <time.h>

#include "tests/linux/guests/signal_tools.h"

static const off_t kFar = 0x123456789;

// Room for a structure just below a page that cannot be touched, so that a larger one gives EFAULT.
static void* snug(size_t size) {
  char* pages = map_pages(32, PROT_READ | PROT_WRITE);
  char* edge = pages + 16 * kPage;
  CHECK(mprotect(edge, 16 * kPage, PROT_NONE) == 0);
  return edge - size;
}
#define SNUG(type) ((type*)snug(sizeof(type)))

CASE(offsets_come_in_pairs) {
  const int fd = open("file", O_RDWR | O_CREAT, 0600);
  char byte = 0;
  struct stat* status = SNUG(struct stat);
  CHECK(pwrite(fd, "a", 1, kFar) == 1 && pread(fd, &byte, 1, kFar) == 1 && byte == 'a');
  CHECK(pwritev(fd, &(struct iovec){"b", 1}, 1, kFar + 1) == 1);
  CHECK(preadv(fd, &(struct iovec){&byte, 1}, 1, kFar + 1) == 1 && byte == 'b');
  CHECK(lseek(fd, -1, SEEK_END) == kFar + 1 && syscall(SYS_lseek, fd, -1, SEEK_CUR) == (long)kFar);
  CHECK(ftruncate(fd, kFar + 9) == 0 && syscall(SYS_fstat64, fd, status) == 0 && status->st_size == kFar + 9);
  CHECK(truncate("file", kFar + 8) == 0 && lseek(fd, 0, SEEK_END) == kFar + 8);
  CHECK(posix_fadvise(fd, kFar, 1, POSIX_FADV_DONTNEED) == 0 && posix_fadvise(fd, 0, 1, 99) == EINVAL);
  CHECK(fallocate(fd, 0, kFar + 8, 2) == 0 && lseek(fd, 0, SEEK_END) == kFar + 10);
  const char* page = mmap(NULL, kPage, PROT_READ, MAP_PRIVATE, fd, kFar & -kPage);
  CHECK(page != MAP_FAILED && page[kFar % kPage] == 'a');
  CHECK_FAILS(syscall(SYS_ftruncate, fd, -1), EINVAL);
}

CASE(a_large_file_is_kept_from_old_calls) {
  put_file("file", "12345", 5, 0600);
  uint32_t* old = snug(64);
  CHECK(syscall(SYS_stat, "file", old) == 0 && old[2] == (1 << 16 | S_IFREG | 0600) && old[5] == 5);
  CHECK(syscall(SYS_open, "file", O_RDONLY) >= 0 && truncate("file", kFar) == 0);
  CHECK_FAILS(syscall(SYS_stat, "file", old), EOVERFLOW);
  CHECK_FAILS(syscall(SYS_open, "file", O_RDONLY), EOVERFLOW);
}

static void find_lock(void) {
  struct flock* wide = SNUG(struct flock);
  *wide = (struct flock){F_WRLCK, SEEK_SET, 100, 0, 0};
  CHECK(fcntl(open("file", O_RDWR), F_GETLK, wide) == 0);
  CHECK(wide->l_start == kFar && wide->l_len == 3 && wide->l_pid == getppid());
  int32_t* old = memcpy(snug(16), (int32_t[]){F_WRLCK, 0, 50, 0}, 16);
  CHECK(syscall(SYS_fcntl, open("file", O_RDWR), 5, old) == 0 && old[1] == 7 && old[2] == 2 &&
        old[3] == getppid());
  CHECK_FAILS(syscall(SYS_fcntl, open("file", O_RDWR), 5, (int32_t[]){F_WRLCK, 100, 0, 0}), EOVERFLOW);
}

CASE(locks_have_both_layouts) {
  const int fd = open("file", O_RDWR | O_CREAT, 0600);
  CHECK(fcntl(fd, F_SETLK, &(struct flock){F_WRLCK, SEEK_SET, kFar, 3, 0}) == 0);
  CHECK(syscall(SYS_fcntl, fd, 6, (int32_t[]){F_WRLCK, 7, 2, 0}) == 0);
  CHECK(status_of(find_lock) == 0);
}

CASE(a_position_in_a_directory_fits_a_long) {
  enum { kCount = 300 };
  for (int i = 0; i < kCount; ++i) {
    char name[16];
    snprintf(name, sizeof name, "name-%d", i);
    put_file(name, "", 0, 0600);
  }
  DIR* folder = opendir(".");
  static long positions[kCount + 2];
  static ino_t inodes[kCount + 2];
  for (int i = 0; i < kCount + 2; ++i) {
    positions[i] = telldir(folder);
    const struct dirent* entry = readdir(folder);
    CHECK(entry != NULL && entry->d_off == (long)entry->d_off);
    inodes[i] = entry->d_ino;
  }
  const long end = telldir(folder);
  for (int i = kCount + 1; i >= 0; i -= 7) {
    seekdir(folder, positions[i]);
    CHECK(readdir(folder)->d_ino == inodes[i]);
  }
  seekdir(folder, end);
  CHECK(readdir(folder) == NULL);
}

CASE(a_file_system_is_described) {
  struct statfs* wide = SNUG(struct statfs);
  uint32_t* old = snug(64);
  CHECK(syscall(SYS_statfs64, "/proc", sizeof *wide, wide) == 0 && wide->f_type == 0x9fa0 &&
        wide->f_namelen == 255);
  CHECK(syscall(SYS_statfs, "/proc", old) == 0 && old[0] == 0x9fa0 && old[9] == 255);
  CHECK(statfs(".", wide) == 0 && wide->f_blocks > 0 && wide->f_bfree <= wide->f_blocks);
  CHECK_FAILS(syscall(SYS_statfs64, ".", 88, wide), EINVAL);
}

CASE(times_have_both_layouts) {
  struct timespec* now = SNUG(struct timespec);
  int64_t wide[2];
  CHECK(syscall(SYS_clock_gettime, CLOCK_REALTIME, now) == 0 &&
        syscall(SYS_clock_gettime64, CLOCK_REALTIME, wide) == 0);
  CHECK(now->tv_sec > 1000000 && wide[0] >= now->tv_sec && wide[1] < 1000000000);
  // The upper half of the nanoseconds is padding.
  CHECK(syscall(SYS_clock_nanosleep_time64, CLOCK_MONOTONIC, 0, (int32_t[]){0, 0, 1000, -1}, NULL) == 0);
  int word = 0;
  CHECK_FAILS(syscall(SYS_futex, &word, FUTEX_WAIT, 0, &(struct timespec){0, 1000}), ETIMEDOUT);
  CHECK_FAILS(syscall(SYS_futex_time64, &word, FUTEX_WAIT, 0, (int32_t[]){0, 0, 1000, -1}), ETIMEDOUT);
  CHECK(syscall(SYS_futex, &word, FUTEX_CMP_REQUEUE, 0, 1, &word + 1, 0) == 0);
  CHECK_FAILS(syscall(SYS_nanosleep, &(struct timespec){-1, 0}, NULL), EINVAL);
  *now = (struct timespec){5, 0};
  CHECK(syscall(SYS_ppoll, &(struct pollfd){open("/dev/null", O_RDONLY), POLLIN, 0}, 1, now, NULL, 8) == 1);
  CHECK(now->tv_sec < 5 && now->tv_sec + now->tv_nsec > 0);
  put_file("file", "", 0, 0600);
  struct stat status;
  CHECK(syscall(SYS_utimensat, AT_FDCWD, "file", (struct timespec[]){{1, 2}, {-3, 4}}, 0) == 0);
  CHECK(stat("file", &status) == 0 && status.st_atim.tv_nsec == 2 && status.st_mtime == -3);
  struct timex* tuning = SNUG(struct timex);
  CHECK(syscall(SYS_adjtimex, tuning) >= 0 && tuning->time.tv_sec >= wide[0] && tuning->tick > 9000);
}

CASE(a_timer_carries_its_value) {
  change_mask(SIG_BLOCK, SIGUSR1);
  int timer = -1;
  struct sigevent event = {
      .sigev_value = {.sival_ptr = &timer}, .sigev_signo = SIGUSR1, .sigev_notify = SIGEV_THREAD_ID};
  event._sigev_un._tid = gettid();
  CHECK(syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer) == 0);
  struct itimerspec* old = SNUG(struct itimerspec);
  CHECK(syscall(SYS_timer_settime, timer, 0, &(struct itimerspec){{70, 8}, {0, 1000}}, NULL) == 0);
  const sigset_t wanted = only(SIGUSR1);
  siginfo_t info;
  CHECK(sigtimedwait(&wanted, &info, &(struct timespec){60, 0}) == SIGUSR1);
  CHECK(info.si_code == SI_TIMER && info.si_value.sival_ptr == &timer && info.si_overrun == 0);
  CHECK(syscall(SYS_timer_gettime, timer, old) == 0 && old->it_interval.tv_sec == 70 &&
        old->it_interval.tv_nsec == 8);
}

CASE(select_touches_only_whole_longs) {
  int ends[2];
  CHECK(pipe(ends) == 0);
  uint32_t* set = SNUG(uint32_t);
  *set = 1U << ends[0] | 1U << ends[1];
  CHECK(syscall(SYS_select, (uint32_t[]){32, 0, (uintptr_t)set, 0, 0}) == 1 && *set == 1U << ends[1]);
  CHECK(syscall(SYS_sched_getaffinity, 0, 132, snug(132)) > 0);
  CHECK_FAILS(syscall(SYS_sched_getaffinity, 0, 130, snug(130)), EINVAL);
}

CASE(limits_and_usage_are_narrow) {
  uint32_t* limits = snug(8);
  CHECK(setrlimit(RLIMIT_CPU, &(struct rlimit){kFar, RLIM_INFINITY}) == 0);
  CHECK(syscall(SYS_ugetrlimit, RLIMIT_CPU, limits) == 0 && limits[0] == UINT32_MAX);
  CHECK(syscall(SYS_getrlimit, RLIMIT_CPU, limits) == 0 && limits[1] == INT32_MAX);
  struct rlimit wide;
  CHECK(syscall(SYS_setrlimit, RLIMIT_CPU, (uint32_t[]){9000, UINT32_MAX}) == 0 &&
        getrlimit(RLIMIT_CPU, &wide) == 0);
  CHECK(wide.rlim_cur == 9000 && wide.rlim_max == RLIM_INFINITY);
  struct rusage* usage = SNUG(struct rusage);
  CHECK(syscall(SYS_getrusage, RUSAGE_SELF, usage) == 0 && usage->ru_maxrss > 0 && usage->ru_minflt > 0);
  CHECK(syscall(SYS_times, SNUG(struct tms)) != -1);
  struct sysinfo* machine = SNUG(struct sysinfo);
  unsigned long long kilobytes = 0;
  CHECK(sysinfo(machine) == 0 && sscanf(get_file("/proc/meminfo", NULL), "MemTotal: %llu", &kilobytes) == 1);
  CHECK((uint64_t)machine->totalram * machine->mem_unit / 1024 == kilobytes && machine->procs > 0);
  CHECK(syscall(SYS_nice, 1) == 0 && getpriority(PRIO_PROCESS, 0) > 0);
}

CASE(a_child_is_reported) {
  pid_t child = fork();
  if (child == 0) _exit(3);
  siginfo_t info;
  struct rusage* usage = SNUG(struct rusage);
  CHECK(syscall(SYS_waitid, P_PID, child, &info, WEXITED | WNOWAIT, usage) == 0 && usage->ru_maxrss > 0);
  CHECK(info.si_signo == SIGCHLD && info.si_code == CLD_EXITED && info.si_pid == child && info.si_status == 3);
  int status = 0;
  CHECK(syscall(SYS_waitpid, child, &status, 0, BAD_POINTER) == child && status == 3 << 8);
}

CASE(ids_of_16_bits_still_work) {
  uint16_t ids[4] = {1, 1, 1, 1};
  CHECK(syscall(SYS_getuid) == (long)getuid() && syscall(SYS_getegid) == (long)getegid());
  CHECK(syscall(SYS_getresuid, ids, ids + 1, ids + 2) == 0 && ids[2] == getuid() && ids[3] == 1);
  put_file("file", "", 0, 0600);
  CHECK(syscall(SYS_chown, "file", 0xffff, 0xffff) == 0 && syscall(SYS_setreuid, 0xffff, 0xffff) == 0);
  CHECK(syscall(SYS_getgroups, 0, NULL) == getgroups(0, NULL));
}

CASE(descriptors_pass_through_a_socket) {
  int ends[2];
  CHECK(syscall(SYS_socketcall, 8, (long[]){AF_UNIX, SOCK_DGRAM, 0, (long)ends}) == 0);
  const int given[] = {open("/dev/null", O_RDONLY), open("/dev/zero", O_RDONLY), open(".", O_RDONLY)};
  char control[CMSG_SPACE(sizeof given)];
  char bytes[4] = "abc";
  struct iovec pieces[] = {{bytes, 1}, {bytes + 1, 2}};
  struct msghdr message = {NULL, 0, pieces, 2, control, sizeof control, 0};
  *CMSG_FIRSTHDR(&message) = (struct cmsghdr){CMSG_LEN(sizeof given), SOL_SOCKET, SCM_RIGHTS};
  memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), given, sizeof given);
  CHECK(sendmsg(ends[0], &message, 0) == 3 && sendmsg(ends[0], &message, 0) == 3);
  CMSG_FIRSTHDR(&message)->cmsg_len += 4;
  CHECK_FAILS(sendmsg(ends[0], &message, 0), EINVAL);

  for (size_t count = 3; count >= 2; --count) {
    memset(bytes, 0, sizeof bytes);
    message.msg_control = snug(message.msg_controllen = CMSG_LEN(count * sizeof(int)));
    CHECK(recvmsg(ends[1], &message, 0) == 3 && strcmp(bytes, "abc") == 0);
    const struct cmsghdr* record = CMSG_FIRSTHDR(&message);
    CHECK(record->cmsg_len == CMSG_LEN(count * sizeof(int)) && record->cmsg_type == SCM_RIGHTS);
    CHECK(message.msg_flags == (count == 3 ? 0 : MSG_CTRUNC));
    const int* taken = (const int*)CMSG_DATA(record);
    CHECK(read(taken[0], bytes, 1) == 0 && read(taken[1], bytes, 1) == 1);
    CHECK_FAILS(fcntl(taken[count - 1] + 1, F_GETFD), EBADF);
  }
}

CASE(sockets_have_narrow_times_and_interfaces) {
  const int fd = socket(AF_INET, SOCK_DGRAM, 0);
  struct timeval* limit = SNUG(struct timeval);
  socklen_t size = sizeof *limit;
  CHECK(syscall(SYS_setsockopt, fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){30, 500000}, size) == 0);
  CHECK(syscall(SYS_getsockopt, fd, SOL_SOCKET, SO_RCVTIMEO, limit, &size) == 0);
  CHECK(size == sizeof *limit && limit->tv_sec == 30 && limit->tv_usec == 500000);

  struct sockaddr_in port = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
  size = sizeof port;
  CHECK(bind(fd, &port, size) == 0 && getsockname(fd, &port, &size) == 0);
  CHECK(setsockopt(fd, SOL_SOCKET, SO_TIMESTAMP, &(int){1}, sizeof(int)) == 0);
  struct iovec pieces[] = {{"a", 1}, {"bc", 2}};
  struct mmsghdr sent[] = {{{&port, size, pieces, 1, NULL, 0, 0}, 0},
                           {{&port, size, pieces + 1, 1, NULL, 0, 0}, 0}};
  CHECK(sendmmsg(fd, sent, 2, 0) == 2 && sent[0].msg_len == 1 && sent[1].msg_len == 2);
  char control[64];
  struct sockaddr_storage sender;
  struct msghdr message = {&sender, sizeof sender, &(struct iovec){&(char){0}, 1}, 1, control, sizeof control,
                           0};
  CHECK(syscall(SYS_recvmsg, fd, &message, 0) == 1 && message.msg_namelen == size);
  const struct cmsghdr* record = CMSG_FIRSTHDR(&message);
  CHECK(message.msg_controllen == CMSG_SPACE(sizeof *limit) && record->cmsg_len == CMSG_LEN(sizeof *limit));
  memcpy(limit, CMSG_DATA(record), sizeof *limit);
  CHECK(labs(limit->tv_sec - time(NULL)) < 600 && limit->tv_usec < 1000000);

  struct ifreq* interface = SNUG(struct ifreq);
  strcpy(interface->ifr_name, "lo");
  CHECK(ioctl(fd, SIOCGIFFLAGS, interface) == 0 && (interface->ifr_flags & IFF_LOOPBACK));
  struct ifconf list = {0, {NULL}};
  CHECK(ioctl(fd, SIOCGIFCONF, &list) == 0 && list.ifc_len > 0 && list.ifc_len % sizeof *interface == 0);
  int waiting = 0;
  CHECK(ioctl(fd, FIONREAD, &waiting) == 0 && waiting == 2);
}

CASE(system_v_objects_are_narrow) {
  const int queue = msgget(IPC_PRIVATE, 0600);
  struct {
    long type;
    char text[4];
  }* message = snug(sizeof *message);
  struct msqid_ds* queue_status = SNUG(struct msqid_ds);
  CHECK(msgsnd(queue, &(typeof(*message)){9, "one"}, 4, 0) == 0 &&
        msgsnd(queue, &(typeof(*message)){5, "two"}, 4, 0) == 0);
  CHECK(msgrcv(queue, message, 4, -6, 0) == 4 && message->type == 5 && strcmp(message->text, "two") == 0);
  CHECK(msgctl(queue, IPC_STAT, queue_status) == 0 && msgctl(queue, IPC_RMID, NULL) == 0);
  CHECK(queue_status->msg_qnum == 1 && queue_status->msg_lspid == getpid() &&
        queue_status->msg_rtime > 1000000);

  const int segment = shmget(IPC_PRIVATE, 5000, 0640);
  char* memory = shmat(segment, NULL, 0);
  struct shmid_ds* status = SNUG(struct shmid_ds);
  CHECK(shmctl(segment, IPC_STAT, status) == 0 && shmctl(segment, IPC_RMID, NULL) == 0);
  CHECK(status->shm_segsz == 5000 && status->shm_nattch == 1 && status->shm_cpid == getpid());
  CHECK((status->shm_perm.mode & 0777) == 0640 && memory[4999] == 0 && shmdt(memory) == 0);

  const int set = semget(IPC_PRIVATE, 1, 0600);
  CHECK(semctl(set, 0, SETVAL, 2) == 0 && semop(set, &(struct sembuf){0, -1, 0}, 1) == 0);
  CHECK_FAILS(semtimedop(set, &(struct sembuf){0, -2, 0}, 1, &(struct timespec){0, 1000}), EAGAIN);
  CHECK(semctl(set, 0, GETVAL) == 1 && semctl(set, 0, IPC_RMID) == 0);
}

CASE(a_posix_queue_has_narrow_attributes) {
  char name[32];
  snprintf(name, sizeof name, "/transom-%d", getpid());
  const mqd_t queue =
      mq_open(name, O_RDWR | O_CREAT, 0600, &(struct mq_attr){.mq_maxmsg = 3, .mq_msgsize = 16});
  CHECK(queue >= 0 && mq_unlink(name) == 0 && mq_send(queue, "x", 1, 0) == 0);
  struct mq_attr* attributes = SNUG(struct mq_attr);
  CHECK(mq_getattr(queue, attributes) == 0 && attributes->mq_msgsize == 16 && attributes->mq_curmsgs == 1);
}

CASE(nearly_all_of_4_gib_can_be_mapped) {
  enum { kPiece = 16 << 20 };
  int count = 0;
  while (mmap(NULL, kPiece, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != MAP_FAILED)
    ++count;
  CHECK(errno == ENOMEM && count >= 236 && count < 256);
  CHECK_FAILS(mmap((void*)0xffffe000, kPage, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
              ENOMEM);
  CHECK(strtod("2.5", NULL) == 2.5);
}

CASE(the_first_mmap_takes_an_array) {
  put_file("file", "x", 1, 0600);
  const char* page =
      (char*)syscall(SYS_mmap, (long[]){0, 1, PROT_READ, MAP_PRIVATE, open("file", O_RDONLY), 0});
  CHECK(page != MAP_FAILED && *page == 'x');
  CHECK_FAILS(syscall(SYS_mmap, (long[]){0, 1, PROT_READ, MAP_PRIVATE, open("file", O_RDONLY), 1}), EINVAL);
}
