// Translates code that comes from no file. Recent results are kept in memory, by the hash of the request, and
// none reaches the disk: a JIT's output is endless and seldom comes back. Safe to call from many threads.
#pragma once

#include <deque>
#include <map>
#include <mutex>

#include "daemon/cache/digest.h"
#include "daemon/service/server.h"
#include "daemon/translator/translator.h"

namespace transom::service {

class GeneratedCode {
 public:
  explicit GeneratedCode(Counters& counters) : counters_(counters) {}

  std::vector<uint8_t> translate(const Incoming& incoming);

 private:
  Counters& counters_;
  std::mutex mutex_;
  std::map<cache::Digest, std::vector<uint8_t>> units_;
  std::deque<cache::Digest> oldest_first_;
  size_t bytes_ = 0;
};

// A unit for one process, at its own addresses. Throws cache::Refusal if request.address is not in `code`.
std::vector<uint8_t> translate_for_process(const frontend::GuestCode& code, const abi::Request& request,
                                           Counters& counters,
                                           std::optional<uint64_t> load_bias = std::nullopt);

void require_code_at(const frontend::GuestCode& code, uint64_t address);
void count_translation(Counters& counters, const translator::Unit& unit);

}  // namespace transom::service
