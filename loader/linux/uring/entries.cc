#include "loader/linux/uring/entries.h"

#include <fcntl.h>
#include <linux/io_uring.h>
#include <linux/limits.h>
#include <linux/openat2.h>
#include <sys/mman.h>

#include <tuple>

#include "loader/base/host.h"
#include "loader/base/rootfs.h"
#include "loader/cache/access.h"
#include "loader/linux/epoll_event.h"
#include "loader/linux/extensible.h"
#include "loader/linux/kernel_writes.h"
#include "loader/linux/memory_files.h"
#include "loader/linux/open_flags.h"
#include "loader/linux/procfs.h"
#include "loader/memory/memory.h"
#include "loader/runtime/process.h"

namespace transom::os {

using EntryBytes = std::array<uint64_t, sizeof(io_uring_sqe) / sizeof(uint64_t)>;

struct Edit {
  uint64_t address;
  EntryBytes original;
  EntryBytes converted = {};
  // What the converted entry may point to.
  open_how how = {};
  epoll_event event = {};
  std::array<char*, 2> paths = {};
  Edit* next = nullptr;
};

namespace {

constexpr uint8_t kWaitId = 50;  // newer than the headers may be
constexpr uint64_t kSmallSize = 256;

void lend_results(const io_uring_sqe& entry) {
  switch (entry.opcode) {
    case IORING_OP_READ:
    case IORING_OP_RECV: return lend_buffer(entry.addr, entry.len);
    case IORING_OP_READV: return lend_vector(entry.addr, entry.len);
    case IORING_OP_RECVMSG: return lend_message(entry.addr);
    case IORING_OP_PROVIDE_BUFFERS:
      return lend_buffer(entry.addr, uint64_t{entry.len} * static_cast<uint16_t>(entry.fd));
    case IORING_OP_FILES_UPDATE: return lend_buffer(entry.addr, entry.len * sizeof(int));
    case IORING_OP_GETXATTR:
    case IORING_OP_FGETXATTR: return lend_buffer(entry.addr2, entry.len);
    case IORING_OP_ACCEPT: lend_buffer(entry.addr, kSmallSize); [[fallthrough]];
    case IORING_OP_STATX:
    case kWaitId: return lend_buffer(entry.addr2, kSmallSize);
    case IORING_OP_SENDMSG:
    case IORING_OP_SENDMSG_ZC: return before_sending(entry.addr, 1);
    default: return;
  }
}

// To the rootfs, or from /proc/self/exe to the guest's program.
void redirect(__u64& address, int directory, bool follow, Edit& edit) {
  char given[PATH_MAX];
  if (copy_string_from_guest(given, address, sizeof given) < 0) return;
  Path storage;
  const char* path = follow ? linked_program(directory, given, storage) : nullptr;
  if (path == nullptr) path = in_rootfs(runtime::process.options.rootfs, given, follow, storage);
  if (path != given) address = to_address(edit.paths[edit.paths[0] != nullptr ? 1 : 0] = duplicate(path));
}

void convert_advice(io_uring_sqe& entry) {
  const uint64_t size = align_up(entry.off != 0 ? entry.off : entry.len, kGuestPageSize);
  if (size % host.page_size != 0) {
    // The advice would reach the rest of a host page. This has the kernel refuse it.
    entry.addr |= 1;
  } else if (memory::discards_contents(static_cast<int>(entry.fadvise_advice)) &&
             entry.addr < kGuestAddressLimit) {
    memory::code_changed({entry.addr, entry.addr + std::min(size, kGuestAddressLimit)});
  }
}

// What cannot be read is left for the kernel to refuse.
void convert(io_uring_sqe& entry, Edit& edit) {
  switch (entry.opcode) {
    case IORING_OP_OPENAT:
      entry.open_flags = exchange_open_flags(entry.open_flags);
      return redirect(entry.addr, entry.fd, (entry.open_flags & O_NOFOLLOW) == 0, edit);
    case IORING_OP_OPENAT2:
      if (read_extensible(edit.how, entry.addr2, entry.len, sizeof edit.how) != 0) return;
      edit.how.flags = exchange_open_flags(edit.how.flags);
      entry.addr2 = to_address(&edit.how);
      entry.len = sizeof edit.how;
      if (edit.how.resolve == 0) redirect(entry.addr, entry.fd, (edit.how.flags & O_NOFOLLOW) == 0, edit);
      return;
    case IORING_OP_EPOLL_CTL:
      if (const auto event = read_guest<GuestEpollEvent>(entry.addr)) {
        edit.event = event->for_host();
        entry.addr = to_address(&edit.event);
      }
      return;
    case IORING_OP_STATX:
      return redirect(entry.addr, entry.fd, (entry.statx_flags & AT_SYMLINK_NOFOLLOW) == 0, edit);
    case IORING_OP_RENAMEAT:
    case IORING_OP_LINKAT: redirect(entry.addr, entry.fd, false, edit); [[fallthrough]];
    case IORING_OP_SYMLINKAT: return redirect(entry.addr2, AT_FDCWD, false, edit);
    case IORING_OP_UNLINKAT:
    case IORING_OP_MKDIRAT: return redirect(entry.addr, entry.fd, false, edit);
    case IORING_OP_GETXATTR:
    case IORING_OP_SETXATTR: return redirect(entry.addr3, AT_FDCWD, true, edit);
    case IORING_OP_CLOSE:
      if (cache::holds_descriptor(entry.fd)) entry.fd = -1;
      return;
    case IORING_OP_MADVISE: return convert_advice(entry);
    default:
      if (entry.opcode >= kOperationLimit) entry.opcode = UINT8_MAX;
  }
}

}  // namespace

ConvertedEntries::ConvertedEntries(const Claim& claim) {
  Edit* edit = nullptr;
  for (uint32_t i = 0; i < claim.count; ++i) {
    const uint64_t address = claim.address_of(i);
    io_uring_sqe entry;
    if (address == 0 || !copy_from_guest(&entry, address, sizeof entry)) continue;
    lend_results(entry);
    if (edit == nullptr) edit = create<Edit>(address, EntryBytes{});
    edit->address = address;
    std::memcpy(&edit->original, &entry, sizeof entry);
    convert(entry, *edit);
    std::memcpy(&edit->converted, &entry, sizeof entry);
    if (edit->converted == edit->original) continue;
    edit->next = edits_;
    edits_ = std::exchange(edit, nullptr);
  }
  if (edit != nullptr) destroy(edit);
  // Only now, since the queue may name an entry twice.
  for (edit = edits_; edit != nullptr; edit = edit->next)
    std::ignore = write_guest(edit->address, edit->converted);
}

ConvertedEntries::~ConvertedEntries() {
  while (edits_ != nullptr) {
    // Another thread may have filled the slot again.
    if (read_guest<EntryBytes>(edits_->address) == edits_->converted)
      std::ignore = write_guest(edits_->address, edits_->original);
    for (char* path : edits_->paths) release(path, path != nullptr ? std::strlen(path) + 1 : 0);
    destroy(std::exchange(edits_, edits_->next));
  }
}

}  // namespace transom::os
