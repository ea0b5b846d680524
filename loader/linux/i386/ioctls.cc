// Only a driver knows its requests' structures. So one that is not listed here fails, as if no driver knew it.
#include <asm/ioctls.h>
#include <asm/sockios.h>
#include <asm/termbits.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/if_tun.h>
#include <linux/kd.h>
#include <linux/loop.h>
#include <linux/nsfs.h>
#include <linux/random.h>
#include <linux/sockios.h>
#include <linux/vt.h>

#include <algorithm>

#include "loader/linux/guest_stat.h"
#include "loader/linux/i386/calls.h"
#include "loader/linux/i386/conversion.h"
#include "loader/linux/unsupported.h"

namespace transom::os::i386 {
namespace {

// A run of requests that are converted alike.
struct Requests {
  uint32_t first;
  uint32_t last;
  Argument argument = {};
  uint32_t wide_first = first;
};

constexpr Requests one(uint32_t request, Argument argument = {}) { return {request, request, argument}; }

// Its number holds the size of a long.
constexpr Requests resized(uint32_t request, Argument argument = {}) {
  const uint32_t narrow = (request & ~IOCSIZE_MASK) | sizeof(uint32_t) << IOCSIZE_SHIFT;
  return {narrow, narrow, argument, request};
}

// The first that matches counts.
constexpr Requests kRequests[] = {
    // Terminals, and what every file takes.
    one(TIOCGSERIAL, out(kSerialPort)),
    one(TIOCSSERIAL, in(kSerialPort)),
    {TCGETS, TIOCSERCONFIG},
    one(TIOCGLCKTRMIOS),
    one(TIOCSLCKTRMIOS),
    one(TIOCSERGETLSR),
    {TIOCMIWAIT, FIOQSIZE},
    one(TCGETS2),
    {TCSETS2, TCSETSF2},
    one(TIOCGPTN),
    one(TIOCSPTLCK),
    one(TIOCGDEV),
    one(TIOCSIG),
    {TIOCGPKT, TIOCGEXCL},
    one(KDGKBTYPE),
    {KDSETMODE, KDGETMODE},
    {KDGKBMODE, KDSKBMODE},
    {VT_OPENQRY, VT_RESIZEX},
    // Sockets and interfaces.
    {FIOSETOWN, SIOCATMARK},
    {SIOCGSTAMP_OLD, SIOCGSTAMPNS_OLD, out(kTime)},
    {SIOCGSTAMP_NEW, SIOCGSTAMPNS_NEW},
    one(SIOCOUTQNSD),
    {SIOCGIFNAME, SIOCSIFLINK, both(kInterface)},
    {SIOCGIFFLAGS, SIOCGIFCOUNT, both(kInterface)},
    {SIOCGIFTXQLEN, SIOCSIFTXQLEN, both(kInterface)},
    {SIOCGMIIPHY, SIOCSMIIREG, both(kInterface)},
    {SIOCDARP, SIOCSARP},
    one(SIOCGIFMAP, both(kInterfaceMap)),
    one(SIOCSIFMAP, in(kInterfaceMap)),
    {SIOCSHWTSTAMP, SIOCGHWTSTAMP, in(kInterfaceData)},
    {SIOCBRADDBR, SIOCBRDELBR},
    {SIOCBRADDIF, SIOCBRDELIF, in(kInterface)},
    one(TUNSETIFF, both(kInterface)),
    one(TUNGETIFF, both(kInterface)),
    {TUNSETPERSIST, TUNSETGROUP},
    one(TUNGETFEATURES),
    one(TUNSETOFFLOAD),
    // Files and file systems.
    {FIBMAP, FIGETBSZ},
    resized(FS_IOC_GETFLAGS),
    resized(FS_IOC_SETFLAGS),
    resized(FS_IOC_GETVERSION),
    resized(FS_IOC_SETVERSION),
    one(FS_IOC_FIEMAP),
    one(FS_IOC_FSGETXATTR),
    one(FS_IOC_FSSETXATTR),
    one(FS_IOC_GETFSLABEL),
    one(FICLONE),
    one(FICLONERANGE),
    one(FIDEDUPERANGE),
    {FIFREEZE, FITHAW},
    one(FITRIM),
    {NS_GET_USERNS, NS_GET_OWNER_UID},
    // Devices.
    one(BLKGETSIZE, out(kWord)),
    one(BLKRAGET, out(kLong)),
    one(BLKFRAGET, out(kLong)),
    {BLKROSET, BLKSSZGET},
    resized(BLKBSZGET),
    resized(BLKBSZSET),
    resized(BLKGETSIZE64),
    {BLKDISCARD, BLKZEROOUT},
    {LOOP_SET_FD, LOOP_CLR_FD},
    {LOOP_SET_STATUS64, LOOP_CONFIGURE},
    {LOOP_CTL_ADD, LOOP_CTL_GET_FREE},
    one(RNDGETENTCNT),
    one(RNDADDTOENTCNT),
    one(RNDADDENTROPY),
};

int family_of(int socket) {
  constexpr int kSocketLevel = 1;
  constexpr int kDomain = 39;
  int family = 0;
  int size = sizeof family;
  sys(SYS_getsockopt, socket, kSocketLevel, kDomain, &family, &size);
  return family;
}

// These requests have other structures for IPv6.
bool depends_on_family(uint32_t request) {
  return request == SIOCADDRT || request == SIOCDELRT || request == SIOCSIFADDR || request == SIOCDIFADDR ||
         request == SIOCSIFDSTADDR;
}

long list_interfaces(int fd, Address address) {
  constexpr size_t kNarrowSize = 32;
  constexpr size_t kWideSize = 40;
  constexpr size_t kMostInterfaces = 1 << 16;
  struct Narrow {
    int32_t size;
    uint32_t entries;
  };
  const auto given = read_guest<Narrow>(address);
  if (!given) return -EFAULT;
  const size_t capacity = std::min(std::max(given->size, 0) / kNarrowSize, kMostInterfaces) * kWideSize;
  const Scratch entries(capacity);
  struct {
    int64_t size;
    Address entries;
  } list = {static_cast<int64_t>(capacity), given->entries != 0 ? entries.address() : 0};
  if (const long error = wide("ioctl", fd, SIOCGIFCONF, &list)) return error;
  const size_t count = list.size / kWideSize;
  for (size_t i = 0; i < count && given->entries != 0; ++i) {
    if (!copy_to_guest(given->entries + (i * kNarrowSize), entries.get() + (i * kWideSize), kNarrowSize))
      return -EFAULT;
  }
  return answer(0, address, static_cast<int32_t>(count * kNarrowSize));
}

long pass_on(int fd, uint32_t request, Argument how, uint32_t argument) {
  return with_copy(how, argument, [&](uint64_t word) { return wide("ioctl", fd, request, word); });
}

}  // namespace

long sys_ioctl(int fd, uint32_t request, uint32_t argument) {
  constexpr int kInternet6 = 10;
  if (request == SIOCGIFCONF) return list_interfaces(fd, argument);
  if (depends_on_family(request) && family_of(fd) == kInternet6) {
    const bool is_route = request == SIOCADDRT || request == SIOCDELRT;
    return pass_on(fd, request, is_route ? in(kRoute6) : Argument(), argument);
  }
  if (request == SIOCADDRT || request == SIOCDELRT) return pass_on(fd, request, in(kRoute), argument);
  for (const Requests& run : kRequests) {
    if (request >= run.first && request <= run.last)
      return pass_on(fd, run.wide_first + (request - run.first), run.argument, argument);
  }
  if (GuestStat unused; wide("fstat", fd, &unused) == -EBADF) return -EBADF;
  note_missing_ioctl(request);
  return -ENOTTY;
}

}  // namespace transom::os::i386
