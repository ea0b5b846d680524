// Shared memory that only this process can write.
//
// A JIT may map one memfd twice, to write through one view and run through the other. Such code can be
// write-protected like private memory, in every view, once there is no other way to the bytes: the process made
// the file, has closed it without handing it on, and has no forked child that still maps it.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <span>

#include "loader/base/array.h"
#include "loader/base/bits.h"
#include "loader/base/function_ref.h"
#include "loader/space/space.h"

namespace transom::code {

// While this is false, before_handing_on(false) has nothing to do. It may be read without the lock.
inline constinit std::atomic<bool> follows_open_files = false;

class GeneratedCode;

struct MemoryFile {
  static constexpr size_t kMaxViews = 4;  // one with more is checked, like any other shared memory

  struct View {
    Range range;
    uint64_t origin;  // where the file's first byte would be
  };

  uint64_t device;
  uint64_t inode;
  int fd;               // as it was made
  bool closed = false;  // under every number
  bool alone = false;
  size_t view_count = 0;
  View views[kMaxViews] = {};

  [[nodiscard]] std::span<const View> mapped() const { return {views, view_count}; }
  [[nodiscard]] bool overlaps(Range range) const {
    return std::ranges::any_of(mapped(), [&](const View& view) { return view.range.overlaps(range); });
  }
};

// A file that is followed here is first OPEN, then CLOSED under every number, and ALONE while no forked child
// maps it. Each move to or from the last state discards the translations of its views.
class Aliases {
 public:
  constexpr Aliases(const memory::Space& space, GeneratedCode& generated)
      : space_(space), generated_(generated) {}

  // The guest has just made this memfd.
  void notice_memory_file(int fd);
  // It has just mapped a file with MAP_SHARED.
  void notice_view(int fd, Range range, uint64_t offset);
  // These addresses are about to be unmapped.
  void drop_views(Range range);
  // They are about to change in some way that is not followed.
  void give_up_views(Range range);

  // Another process may be about to get the guest's descriptors, and if `forking` its mappings.
  void before_handing_on(bool forking);
  // In the child of a fork.
  void give_up_all_views();

  // Looks again at whether the memory here has become this process's alone. It may make system calls.
  void settle_views(uint64_t address);
  [[nodiscard]] bool is_ours_alone(Range range) const;

  // Calls visit with each other range that shows any of the same bytes, in memory that is this process's alone.
  void for_each_alias(Range range, FunctionRef<void(Range)> visit) const;

 private:
  [[nodiscard]] bool may_run(const MemoryFile& file) const;
  bool start_counting_forks();
  [[nodiscard]] bool has_forked_children() const;
  void stop_trusting(MemoryFile& file);
  template <typename Predicate>
  void give_up_if(Predicate predicate);

  const memory::Space& space_;
  GeneratedCode& generated_;
  Array<MemoryFile> files_;
  // A System V segment that is attached before a fork: the kernel then counts the processes that have our
  // mappings.
  long fork_counter_ = -1;
};

}  // namespace transom::code
