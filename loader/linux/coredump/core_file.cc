#include "loader/linux/coredump/core_file.h"

#include <elf.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>

#include "loader/base/descriptor.h"
#include "loader/base/host.h"
#include "loader/linux/coredump/segments.h"
#include "loader/runtime/process.h"

namespace transom::os::coredump {
namespace {

struct Family {
  int id;
  int parent;
  int group;
  int session;
};

// elf_prstatus.
struct ThreadStatus {
  int signal;
  int code_and_error[2];
  int16_t current_signal;
  int16_t padding;
  uint64_t pending;
  uint64_t mask;
  Family family;
  timeval times[4];  // in user code and in the kernel, and the same of its children
  UserRegisters registers;
  uint64_t has_vectors;
};
static_assert(sizeof(ThreadStatus) == 336);

// elf_prpsinfo.
struct ProcessStatus {
  char state[8];
  uint64_t flags;
  uint32_t user;
  uint32_t group;
  Family family;
  char name[16];
  char arguments[80];
};
static_assert(sizeof(ProcessStatus) == 136);

Family family_of(int id) {
  const auto ask = [](long number) { return static_cast<int>(sys(number)); };
  return {id, ask(SYS_getppid), ask(SYS_getpgid), ask(SYS_getsid)};
}

class Bytes {
 public:
  void add(const void* bytes, size_t size) {
    bytes_.resize(bytes_.size() + size);
    std::memcpy(bytes_.end() - size, bytes, size);
  }
  template <typename T>
  void add(const T& value) {
    add(&value, sizeof value);
  }
  void add_note(uint32_t type, const void* bytes, size_t size) {
    const std::string_view owner = type == NT_X86_XSTATE ? "LINUX" : "CORE";
    add(Elf64_Nhdr{static_cast<uint32_t>(owner.size() + 1), static_cast<uint32_t>(size), type});
    add_padded(owner.data(), owner.size() + 1);
    add_padded(bytes, size);
  }

  [[nodiscard]] const char* data() const { return bytes_.begin(); }
  [[nodiscard]] size_t size() const { return bytes_.size(); }

 private:
  void add_padded(const void* bytes, size_t size) {
    add(bytes, size);
    add("\0\0\0", -size % sizeof(uint32_t));
  }

  Array<char> bytes_;
};

void add_thread_status(Bytes& notes, const ThreadImage& thread, int signal) {
  rusage own = {};
  rusage children = {};
  if (thread.id == sys(SYS_getpid)) sys(SYS_getrusage, RUSAGE_SELF, &own);
  sys(SYS_getrusage, RUSAGE_CHILDREN, &children);
  const ThreadStatus status = {signal,
                               {},
                               static_cast<int16_t>(signal),
                               0,
                               0,
                               thread.mask,
                               family_of(thread.id),
                               {own.ru_utime, own.ru_stime, children.ru_utime, children.ru_stime},
                               to_user_registers(thread.registers),
                               thread.has_vectors ? 1U : 0U};
  notes.add_note(NT_PRSTATUS, &status, sizeof status);
}

void add_process_status(Bytes& notes, const Crash& crash) {
  ProcessStatus status = {{0, 'R'},
                          0,
                          static_cast<uint32_t>(sys(SYS_getuid)),
                          static_cast<uint32_t>(sys(SYS_getgid)),
                          family_of(static_cast<int>(sys(SYS_getpid))),
                          {},
                          {}};
  std::memcpy(status.name, crash.name.data(), std::min(crash.name.size(), sizeof status.name - 1));
  std::replace_copy(crash.arguments.data(),
                    crash.arguments.data() + std::min(crash.arguments.size(), sizeof status.arguments - 1),
                    status.arguments, '\0', ' ');
  notes.add_note(NT_PRPSINFO, &status, sizeof status);
}

void add_files(Bytes& notes, std::span<const Segment> segments) {
  Bytes table;
  Bytes names;
  table.add<uint64_t>(segments.size() - std::ranges::count(segments, nullptr, &Segment::file));
  table.add(kGuestPageSize);
  for (const Segment& segment : segments) {
    if (segment.file == nullptr) continue;
    table.add(segment.range);
    table.add(segment.file_offset / kGuestPageSize);
    names.add(segment.file, std::strlen(segment.file) + 1);
  }
  table.add(names.data(), names.size());
  notes.add_note(NT_FILE, table.data(), table.size());
}

Bytes make_notes(const Crash& crash, std::span<const Segment> segments) {
  Bytes notes;
  for (ThreadImage* thread : crash.threads) {
    add_thread_status(notes, *thread, crash.info.si_signo);
    if (thread == crash.threads[0]) {
      add_process_status(notes, crash);
      notes.add_note(NT_SIGINFO, &crash.info, sizeof crash.info);
      notes.add_note(NT_AUXV, runtime::process.auxv.data(), runtime::process.auxv.size_bytes());
      add_files(notes, segments);
    }
    if (!thread->has_vectors) continue;
    notes.add_note(NT_FPREGSET, &thread->vectors.legacy, sizeof thread->vectors.legacy);
    name_components(thread->vectors);
    notes.add_note(NT_X86_XSTATE, &thread->vectors, sizeof thread->vectors);
  }
  return notes;
}

// Holes cost no room, and do not count against the limit.
class Output {
 public:
  Output(int fd, uint64_t limit) : fd_(fd), room_(limit) {}

  [[nodiscard]] bool is_full() const { return room_ == 0; }

  // Leaves a hole for each page that cannot be read.
  void write(Range memory, uint64_t offset) {
    while (!memory.empty() && room_ != 0) {
      long done = sys_retry(SYS_pwrite64, fd_, memory.begin, std::min(memory.size(), room_), offset);
      if (done == -EFAULT) {
        done = static_cast<long>(kGuestPageSize);
      } else if (done <= 0) {
        room_ = 0;
        return;
      } else {
        room_ -= done;
      }
      memory.begin += done, offset += done;
    }
  }

  void write_touched_pages(Range memory, uint64_t offset) {
    constexpr uint64_t kPresentOrSwapped = uint64_t{3} << 62;
    constexpr size_t kBatch = 1024;
    for (uint64_t start = align_down(memory.begin, host.page_size); start < memory.end && room_ != 0;
         start += kBatch * host.page_size) {
      uint64_t entries[kBatch];
      std::ranges::fill(entries, kPresentOrSwapped);
      sys_retry(SYS_pread64, page_map_.get(), entries, sizeof entries,
                start / host.page_size * sizeof(uint64_t));
      for (size_t first = 0, end = 0; first < kBatch; first = ++end) {
        while (end < kBatch && (entries[end] & kPresentOrSwapped) != 0) ++end;
        const Range run =
            memory.intersection({start + (first * host.page_size), start + (end * host.page_size)});
        write(run, offset + (run.begin - memory.begin));
      }
    }
  }

 private:
  int fd_;
  uint64_t room_;
  Descriptor page_map_ = Descriptor::open("/proc/self/pagemap");
};

uint32_t flags_of(int protection) {
  return ((protection & PROT_READ) != 0 ? PF_R : 0) | ((protection & PROT_WRITE) != 0 ? PF_W : 0) |
         ((protection & PROT_EXEC) != 0 ? PF_X : 0);
}

}  // namespace

void write_core(int fd, const Crash& crash) {
  const Array<Segment> all = find_segments();
  const std::span<const Segment> segments(all.begin(), std::min<size_t>(all.size(), PN_XNUM - 2));
  const Bytes notes = make_notes(crash, segments);

  Elf64_Ehdr header = {};
  std::memcpy(header.e_ident, ELFMAG, SELFMAG);
  header.e_ident[EI_CLASS] = ELFCLASS64;
  header.e_ident[EI_DATA] = ELFDATA2LSB;
  header.e_version = header.e_ident[EI_VERSION] = EV_CURRENT;
  header.e_type = ET_CORE;
  header.e_machine = EM_X86_64;
  header.e_phoff = header.e_ehsize = sizeof header;
  header.e_phentsize = sizeof(Elf64_Phdr);
  header.e_phnum = segments.size() + 1;

  Bytes start;
  start.add(header);
  const uint64_t notes_offset = sizeof header + (header.e_phnum * sizeof(Elf64_Phdr));
  start.add(Elf64_Phdr{PT_NOTE, 0, notes_offset, 0, 0, notes.size(), 0, sizeof(uint32_t)});
  const uint64_t memory_offset = align_up(notes_offset + notes.size(), kGuestPageSize);
  uint64_t offset = memory_offset;
  for (const Segment& segment : segments) {
    start.add(Elf64_Phdr{PT_LOAD, flags_of(segment.protection), offset, segment.range.begin, 0,
                         segment.dumped_size, segment.range.size(), kGuestPageSize});
    offset += segment.dumped_size;
  }
  start.add(notes.data(), notes.size());

  Output output(fd, crash.size_limit);
  output.write({to_address(start.data()), to_address(start.data()) + start.size()}, 0);
  offset = memory_offset;
  for (const Segment& segment : segments) {
    const Range memory = {segment.range.begin, segment.range.begin + segment.dumped_size};
    segment.is_anonymous ? output.write_touched_pages(memory, offset) : output.write(memory, offset);
    offset += segment.dumped_size;
  }
  if (!output.is_full()) sys(SYS_ftruncate, fd, offset);
}

}  // namespace transom::os::coredump
