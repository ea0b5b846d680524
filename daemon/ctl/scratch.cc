#include "daemon/ctl/scratch.h"

#include <sys/stat.h>
#include <sys/wait.h>

#include <array>
#include <cstdlib>
#include <filesystem>

namespace transom::ctl {

Scratch::Scratch() {
  const char* chosen = std::getenv("TMPDIR");
  const std::string parent = chosen != nullptr && *chosen != '\0' ? chosen : "/var/tmp";
  path_ = std::filesystem::absolute(parent) / "transom-XXXXXX";
  if (mkdtemp(path_.data()) == nullptr) posix::check(-1, "cannot create a folder in " + parent);
  // What other programs write inside must stay readable if this one turns into the cache's owner.
  umask(022);
  // Those programs inherit the pipe, so the folder outlasts them too.
  std::array<int, 2> ends = {};
  posix::check(pipe(ends.data()), "pipe");
  const posix::Descriptor reader(ends[0]);
  lifeline_ = posix::Descriptor(ends[1]);
  cleaner_ = posix::check(fork(), "fork");
  if (cleaner_ != 0) return;
  setsid();
  dup2(reader.get(), STDIN_FILENO);
  closefrom(STDOUT_FILENO);
  char byte = 0;
  std::ignore = read(STDIN_FILENO, &byte, 1);
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
  _exit(0);
}

Scratch::~Scratch() {
  // A credential helper may have left an agent behind that holds the pipe.
  std::ignore = write(lifeline_.get(), "", 1);
  waitpid(cleaner_, nullptr, 0);
}

}  // namespace transom::ctl
