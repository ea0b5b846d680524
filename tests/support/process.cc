#include "tests/support/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <stdexcept>
#include <system_error>

namespace transom::test {
namespace {

// Files rather than pipes, because a daemon that the command starts may outlive it.
int nameless_file() { return checked(open("/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600), "temporary file"); }

std::string read_from_start(int descriptor) {
  std::string bytes;
  std::array<char, 1 << 16> buffer;
  while (const int count = checked(
             pread(descriptor, buffer.data(), buffer.size(), static_cast<off_t>(bytes.size())), "read")) {
    bytes.append(buffer.data(), count);
  }
  return bytes;
}

void write_all(int descriptor, std::string_view bytes, const std::string& name) {
  while (!bytes.empty()) bytes.remove_prefix(checked(write(descriptor, bytes.data(), bytes.size()), name));
}

[[noreturn]] void become(Command command, const std::function<void(Command&)>& prepare) {
  try {
    setpgid(0, 0);
    for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
    const rlimit no_core_files = {};
    setrlimit(RLIMIT_CORE, &no_core_files);
    if (!command.directory.empty()) checked(chdir(command.directory.c_str()), command.directory);
    clearenv();
    setenv("PATH", "/usr/bin:/bin", 1);
    setenv("LC_ALL", "C", 1);
    for (std::string& setting : command.environment) putenv(setting.data());
    if (prepare) prepare(command);
    const rlimit file_size = {command.file_size_limit, command.file_size_limit};
    if (command.file_size_limit != 0) setrlimit(RLIMIT_FSIZE, &file_size);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close_range(3, ~0U, 0);
    execute(command.arguments);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "cannot start the test's command: %s\n", error.what());
  }
  _exit(125);
}

}  // namespace

int checked(long result, const std::string& what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  return static_cast<int>(result);
}

void execute(std::vector<std::string> arguments) {
  std::vector<char*> pointers;
  pointers.reserve(arguments.size() + 1);
  for (std::string& argument : arguments) pointers.push_back(argument.data());
  pointers.push_back(nullptr);
  checked(execvp(pointers[0], pointers.data()), arguments[0]);
}

Process::Process(const Command& command, const std::function<void(Command&)>& prepare)
    : timeout_seconds_(command.timeout_seconds), out_(nameless_file()), err_(nameless_file()) {
  for (const std::string& argument : command.arguments) name_ += argument + ' ';
  const int in = nameless_file();
  write_all(in, command.input, "standard input");
  lseek(in, 0, SEEK_SET);
  pid_ = checked(fork(), "fork");
  if (pid_ == 0) {
    dup2(in, STDIN_FILENO);
    dup2(out_, STDOUT_FILENO);
    dup2(err_, STDERR_FILENO);
    become(command, prepare);
  }
  setpgid(pid_, pid_);
  close(in);
  pid_descriptor_ = checked(syscall(SYS_pidfd_open, pid_, 0), "pidfd_open");
}

Process::~Process() {
  if (pid_ != 0) {
    kill(-pid_, SIGKILL);
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }
  for (const int descriptor : {out_, err_, pid_descriptor_}) close(descriptor);
}

bool Process::ends_within(int milliseconds) const {
  pollfd ending = {.fd = pid_descriptor_, .events = POLLIN, .revents = 0};
  return checked(TEMP_FAILURE_RETRY(poll(&ending, 1, milliseconds)), "poll") > 0;
}

void Process::await_output(std::string_view text) const {
  constexpr int kStepMilliseconds = 10;
  bool ended = false;
  for (int waited = 0; read_from_start(out_).find(text) == std::string::npos; waited += kStepMilliseconds) {
    if (ended || waited > 1000 * timeout_seconds_) {
      throw std::runtime_error(name_ + "never printed " + std::string(text) + "\n" + read_from_start(err_));
    }
    ended = ends_within(kStepMilliseconds);
  }
}

Outcome Process::wait() {
  if (!ends_within(1000 * timeout_seconds_)) {
    throw std::runtime_error(name_ + "did not end in " + std::to_string(timeout_seconds_) + " s\n" +
                             read_from_start(out_).substr(0, 2000) + read_from_start(err_));
  }
  int status = 0;
  checked(waitpid(pid_, &status, 0), "waitpid");
  pid_ = 0;
  const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  return {read_from_start(out_), read_from_start(err_), signal ? 128 + signal : WEXITSTATUS(status), signal};
}

ScratchFolder::ScratchFolder() { checked(mkdtemp(path_.data()) ? 0 : -1, path_); }

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string runfile(std::string_view path) {
  // Bazel starts a test at the root of its runfiles; a tool that is started by hand has them beside it.
  static const std::string root =
      std::getenv("TEST_SRCDIR")
          ? std::filesystem::current_path().string()
          : std::filesystem::read_symlink("/proc/self/exe").string() + ".runfiles/transom";
  return std::filesystem::canonical(root + '/' + std::string(path));
}

std::string read_file(const std::string& path) {
  const int descriptor = checked(open(path.c_str(), O_RDONLY | O_CLOEXEC), path);
  std::string bytes = read_from_start(descriptor);
  close(descriptor);
  return bytes;
}

void write_file(const std::string& path, std::string_view bytes, mode_t mode) {
  const int descriptor = checked(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode), path);
  write_all(descriptor, bytes, path);
  close(descriptor);
}

}  // namespace transom::test
