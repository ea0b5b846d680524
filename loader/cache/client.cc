#include "loader/cache/client.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <ctime>

#include "loader/base/host.h"
#include "loader/base/message.h"
#include "loader/base/statistics.h"
#include "loader/cache/access.h"
#include "loader/cache/connection.h"
#include "loader/cache/location.h"
#include "loader/cache/spare_descriptors.h"

namespace transom::cache {
namespace {

constexpr int kMaxTries = 60;
constexpr int kMaxFailedStarts = 4;
constexpr long kLongestPause = 250'000'000;

struct Exchange {
  abi::Request request;
  std::span<const uint8_t> payload = {};
  int fd = -1;
  Array<uint8_t>* reply = nullptr;
  const ImageUser* use = nullptr;
  abi::Status status = abi::Status::kFailed;
};

long exchange_on(int socket, Exchange& exchange) {
  // A daemon that refuses the request may close early, and has still said why.
  long result = send_all(socket, &exchange.request, sizeof exchange.request, exchange.fd);
  if (!failed(result)) result = send_all(socket, exchange.payload.data(), exchange.payload.size());
  if (failed(result) && result != -EPIPE && result != -ECONNRESET) return result;

  abi::Reply reply;
  Descriptor image;
  result = receive_all(socket, &reply, sizeof reply, &image);
  if (failed(result)) return result;
  exchange.reply->resize(reply.payload_size);
  result = receive_all(socket, exchange.reply->begin(), reply.payload_size);
  if (failed(result)) return result;

  exchange.status = reply.status;
  if (reply.status == abi::Status::kImage) {
    struct stat file;
    if (exchange.use == nullptr || failed(sys(SYS_fstat, image.get(), &file)) ||
        !(*exchange.use)({image.get(), file.st_dev, file.st_ino})) {
      exchange.status = abi::Status::kFailed;
    }
  }
  return 0;
}

long try_exchange(Exchange& exchange) {
  const Descriptor socket = connect();
  return socket.valid() ? exchange_on(socket.get(), exchange) : socket.get();
}

// For a process that can have no new descriptor, and so no new image.
long try_last_resort(Exchange& exchange) {
  static constinit Mutex turn;
  if (held().last_resort_owner != sys(SYS_getpid)) return -EMFILE;
  if (exchange.use != nullptr) return 0;
  const Lock lock(turn);
  return exchange_on(held().descriptors[Held::kLastResort], exchange);
}

abi::Status call(Exchange exchange) {
  exchange.request.abi = abi_id();
  exchange.request.payload_size = exchange.payload.size();
  count(statistics.daemon_calls);
  int failed_starts = 0;
  for (int tries = 1;; ++tries) {
    long result = try_exchange(exchange);
    if (result == -EMFILE) result = with_spare_descriptors(exchange.fd, [&] { return try_exchange(exchange); });
    if (result == -EMFILE) result = try_last_resort(exchange);
    if (!failed(result) && (exchange.status != abi::Status::kBusy || tries == kMaxTries))
      return exchange.status;
    if (result == -ECHILD && ++failed_starts == kMaxFailedStarts) exit_process(kCannotRun);
    const bool lasting = result == -EPERM || result == -EACCES || result == -EMFILE || result == -ENOTDIR ||
                         (result == -ENOENT && tries > kMaxTries / 3);
    if (result == -ECONNRESET && tries == kMaxTries) {
      fatal(kCannotRun, "the daemon ended each of the ", kMaxTries,
            " times that it was asked for the same code");
    }
    if (lasting || tries == kMaxTries) fail_to_connect(result);
    const timespec pause = {0, std::min(long{tries - 1} * tries * 500'000, kLongestPause)};
    sys(SYS_nanosleep, &pause);
  }
}

abi::Status call_for_image(const abi::Request& request, int fd, const ImageUser& use) {
  Array<uint8_t> reply;
  const abi::Status status = call({.request = request, .fd = fd, .reply = &reply, .use = &use});
  reply.reset();
  return status;
}

template <typename Name>
bool use_memo(const Name& name, bool may_be_public, abi::Variant variant, const ImageUser& use) {
  const Location& chosen = location();
  if (chosen.boot.empty() || held().descriptors[Held::kConnection] >= 0) return false;
  char link[abi::kMaxLinkName];
  const std::string_view link_name(link, abi::write_suffix(abi::write_name(link, name), variant));
  const auto try_store = [&](const auto&... store) {
    const Path path(store..., '/', build_name(), '/', chosen.boot, '/', link_name);
    Descriptor image = Descriptor::open(path.c_str());
    struct stat file;
    if (!image.valid() || failed(sys(SYS_fstat, image.get(), &file))) return false;
    if (file.st_mtim.tv_sec != abi::kSealTime || file.st_mtim.tv_nsec != 0) return false;
    if (!chosen.system && file.st_uid != host.user) return false;
    if (!use({image.get(), file.st_dev, file.st_ino})) return false;
    count(statistics.memo_hits);
    close_by_launch(std::move(image));
    return true;
  };
  if (!chosen.system) return chosen.directory != nullptr && try_store(chosen.directory);
  return (may_be_public && try_store(abi::kSystemCache, "/public")) ||
         try_store(abi::kSystemCache, "/users/", host.user);
}

}  // namespace

bool use_image_of_file(int fd, const abi::FileIdentity& identity, bool owned_by_root, abi::Variant variant,
                       ImageUser use) {
  return use_memo(identity, owned_by_root, variant, use) ||
         call_for_image({.op = abi::Op::kOpenFile, .variant = variant}, fd, use) == abi::Status::kImage;
}

bool use_image_of_module(const abi::ModuleId& module, abi::Variant variant, ImageUser use) {
  return use_memo(module, true, variant, use) ||
         call_for_image({.op = abi::Op::kOpenModule, .variant = variant, .module = module}, -1, use) ==
             abi::Status::kImage;
}

bool use_image_of_bytes(std::span<const uint8_t> bytes, const abi::ModuleId& module, abi::Variant variant,
                        ImageUser use) {
  if (use_image_of_module(module, variant, use)) return true;
  if (file_size_limit() < bytes.size()) return false;
  const Descriptor file(sys(SYS_memfd_create, "transom", MFD_CLOEXEC));
  if (!file.valid() || sys(SYS_write, file.get(), bytes.data(), bytes.size()) != std::ssize(bytes))
    return false;
  return call_for_image({.op = abi::Op::kOpenFile, .variant = variant}, file.get(), use) == abi::Status::kImage;
}

abi::Status translate(abi::Request request, std::span<const uint8_t> payload, Array<uint8_t>& reply) {
  return call({.request = request, .payload = payload, .reply = &reply});
}

Text<32> name_instruction(std::span<const uint8_t> bytes) {
  Array<uint8_t> reply;
  Exchange exchange = {.request = {.abi = abi_id(),
                                   .op = abi::Op::kNameInstruction,
                                   .payload_size = static_cast<uint32_t>(bytes.size())},
                       .payload = bytes,
                       .reply = &reply};
  Text<32> name;
  if (!failed(try_exchange(exchange)) && exchange.status == abi::Status::kDone) {
    name.append(std::string_view(reinterpret_cast<const char*>(reply.begin()), reply.size()));
  }
  reply.reset();
  return name;
}

}  // namespace transom::cache
