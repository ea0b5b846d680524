#include "daemon/service/startup.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>
#include <thread>

#include "daemon/posix/socket.h"
#include "daemon/service/log.h"
#include "daemon/service/neighbours.h"
#include "daemon/service/service.h"
#include "daemon/service/systemd.h"

namespace transom::service {
namespace {

using namespace std::chrono_literals;

volatile sig_atomic_t terminated = 0;

// Puts a file there that is empty and takes no writes. There may be no /dev/null.
void plug(int number) {
  std::array<int, 2> ends = {};
  posix::check(pipe(ends.data()), "pipe");
  if (ends[0] != number) dup2(ends[0], number);
  for (const int end : ends) {
    if (end != number) close(end);
  }
}

// The caller may be any guest, with whatever limits, signal state and descriptors it had.
void shed_inheritance(bool close_descriptors) {
  if (close_descriptors) closefrom(STDERR_FILENO + 1);
  // Nothing of the daemon's may land on a standard descriptor that the caller had closed.
  for (int number = 0; number <= STDERR_FILENO; ++number) {
    if (fcntl(number, F_GETFD) < 0) plug(number);
  }
  umask(022);
  for (const auto resource : {RLIMIT_NOFILE, RLIMIT_AS, RLIMIT_DATA, RLIMIT_FSIZE, RLIMIT_CPU, RLIMIT_NPROC}) {
    rlimit limit = {};
    getrlimit(resource, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(resource, &limit);
  }
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 16 << 20);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);

  // SIGIO comes if somebody opens a file for writing in the instant for which the daemon leases it.
  for (const int number : {SIGPIPE, SIGXFSZ, SIGIO}) signal(number, SIG_IGN);
  for (const int number : {SIGTERM, SIGINT}) signal(number, [](int) { terminated = 1; });
  signal(SIGCHLD, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
}

// Whoever can rename things in a private cache can run code as its user.
void require_own_directory(const std::string& path) {
  struct stat status = {};
  posix::check(stat(path.c_str(), &status), path);
  if (!S_ISDIR(status.st_mode)) throw std::runtime_error(path + " is not a directory");
  if (status.st_uid != geteuid()) throw std::runtime_error(path + " belongs to another user");
  if ((status.st_mode & S_IWOTH) != 0) throw std::runtime_error(path + " is writable by everyone");
}

// Empty if another daemon serves the cache.
posix::Descriptor take_lock(const Place& place) {
  // A daemon that holds the lock and does not answer is about to listen, or about to exit.
  for (const auto deadline = Clock::now() + 30s; Clock::now() < deadline; std::this_thread::sleep_for(5ms)) {
    for (const std::string& path : {place.root, place.daemon_directory()}) {
      posix::make_directories(path, place.system ? 0755 : 0700);
      require_own_directory(path);
    }
    posix::Descriptor lock = posix::open_file(place.daemon_directory() + "/lock", O_RDWR | O_CREAT, 0600);
    if (flock(lock.get(), LOCK_EX | LOCK_NB) == 0) return lock;
    if (errno != EWOULDBLOCK) posix::check(-1, "cannot lock " + place.daemon_directory());
    if (!place.system && posix::connect_to(place.socket)) return {};
  }
  throw std::runtime_error("another daemon holds " + place.daemon_directory() + "/lock");
}

// Returns in the child. The parent exits once the child has written to the descriptor, or has died.
posix::Descriptor fork_daemon() {
  std::array<int, 2> ends = {};
  posix::check(pipe2(ends.data(), O_CLOEXEC), "pipe");
  const posix::Descriptor reader(ends[0]);
  if (posix::check(fork(), "fork") == 0) return posix::Descriptor(ends[1]);
  close(ends[1]);
  char ready = 0;
  int status = 0;
  // A child that failed has said why. One that was killed is like any dead daemon: the caller starts another.
  if (read(reader.get(), &ready, 1) != 1) wait(&status);
  _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 0);
}

void leave_caller(const posix::Descriptor& parent, const posix::Descriptor& log_file) {
  setsid();
  std::ignore = chdir("/");
  for (int number = 0; number <= STDERR_FILENO; ++number) plug(number);
  if (log_file) dup2(log_file.get(), STDERR_FILENO);
  std::ignore = write(parent.get(), "", 1);
}

posix::Descriptor open_log(const Place& place) {
  const std::string path = place.daemon_directory() + "/log";
  return posix::Descriptor(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600));
}

bool is_at(const posix::Descriptor& file, const std::string& path) {
  struct stat status = {};
  return stat(path.c_str(), &status) == 0 && posix::same_file(status, posix::status_of(file));
}

}  // namespace

void run_daemon(const StartOptions& options) {
  const Place& place = options.place;
  // What is public is decided by what the daemon can open.
  if (place.system && geteuid() == 0) throw std::runtime_error("the system service must not run as root");
  const bool activated = place.system && systemd::is_socket_activated();
  shed_inheritance(!activated);
  const posix::Descriptor lock = take_lock(place);
  if (!lock && options.detach) _exit(0);
  if (!lock) throw std::runtime_error("a daemon already serves " + place.root);
  posix::Descriptor parent = options.detach ? fork_daemon() : posix::Descriptor();
  posix::Descriptor listener =
      activated ? posix::Descriptor(systemd::kListener) : posix::listen_at(place.socket);
  if (parent) leave_caller(std::exchange(parent, {}), open_log(place));

  // Once the lock has been deleted with the rest of the cache, another daemon may be writing there.
  const auto is_writer = [&, path = place.daemon_directory() + "/lock"] { return is_at(lock, path); };
  Service service(place, options.settings, is_writer);
  service.server().listen(std::move(listener));
  if (activated) {
    for (posix::Descriptor& carrier : systemd::stored_descriptors())
      service.server().welcome(std::move(carrier));
    service.server().on_carrier(systemd::store_descriptor);
    systemd::notify("READY=1");
  }
  for (auto last_check = Clock::now(); terminated == 0 && !service.was_told_to_stop();) {
    service.step();
    if (Clock::now() - last_check < 1s) continue;
    last_check = Clock::now();
    if (activated) systemd::notify("WATCHDOG=1");
    if (options.idle_limit != 0s && service.idle_time() >= options.idle_limit) break;
    if (!is_writer()) {
      // systemd's socket outlives the daemon. A private one is gone, and those still connected cannot come
      // back.
      if (activated || service.idle_time() >= 1s) break;
    } else if (!activated && !posix::exists(place.socket)) {
      service.server().listen(posix::listen_at(place.socket));
    }
  }
  if (!activated && is_writer()) unlink(place.socket.c_str());
  service.finish();
  // Demands may be stuck on a client's file system. Their clients will ask the next daemon.
  _exit(0);
}

void run_in_memory_daemon(std::chrono::seconds linger) {
  constexpr cache::Party kOnlyParty = cache::container_party(0);
  shed_inheritance(true);
  posix::Descriptor first(posix::check(dup(STDIN_FILENO), "dup"));
  posix::Descriptor listener(posix::check(dup(STDOUT_FILENO), "dup"));
  posix::Descriptor parent = fork_daemon();
  Service service({}, {}, [] { return true; });
  Server& server = service.server();
  server.admit(std::move(first), kOnlyParty);
  welcome_neighbours(std::move(listener),
                     [&](posix::Descriptor socket) { server.admit(std::move(socket), kOnlyParty); });
  leave_caller(std::exchange(parent, {}), {});
  for (auto last_used = Clock::now(); terminated == 0;) {
    service.step();
    if (server.connections() != 0) {
      last_used = Clock::now();
    } else if (Clock::now() - last_used >= linger) {
      break;
    }
  }
  _exit(0);
}

}  // namespace transom::service
