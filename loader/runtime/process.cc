#include "loader/runtime/process.h"

#include <fcntl.h>
#include <unistd.h>

#include "loader/base/descriptor.h"
#include "loader/base/heap.h"
#include "loader/base/message.h"
#include "loader/base/statistics.h"
#include "loader/cache/access.h"
#include "loader/cache/location.h"
#include "loader/cache/own_descriptors.h"

namespace transom::runtime {
namespace {

constinit std::atomic<const char*> resolved_program = nullptr;

void resolve_program(int fd) {
  Path target;
  const bool found = read_link(Text<48>("/proc/thread-self/fd/", fd).c_str(), target);
  resolved_program = found ? duplicate(target.view()) : cache::absolute_path(process.program);
}

}  // namespace

void set_program(const char* path, int fd) {
  process.program = duplicate(path);
  // Few programs ask, so a path that will mean the same later is resolved then.
  if (path[0] != '/' || after_prefix(path, "/dev/") != nullptr || after_prefix(path, "/proc/") != nullptr) {
    resolve_program(fd);
  }
}

const char* executable_path() {
  if (resolved_program != nullptr) return resolved_program;
  cache::with_own_descriptors(-1, [] {
    resolve_program(Descriptor::open(process.program, O_PATH).get());
    return 0L;
  });
  return resolved_program;
}

void before_exit() {
  if (!process.options.stats) return;
  const Statistics& all = statistics;
  const Message line(process.program, ": modules=", all.modules.load(), " memo_hits=", all.memo_hits.load(),
                     " daemon_calls=", all.daemon_calls.load(), " translations=", all.translations.load(),
                     " side_threads=", all.side_threads.load(), " lookup_misses=", all.lookup_misses.load(),
                     " generated_units=", all.generated_units.load(),
                     " invalidations=", all.invalidations.load(), " shortcuts=", all.shortcuts.load(),
                     " variant_switches=", all.variant_switches.load(),
                     " misaligned_accesses=", all.misaligned_accesses.load());
  const int kept = cache::held().descriptors[cache::Held::kStandardError];
  write_message(line.view(), kept >= 0 ? kept : STDERR_FILENO);
}

}  // namespace transom::runtime
