// Child processes and scratch files for tests. Whatever goes wrong is thrown as a std::exception.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace transom::test {

#ifdef __x86_64__
inline constexpr bool kHostIsX86 = true;
#else
inline constexpr bool kHostIsX86 = false;
#endif

// The core that QEMU models. An AArch64 host always runs on its own.
enum class Core : uint8_t { kCortexA53, kNeoverseN1, kNeoverseN2 };
inline constexpr std::array kAllCores = {Core::kCortexA53, Core::kNeoverseN1, Core::kNeoverseN2};

struct Command {
  std::vector<std::string> arguments;         // the first is the program's path
  std::vector<std::string> environment = {};  // NAME=VALUE, beside or in place of PATH and LC_ALL=C
  std::string input = {};
  std::string directory = {};
  int timeout_seconds = 120;
  uint64_t file_size_limit = 0;  // the hard one, unless this is 0

  // The rest matter only under Transom.
  Core core = Core::kNeoverseN2;
  std::vector<std::string> loader_options = {};
  // QEMU takes signals only between its blocks. This makes each instruction one.
  bool single_step = false;
  bool with_sve = false;  // and SME, on QEMU's own model rather than `core`
};

struct Outcome {
  std::string out;
  std::string err;
  int status = 0;  // as a shell reports it: the exit code, or 128 + signal
  int signal = 0;
};

// Leads a process group of its own, which is killed if it outlasts its timeout or this object.
class Process {
 public:
  // `prepare` runs in the child, just before the program.
  explicit Process(const Command& command, const std::function<void(Command&)>& prepare = nullptr);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  [[nodiscard]] pid_t pid() const { return pid_; }
  // Returns once the standard output holds `text`.
  void await_output(std::string_view text) const;
  Outcome wait();

 private:
  [[nodiscard]] bool ends_within(int milliseconds) const;

  std::string name_;
  int timeout_seconds_;
  int out_;
  int err_;
  pid_t pid_ = 0;
  int pid_descriptor_ = -1;
};

inline Outcome run_natively(const Command& command) { return Process(command).wait(); }

// A new folder, removed with its contents at the end. Its path is short enough for a socket's address.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string operator/(std::string_view name) const { return path_ + '/' + std::string(name); }

 private:
  std::string path_ = "/tmp/transom-test.XXXXXX";
};

// The absolute path of a `data` dependency, given its path in the workspace: "tests/support/hello".
std::string runfile(std::string_view path);
std::string read_file(const std::string& path);
void write_file(const std::string& path, std::string_view bytes, mode_t mode = 0644);

// Replaces this process with a program.
void execute(std::vector<std::string> arguments);

// Passes on the result of a system call, or throws with `what` and errno if it is negative.
int checked(long result, const std::string& what);

}  // namespace transom::test
