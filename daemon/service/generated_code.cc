#include "daemon/service/generated_code.h"

#include <algorithm>

#include "daemon/cache/client_file.h"
#include "daemon/cache/record.h"

namespace transom::service {
namespace {

constexpr size_t kMaxKeptBytes = 16 << 20;

}  // namespace

std::vector<uint8_t> GeneratedCode::translate(const Incoming& incoming) {
  // With the user in the key, nobody can tell from a quick reply what code another has run.
  const cache::Digest key =
      cache::sha256({posix::bytes_of(incoming.party), posix::bytes_of(incoming.request), incoming.payload});
  {
    const std::scoped_lock lock(mutex_);
    if (const auto found = units_.find(key); found != units_.end()) {
      count(counters_.demand_hits);
      return found->second;
    }
  }
  frontend::GuestCode code;
  code.executable = code.data = {{incoming.request.base, incoming.payload}};
  std::vector<uint8_t> unit = translate_for_process(code, incoming.request, counters_);

  const std::scoped_lock lock(mutex_);
  if (units_.emplace(key, unit).second) {
    oldest_first_.push_back(key);
    bytes_ += unit.size();
  }
  for (; bytes_ > kMaxKeptBytes; oldest_first_.pop_front()) {
    bytes_ -= units_.extract(oldest_first_.front()).mapped().size();
  }
  return unit;
}

std::vector<uint8_t> translate_for_process(const frontend::GuestCode& code, const abi::Request& request,
                                           Counters& counters, std::optional<uint64_t> load_bias) {
  require_code_at(code, request.address - load_bias.value_or(0));
  translator::Unit unit = translator::translate(code, {.variant = request.variant,
                                                       .scope = request.scope,
                                                       .wanted = {&request.address, 1},
                                                       .load_bias = load_bias});
  count_translation(counters, unit);
  return std::move(unit.bytes);
}

void require_code_at(const frontend::GuestCode& code, uint64_t address) {
  if (!cache::has_code_at(code, address)) throw cache::Refusal("the address is outside the code");
}

void count_translation(Counters& counters, const translator::Unit& unit) {
  count(counters.translations);
  count(counters.functions, unit.functions);
  count(counters.guest_instructions, unit.guest_instructions);
}

}  // namespace transom::service
