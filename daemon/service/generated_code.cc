#include "daemon/service/generated_code.h"

#include "daemon/cache/client_file.h"
#include "daemon/cache/record.h"

namespace transom::service {

Response GeneratedCode::open_templates(const Incoming& incoming) {
  return {abi::Status::kImage, {}, files_.file_for(incoming)->open_for_client()};
}

std::vector<uint8_t> GeneratedCode::translate(const Incoming& incoming) {
  const abi::Request& request = incoming.request;
  const abi::CodeWindow code = {request.base, incoming.payload, request.address};
  if (!code.holds(code.entry, 1)) throw cache::Refusal("the address is outside the code");
  const std::shared_ptr<TemplateFile> file = files_.file_for(incoming);
  TemplateFile::Nearest known = file->find(code, request.scope);
  if (known.suits) {
    count(counters_.demand_hits);
    return std::move(known.record);
  }
  std::optional<abi::TemplateView> nearest;
  if (!known.record.empty()) nearest.emplace(*reinterpret_cast<const abi::RecordHeader*>(known.record.data()));
  const templates::Template made = templates::make_template(code, request.variant, request.scope, nearest);
  count_translation(counters_, made.unit);
  if (made.is_reusable) file->add(code, request.scope, made);
  return cache::make_template_record(cache::empty_image({}, request.variant, {}), request.scope, made.unit, 0,
                                     made.trailer);
}

std::vector<uint8_t> translate_for_process(const frontend::GuestCode& code, const abi::Request& request,
                                           Counters& counters) {
  require_code_at(code, request.address - request.base);
  translator::Unit unit = translator::translate(code, {.variant = request.variant,
                                                       .scope = request.scope,
                                                       .wanted = {&request.address, 1},
                                                       .load_bias = request.base});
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
