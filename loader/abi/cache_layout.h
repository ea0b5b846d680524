// Where a loader finds an image without asking the daemon.
//
//   cache   = a private cache, which is one store, with BUILD/socket and BUILD/lock for its daemon
//           | the system cache: the stores public/, users/UID/ and containers/NUMBER/
//   store   = sources/MODULE                         the daemon's own copy of a module
//             BUILD/MODULE.VARIANT                   an image (image.h)
//             BUILD/BOOT/IDENTITY.VARIANT            the memo: symbolic links to images, which only the daemon
//             BUILD/BOOT/MODULE.VARIANT              makes, once it has checked the image during this boot
//
// BUILD is kBuildName (build_id.h), BOOT the first kBootNameLength characters of kBootIdPath, and UID the
// effective user, in decimal. A loader opens nothing but memo links.
//
// WHICH CACHE. $TRANSOM_CACHE_DIR is a private cache. Without it, the system cache serves if kSystemSocket
// exists, and otherwise look in the private cache $XDG_CACHE_HOME/transom, or $HOME/.cache/transom. Under
// AT_SECURE look only in the system cache. There, try public/ if root owns the module or the name is a MODULE,
// then users/UID/. No loader can read containers/.
//
// A WARM LAUNCH takes five calls for each module:
//
//   statx(module, "", AT_EMPTY_PATH, kIdentityMask)   identity_of() gives the IDENTITY
//   openat(memo link, O_RDONLY | O_CLOEXEC)
//   fstat(image)                                      its mtime must be kSealTime, to the nanosecond, and in a
//                                                     private cache its owner the effective user
//   mmap(image)                                       as image.h says; ImageView::matches() must then hold
//   close(image)
//
// If a step fails, or the boot id cannot be read, send Op::kOpenFile (protocol.h). To change variant, open the
// link named by the mapped header's MODULE in the same way, or else send Op::kOpenModule. A module of the
// loader's own, such as the vDSO, is found by MODULE too, and sent in a memfd when it is not.
#pragma once

#include <array>
#include <bit>
#include <compare>
#include <cstddef>
#include <cstdint>

#include "loader/abi/variant.h"

namespace transom::abi {

inline constexpr const char* kSystemCache = "/var/cache/transom";
inline constexpr const char* kSystemSocket = "/run/transom/socket";
inline constexpr const char* kBootIdPath = "/proc/sys/kernel/random/boot_id";
inline constexpr size_t kBootNameLength = 18;

// The daemon gives an image this mtime after each write. Any other write or truncation therefore shows.
inline constexpr int64_t kSealTime = 1'000'000'000;

// The SHA-256 of the daemon's copy of a module. A file of up to kWholeCopyLimit bytes is copied as it is.
using ModuleId = std::array<uint8_t, 32>;
inline constexpr uint64_t kWholeCopyLimit = 1 << 20;

struct FileIdentity {
  uint64_t device;
  uint64_t inode;
  uint64_t size;
  uint64_t modified;  // nanoseconds
  uint64_t changed;
  uint64_t mount;  // the unique mount id, for a file system with no device of its own; else 0

  friend auto operator<=>(const FileIdentity&, const FileIdentity&) = default;
};

inline constexpr uint32_t kStatxUniqueMount = 0x4000;                 // STATX_MNT_ID_UNIQUE, of Linux 6.8
inline constexpr uint32_t kIdentityMask = 0x7ff | kStatxUniqueMount;  // and STATX_BASIC_STATS

// `file` is a struct statx that was zeroed before the call: qemu-user leaves stx_mnt_id untouched.
template <typename Statx>
constexpr FileIdentity identity_of(const Statx& file) {
  const auto nanoseconds = [](const auto& time) {
    return (static_cast<uint64_t>(time.tv_sec) * 1'000'000'000) + time.tv_nsec;
  };
  const bool by_mount = file.stx_dev_major == 0 && (file.stx_mask & kStatxUniqueMount) != 0;
  return {.device = uint64_t{file.stx_dev_major} << 32 | file.stx_dev_minor,
          .inode = file.stx_ino,
          .size = file.stx_size,
          .modified = nanoseconds(file.stx_mtime),
          .changed = nanoseconds(file.stx_ctime),
          .mount = by_mount ? file.stx_mnt_id : 0};
}

// Each write_ function returns the end of what it wrote, and adds no terminator.
inline constexpr size_t kMaxLinkName = 112;  // with a terminator
inline constexpr const char* kHexDigits = "0123456789abcdef";

constexpr char* write_name(char* out, const FileIdentity& file) {
  for (const uint64_t field : {file.device, file.inode, file.size, file.modified, file.changed, file.mount}) {
    for (int shift = (63 - std::countl_zero(field | 1)) & ~3; shift >= 0; shift -= 4) {
      *out++ = kHexDigits[(field >> shift) & 15];
    }
    *out++ = '-';
  }
  return out - 1;
}

constexpr char* write_name(char* out, const ModuleId& module) {
  for (const uint8_t byte : module) {
    *out++ = kHexDigits[byte >> 4];
    *out++ = kHexDigits[byte & 15];
  }
  return out;
}

// ".VARIANT": the feature level's number, then s for solo, o for ordered or t for hardware TSO.
// A mode other than the default follows as a number.
inline constexpr std::array kOrderingLetters = {'s', 'o', 't'};
constexpr char* write_suffix(char* out, Variant variant) {
  *out++ = '.';
  *out++ = kHexDigits[static_cast<uint8_t>(variant.level)];
  *out++ = kOrderingLetters[static_cast<uint8_t>(variant.ordering)];
  if (variant.mode != Mode::k64) *out++ = kHexDigits[static_cast<uint8_t>(variant.mode)];
  return out;
}

}  // namespace transom::abi
