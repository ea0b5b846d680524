#include "daemon/ctl/replace_file.h"

#include <array>
#include <climits>
#include <csignal>

#include "daemon/posix/files.h"

namespace transom::ctl {
namespace {

// The latest draft. Its name is unique, so removing it after it has gone does nothing.
std::array<char, PATH_MAX> draft_path;

void remove_draft_and_die(int number) {
  unlink(draft_path.data());
  signal(number, SIG_DFL);
  raise(number);
}

void remove_on_signal(const std::string& path) {
  draft_path.at(path.copy(draft_path.data(), draft_path.size() - 1)) = '\0';
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE, SIGXCPU}) {
    if (signal(number, remove_draft_and_die) == SIG_IGN) signal(number, SIG_IGN);
  }
}

}  // namespace

void replace_file(const std::string& path, mode_t mode,
                  const std::function<void(const posix::Descriptor&)>& write) {
  posix::Draft draft(path);
  remove_on_signal(draft.draft_path());
  write(draft.file());
  posix::check(fsync(draft.file().get()), path);
  draft.publish(mode);
}

}  // namespace transom::ctl
