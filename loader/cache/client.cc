#include "loader/cache/client.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "loader/abi/code_template.h"
#include "loader/base/host.h"
#include "loader/base/statistics.h"
#include "loader/cache/access.h"
#include "loader/cache/connection.h"
#include "loader/cache/location.h"
#include "loader/cache/own_descriptors.h"

namespace transom::cache {
namespace {

struct Exchange {
  abi::Request request;
  std::span<const uint8_t> payload = {};
  int fd = -1;
  // Sent in a memfd, in place of `fd`.
  std::span<const uint8_t> file_bytes = {};
  Array<uint8_t>* reply = nullptr;
  const ImageUser* use = nullptr;
  abi::Status status = abi::Status::kFailed;
};

bool use_reply(const Exchange& exchange, int image) {
  struct stat file;
  if (exchange.use == nullptr || failed(sys(SYS_fstat, image, &file))) return false;
  OpenImage opened = {image, file.st_dev, file.st_ino};
  if (exchange.reply->size() == sizeof opened.ticket) {
    std::memcpy(&opened.ticket, exchange.reply->begin(), sizeof opened.ticket);
  }
  return (*exchange.use)(opened);
}

long exchange_on(const Channel& channel, Exchange& exchange) {
  Descriptor copy;
  if (const auto bytes = exchange.file_bytes; !bytes.empty()) {
    copy = Descriptor(sys(SYS_memfd_create, "transom", MFD_CLOEXEC));
    sys(SYS_write, copy.get(), bytes.data(), bytes.size());
  }
  exchange.request.abi = abi_id();
  exchange.request.payload_size = exchange.payload.size();
  // A daemon that refuses the request may close early, and has still said why.
  long result =
      channel.send(&exchange.request, sizeof exchange.request, copy.valid() ? copy.get() : exchange.fd);
  if (!failed(result)) result = channel.send(exchange.payload.data(), exchange.payload.size());
  if (failed(result) && result != -EPIPE && result != -ECONNRESET) return result;

  abi::Reply reply;
  Descriptor image;
  if (const long error = channel.receive(&reply, sizeof reply, &image)) return error;
  exchange.reply->resize(reply.payload_size);
  if (const long error = channel.receive(exchange.reply->begin(), reply.payload_size)) return error;
  exchange.status = reply.status;
  if (reply.status == abi::Status::kImage && !use_reply(exchange, image.get()))
    exchange.status = abi::Status::kFailed;
  if (reply.status == abi::Status::kOtherVersion) return -EPROTO;
  return reply.status == abi::Status::kBusy ? -EBUSY : 0;
}

long try_exchange(Exchange& exchange) {
  return converse(exchange.fd, [&](const Channel& channel) { return exchange_on(channel, exchange); });
}

// For a process that can have no new descriptor, and so no new image.
long try_last_resort(Exchange& exchange) {
  struct Turn {};
  static constinit Guarded<Turn> turns;
  if (held().last_resort_owner != sys(SYS_getpid)) return -EMFILE;
  if (exchange.use != nullptr) return 0;
  const auto turn = turns.lock();
  return exchange_on({held().descriptors[Held::kLastResort], [] { return true; }}, exchange);
}

abi::Status call(Exchange exchange) {
  count(statistics.daemon_calls);
  for (Retry retry;;) {
    // That daemon forgets everything once its last connection closes.
    const long error = location().route == Route::kInMemory ? hold_connection() : 0;
    if (failed(error) && error != -EMFILE) fail_to_connect(error);
    long result = try_exchange(exchange);
    if (result == -EMFILE) result = try_last_resort(exchange);
    if (!failed(result)) return exchange.status;
    if (!retry.after(result)) fail_to_connect(result);
  }
}

bool call_for_image(Exchange exchange, const ImageUser& use) {
  Array<uint8_t> reply;
  exchange.reply = &reply;
  exchange.use = &use;
  const abi::Status status = call(exchange);
  reply.reset();
  return status == abi::Status::kImage;
}

template <typename Name>
bool find_in_memo(const Name& name, bool may_be_public, abi::Variant variant, const char* suffix,
                  const ImageUser& use) {
  const Location& chosen = location();
  const char* directory = chosen.directory;
  char link[abi::kMaxLinkName];
  const std::string_view link_name(link, abi::write_suffix(abi::write_name(link, name), variant));
  const auto try_store = [&](const auto&... store) {
    const Path path(store..., '/', build_name(), '/', chosen.boot, '/', link_name, suffix);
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
  if (!chosen.system) return directory != nullptr && try_store(directory);
  return (may_be_public && try_store(abi::kSystemCache, "/public")) ||
         try_store(abi::kSystemCache, "/users/", host.user);
}

template <typename Name>
bool use_memo(const Name& name, bool may_be_public, abi::Variant variant, const ImageUser& use,
              const char* suffix = "") {
  const Location& chosen = location();
  if (chosen.boot.empty() || held().confined || (!chosen.system && chosen.directory == nullptr)) return false;
  return with_own_descriptors(
             -1, [&] { return long{find_in_memo(name, may_be_public, variant, suffix, use)}; }) == 1;
}

}  // namespace

bool use_image_of_file(int fd, const abi::FileIdentity& identity, bool owned_by_root, abi::Variant variant,
                       ImageUser use) {
  return use_memo(identity, owned_by_root, variant, use) ||
         call_for_image({.request = {.op = abi::Op::kOpenFile, .variant = variant}, .fd = fd}, use);
}

bool use_memo_of_module(const ModuleName& module, abi::Variant variant, ImageUser use) {
  return use_memo(module.id, true, variant, use);
}

bool use_image_of_module(const ModuleName& module, abi::Variant variant, ImageUser use) {
  const abi::Request request = {.op = abi::Op::kOpenModule, .variant = variant, .module = module.id};
  return use_memo_of_module(module, variant, use) || call_for_image({request, module.ticket}, use);
}

bool use_image_of_bytes(std::span<const uint8_t> bytes, const ModuleName& module, abi::Variant variant,
                        ImageUser use) {
  return use_image_of_module(module, variant, use) ||
         (file_size_limit() >= bytes.size() &&
          call_for_image({.request = {.op = abi::Op::kOpenFile, .variant = variant}, .file_bytes = bytes},
                         use));
}

bool use_templates(const abi::ModuleId& program, abi::Variant variant, ImageUser use) {
  return use_memo(program, false, variant, use, abi::kTemplateSuffix) ||
         call_for_image({.request = {.op = abi::Op::kOpenTemplates, .variant = variant, .module = program}},
                        use);
}

abi::Status translate(abi::Request request, std::span<const uint8_t> payload, Array<uint8_t>& reply) {
  return call({.request = request, .payload = payload, .reply = &reply});
}

bool report_misaligned(const ModuleName& module, abi::Variant variant, std::span<const uint64_t> sites) {
  Array<uint8_t> payload;
  payload.resize(sizeof module.ticket + sites.size_bytes());
  std::memcpy(payload.begin(), &module.ticket, sizeof module.ticket);
  std::memcpy(payload.begin() + sizeof module.ticket, sites.data(), sites.size_bytes());
  Array<uint8_t> reply;
  Exchange exchange = {.request = {.op = abi::Op::kReportMisaligned, .variant = variant, .module = module.id},
                       .payload = {payload.begin(), payload.size()},
                       .reply = &reply};
  count(statistics.daemon_calls);
  const bool answered = !failed(try_exchange(exchange));
  payload.reset();
  reply.reset();
  return answered;
}

Text<32> name_instruction(std::span<const uint8_t> bytes, abi::Mode mode) {
  Array<uint8_t> reply;
  Exchange exchange = {.request = {.op = abi::Op::kNameInstruction, .variant = {{}, {}, mode}},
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
