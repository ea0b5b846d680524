// Shared memory that only this process can write.
//
// A JIT may map one memfd twice, to write through one view and run through the other. Such code can be
// write-protected like private memory, in every view, while there is no other way to the bytes. The process
// must have made the file, and have no forked child that maps it. And the file must be closed, or else its one
// descriptor must have been used for nothing but mapping.
#pragma once

#include <atomic>
#include <cstdint>
#include <span>

#include "loader/base/array.h"
#include "loader/base/bits.h"
#include "loader/base/function_ref.h"
#include "loader/space/space.h"

namespace transom::code {

// These two may be read without the lock. Whether some file is not closed:
inline constinit std::atomic<bool> follows_open_files = false;
// A bit for each watched descriptor, by the low bits of its number.
inline constinit std::atomic<uint64_t> watched_descriptors = 0;

class GeneratedCode;

struct MemoryFile {
  enum class Reach : uint8_t {
    kWatched,  // open as `fd` at most, and every use of that is seen
    kExposed,  // it may have other descriptors in this process
    kClosed,   // under every number
  };

  uint64_t device;
  uint64_t inode;
  int fd;  // as it was made
  Reach reach = Reach::kWatched;
  bool alone = false;  // each change to it discards the translations of the views
  size_t view_count = 0;
};

class Aliases {
 public:
  constexpr Aliases(const memory::Space& space, GeneratedCode& generated)
      : space_(space), generated_(generated) {}

  // The guest has just made this memfd.
  void notice_memory_file(int fd);
  // It has just mapped a file with MAP_SHARED.
  void notice_view(int fd, Range range, uint64_t offset);
  // These addresses have been unmapped, or mapped anew.
  void drop_views(Range range);
  // They are about to change in some way that is not followed.
  void give_up_views(Range range);

  static bool may_watch(int fd) { return (watched_descriptors >> (fd & 63) & 1) != 0; }
  enum class Use : uint8_t {
    kWriting,  // may change the bytes
    kCopying,  // may make another descriptor in this process
    kLeaving,  // may give one to another process
    kClosing,
    kByChild,  // any of the first three, by a vfork child
  };
  // A system call is about to use the descriptor so; or any descriptor, if it is kAnyDescriptor.
  void before_use(int fd, Use use);
  static constexpr int kAnyDescriptor = -1;
  // The guest has opened this, perhaps through /proc.
  void notice_opened(int fd);

  // A child is about to get the guest's descriptors, and if `forking` mappings of its own.
  void before_handing_on(bool forking);
  // In the child of a fork.
  void give_up_all_views();

  // Looks again at whether the memory here has become this process's alone. It may make system calls.
  void settle_views(uint64_t address);
  [[nodiscard]] bool is_ours_alone(Range range) const;

  // Calls visit with each other range that shows any of the same bytes, in memory that is this process's alone.
  void for_each_alias(Range range, FunctionRef<void(Range)> visit) const;

 private:
  struct View {
    Range range;
    uint64_t origin;  // where the file's first byte would be
    MemoryFile* file;
  };

  // A part of one view whose bytes another shows too.
  struct Overlap {
    Range range;
    uint64_t distance;  // to that other
    const MemoryFile* file;
  };

  void add_view(const View& view);
  [[nodiscard]] std::span<View> views_in(Range range) const;
  [[nodiscard]] MemoryFile* file_at(int fd) const;
  [[nodiscard]] bool may_run(const MemoryFile& file) const;
  bool start_counting_forks();
  [[nodiscard]] bool has_forked_children() const;
  void set_alone(MemoryFile& file, bool alone);
  void expose(MemoryFile& file);
  bool has_been_closed(MemoryFile& file);
  void give_up_if(FunctionRef<bool(MemoryFile&)> predicate);
  void publish_watches() const;

  const memory::Space& space_;
  GeneratedCode& generated_;
  Array<MemoryFile*> files_;
  Array<View> views_;        // ascending
  Array<Overlap> overlaps_;  // each way round; far fewer than the views, as a rule
  // A System V segment that is attached before a fork: the kernel then counts the processes that have our
  // mappings.
  long fork_counter_ = -1;
};

}  // namespace transom::code
