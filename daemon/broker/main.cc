// transom-broker: the privileged part of the service, which gives containers their way to the daemon.
#include <fcntl.h>
#include <getopt.h>
#include <linux/futex.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <thread>

#include "daemon/broker/door.h"
#include "daemon/posix/files.h"
#include "loader/abi/broker.h"
#include "loader/abi/version.h"

namespace {

using namespace transom;  // NOLINT(google-build-using-namespace)
using namespace std::chrono_literals;

constexpr const char* kHelp = R"(Usage: transom-broker [OPTION...]
Pass the connections of x86-64 programs in containers and chroots to Transom's system daemon.
It needs CAP_SYS_ADMIN and CAP_SYS_PTRACE. systemd starts it.

  --loader FILE  the loader that binfmt_misc runs (default: /usr/bin/transom)
  --socket PATH  the daemon's socket (default: /run/transom/socket)
  --help, --version
)";

// Any process can move a waiter to another futex, so none waits for long. True if it was woken.
bool wait_at(const char* word) {
  const timespec limit = {1, 0};
  if (syscall(SYS_futex, word, FUTEX_WAIT, 0, &limit) == 0) return true;
  if (errno != ETIMEDOUT && errno != EINTR) posix::check(-1, "cannot wait on the loader's file");
  return false;
}

[[noreturn]] void serve(const std::string& loader, const std::string& socket) {
  void* page = mmap(nullptr, 1, PROT_READ, MAP_SHARED, posix::open_file(loader, O_RDONLY).get(), 0);
  if (page == MAP_FAILED) posix::check(-1, loader);
  const char* header = static_cast<const char*>(page);
  // Each container has a thread, and an arena of its own would outlive it.
  mallopt(M_ARENA_MAX, 1);
  // Loaders from before an upgrade ring in a file that has been replaced.
  broker::open_doors(broker::Where::kEverywhere, socket);
  std::thread([header] {
    while (true) wait_at(header + abi::kPresenceOffset);
  }).detach();
  while (true) {
    if (!wait_at(header + abi::kBellOffset)) continue;
    const auto start = std::chrono::steady_clock::now();
    broker::open_doors(broker::Where::kWhereWanted, socket);
    // However often it is rung, looking takes a quarter of one core at most.
    std::this_thread::sleep_for(
        std::min<std::chrono::nanoseconds>(3 * (std::chrono::steady_clock::now() - start), 500ms));
  }
}

int run(int count, char** arguments) {
  static constexpr std::array<option, 5> kOptions = {{{"loader", required_argument, nullptr, 'l'},
                                                      {"socket", required_argument, nullptr, 's'},
                                                      {"help", no_argument, nullptr, 'h'},
                                                      {"version", no_argument, nullptr, 'V'},
                                                      {}}};
  std::string loader = "/usr/bin/transom";
  std::string socket = abi::kSystemSocket;
  for (int letter = 0; (letter = getopt_long(count, arguments, "h", kOptions.data(), nullptr)) != -1;) {
    switch (letter) {
      case 'l': loader = optarg; break;
      case 's': socket = optarg; break;
      case 'h': std::fputs(kHelp, stdout); return 0;
      case 'V': std::printf("transom-broker %s\n", kVersion); return 0;
      default: return 2;
    }
  }
  if (optind == count) serve(loader, socket);
  std::fputs(kHelp, stderr);
  return 2;
}

}  // namespace

int main(int count, char** arguments) {
  try {
    return run(count, arguments);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "transom-broker: %s\n", posix::printable(error.what()).c_str());
    _exit(1);
  }
}
