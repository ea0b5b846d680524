#include "daemon/service/service.h"

#include <malloc.h>

#include "daemon/cache/build.h"
#include "daemon/service/log.h"
#include "daemon/service/upgrade.h"
#include "daemon/translator/survey.h"

namespace transom::service {
namespace {

using namespace std::chrono_literals;
using abi::Op;
using abi::Status;

// Twice the largest address space that a guest is given, which leaves sums far from overflow.
constexpr uint64_t kAddressLimit = uint64_t{1} << 48;

void check_request(const Incoming& incoming) {
  const abi::Request& request = incoming.request;
  const bool takes_mode = request.op == Op::kTranslateBytes || request.op == Op::kOpenTemplates ||
                          request.op == Op::kNameInstruction;
  if (request.variant.level > abi::kLastLevel || request.variant.ordering > abi::Ordering::kHardwareTso ||
      request.variant.mode > (takes_mode ? abi::Mode::k32Segmented : abi::Mode::k64) ||
      request.scope > abi::Scope::kInstruction) {
    throw cache::Refusal("unknown variant or scope");
  }
  if (request.address >= kAddressLimit || request.base >= kAddressLimit) {
    throw cache::Refusal("the address is outside the address space");
  }
  const bool takes_bytes = request.op == Op::kTranslateBytes || request.op == Op::kNameInstruction ||
                           request.op == Op::kReportMisaligned;
  if (!takes_bytes && !incoming.payload.empty() && incoming.payload.size() != sizeof(abi::Ticket)) {
    throw cache::Refusal("unexpected payload");
  }
}

Response failure(Status status, const std::exception& error) {
  return Response::failure(status, posix::printable(error.what()));
}

// Of a struct of words that other threads count().
template <typename Totals>
Totals copy_of(Totals& totals) {
  std::array<uint64_t, sizeof(Totals) / sizeof(uint64_t)> words;
  for (size_t index = 0; index < words.size(); ++index)
    words[index] = std::atomic_ref(reinterpret_cast<uint64_t*>(&totals)[index]).load(std::memory_order_relaxed);
  return std::bit_cast<Totals>(words);
}

}  // namespace

Service::Service(const Place& place, const Settings& settings, std::function<bool()> is_writer)
    : place_(place),
      counters_(place.saved_counters()),
      cache_({place.root, place.system, settings.cache_size, settings.user_cache_size, std::move(is_writer),
              settings.container_cache_size, place.read_only_view}),
      generated_code_(cache_, counters_),
      library_(cache_, background_, counters_),
      containers_(cache_, library_),
      server_(choose_io_queue(), *this),
      background_(settings.worker_count()),
      demands_(settings.worker_count()) {
  library_.schedule_sweep();
  schedule_upgrade(cache_, library_, background_, counters_);
}

void Service::step() {
  const bool has_background_work = background_.size() != 0;
  if (has_background_work || server_.connections() != 0) last_busy_ = Clock::now();
  server_.step(has_background_work ? 100ms : 1000ms);
  background_.tick();
  if (server_.connections() != 0) last_busy_ = Clock::now();
  if (idle_time() > 20s && idle_time() < 25s) {
    library_.release_modules(0, 0);
    malloc_trim(0);
  }
}

void Service::finish() {
  background_.stop(2s);
  try {
    place_.save(copy_of(counters_));
  } catch (const std::exception& error) {
    log(error.what());
  }
}

void Service::handle(std::shared_ptr<Incoming> incoming, Respond respond) {
  last_busy_ = Clock::now();
  if (!incoming->descriptor && handle_control(*incoming, respond)) return;
  if (Latency* latency = latency_of(incoming->request.op)) {
    respond = [latency, arrival = last_busy_, reply = std::move(respond)](Response response) {
      latency->record((Clock::now() - arrival) / 1us);
      reply(std::move(response));
    };
  }
  const cache::Party party = incoming->party;
  demands_.submit(party, [this, incoming = std::move(incoming), respond = std::move(respond)] {
    try {
      serve(*incoming, respond);
    } catch (const cache::Refusal& error) {
      respond(failure(Status::kRefused, error));
    } catch (const elf::FormatError& error) {
      respond(failure(Status::kRefused, error));
    } catch (const UnknownModule& error) {
      respond(failure(Status::kUnknownModule, error));
    } catch (const std::exception& error) {
      count(counters_.failures);
      log(error.what());
      respond(failure(Status::kFailed, error));
    }
  });
}

void Service::discard(std::shared_ptr<Incoming> incoming, std::function<void()> done) {
  const cache::Party party = incoming->party;
  demands_.submit(party, [incoming = std::move(incoming), done = std::move(done)] {
    incoming->descriptor = {};
    done();
  });
}

// These are answered for any version, so that a new transomctl can stop an old daemon.
bool Service::handle_control(const Incoming& incoming, const Respond& respond) {
  // A container may learn that the daemon is alive, and no more.
  if (cache::is_container(incoming.party)) {
    if (incoming.request.op == Op::kStatus) respond({});
    return incoming.request.op == Op::kStatus;
  }
  switch (incoming.request.op) {
    case Op::kStatus: {
      const Report report = {copy_of(counters_), uses_io_uring_,     server_.connections() - 1,
                             demands_.size(),    background_.size(), background_.progress(),
                             cache_.evictions(), copy_of(latencies_)};
      const auto bytes = posix::bytes_of(report);
      respond({Status::kDone, {bytes.begin(), bytes.end()}});
      return true;
    }
    case Op::kWait: background_.drain([respond] { respond({}); }); return true;
    case Op::kStop:
      // The end of the connection is the reply.
      if (!place_.system || incoming.party == 0 || incoming.party == geteuid()) {
        told_to_stop_ = true;
      } else {
        respond(Response::failure(Status::kRefused, "only root may stop the system service"));
      }
      return true;
    default: return false;
  }
}

void Service::serve(Incoming& incoming, const Respond& respond) {
  if (incoming.request.abi != cache::abi_id()) {
    return respond(Response::failure(Status::kOtherVersion, "the daemon is of another version of Transom"));
  }
  check_request(incoming);
  if (incoming.request.op == Op::kPrewarm && !cache::is_container(incoming.party)) {
    return library_.prewarm(incoming, respond);
  }
  Response response = answer(incoming);
  // The guest may close the file as soon as it has the reply, and expect its locks to go.
  incoming.descriptor = {};
  respond(std::move(response));
}

Response Service::answer(const Incoming& incoming) {
  const Op op = incoming.request.op;
  const bool contained = cache::is_container(incoming.party);
  if (op == Op::kTranslate || op == Op::kTranslateBytes) count(counters_.demands);
  // Neither a JIT nor a container's warm launches may ever fall silent, so they do not hold background work up.
  if (op == Op::kTranslate || op == Op::kReportMisaligned ||
      (!contained && (op == Op::kOpenFile || op == Op::kOpenModule)))
    background_.note_demand();
  switch (op) {
    case Op::kOpenFile: return contained ? containers_.open_file(incoming) : library_.open_file(incoming);
    case Op::kOpenModule: return contained ? containers_.open_module(incoming) : library_.open_module(incoming);
    case Op::kTranslate: return contained ? containers_.translate(incoming) : library_.translate(incoming);
    case Op::kOpenTemplates: return generated_code_.open_templates(incoming);
    case Op::kReportMisaligned:
      return contained ? containers_.report_misaligned(incoming) : library_.report_misaligned(incoming);
    case Op::kTranslateBytes: return {Status::kUnit, generated_code_.translate(incoming)};
    case Op::kNameInstruction: {
      const std::string_view name =
          translator::identify(incoming.payload, incoming.request.variant.mode).mnemonic;
      return {Status::kDone, {name.begin(), name.end()}};
    }
    default: throw cache::Refusal(contained ? "a container may only ask for code" : "unknown request");
  }
}

std::unique_ptr<IoQueue> Service::choose_io_queue() {
  std::unique_ptr<IoQueue> queue = IoQueue::on_io_uring();
  uses_io_uring_ = queue != nullptr;
  return queue ? std::move(queue) : IoQueue::on_poll();
}

Latency* Service::latency_of(Op op) {
  switch (op) {
    case Op::kOpenFile:
    case Op::kOpenModule: return &latencies_.image;
    case Op::kTranslate: return &latencies_.module_code;
    case Op::kTranslateBytes: return &latencies_.generated_code;
    default: return nullptr;
  }
}

}  // namespace transom::service
