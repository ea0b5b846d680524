// Translates code that comes from no file, into templates that its user's later runs can use again. Safe to
// call from many threads.
#pragma once

#include "daemon/service/server.h"
#include "daemon/service/template_files.h"
#include "daemon/translator/translator.h"

namespace transom::service {

class GeneratedCode {
 public:
  GeneratedCode(cache::Cache& cache, Counters& counters) : files_(cache), counters_(counters) {}

  Response open_templates(const Incoming& incoming);
  // The template's record.
  std::vector<uint8_t> translate(const Incoming& incoming);

 private:
  TemplateFiles files_;
  Counters& counters_;
};

// A unit for one process, at its own addresses. Throws cache::Refusal if request.address is not in `code`.
std::vector<uint8_t> translate_for_process(const frontend::GuestCode& code, const abi::Request& request,
                                           Counters& counters);

void require_code_at(const frontend::GuestCode& code, uint64_t address);
void count_translation(Counters& counters, const translator::Unit& unit);

}  // namespace transom::service
