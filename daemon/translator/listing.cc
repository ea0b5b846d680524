#include "daemon/translator/listing.h"

#include <Zydis/Disassembler.h>
#include <fmt/core.h>

#include <unordered_map>

#include "daemon/frontend/zydis_mode.h"
#include "daemon/translator/pipeline.h"
#include "ir/printer.h"
#include "ir/verifier.h"

namespace transom::translator {
namespace {

std::string disassemble(const frontend::GuestCode& code, uint64_t address) {
  const auto bytes = frontend::bytes_at(code.executable, address);
  ZydisDisassembledInstruction instruction;
  const ZyanStatus status =
      ZydisDisassembleIntel(frontend::zydis_mode(code.mode), address, bytes.data(), bytes.size(), &instruction);
  if (!ZYAN_SUCCESS(status)) return "(no instruction)";
  std::string text = instruction.text;
  for (size_t at = 0; (at = text.find("0x0", at)) != std::string::npos; at += 2) {
    while (text[at + 2] == '0' && std::isxdigit(text[at + 3]) != 0) text.erase(at + 2, 1);
  }
  return text;
}

}  // namespace

std::string Listing::guest_text() const {
  std::string text;
  for (const Line& line : guest) text += fmt::format("  {:>6x}  {}\n", line.address, line.text);
  return text;
}

std::string Listing::host_text() const {
  std::unordered_map<uint64_t, const Line*> by_address;
  for (const Line& line : guest) by_address[line.address] = &line;
  std::string text;
  uint64_t previous = 0;
  for (const Line& line : host) {
    const auto origin = by_address.find(line.guest);
    if (line.guest != previous && origin != by_address.end()) {
      text += fmt::format("  {:>6x}  {:<40} ; {:x}  {}\n", line.address, line.text, line.guest,
                          origin->second->text);
    } else {
      text += fmt::format("  {:>6x}  {}\n", line.address, line.text);
    }
    previous = line.guest;
  }
  return text;
}

Listing list_function(const frontend::GuestCode& code, uint64_t address, abi::Variant variant, abi::Scope scope,
                      bool optimise_addresses) {
  Listing result;
  Pipeline pipeline(frontend::CodeReader{code}, variant, scope,
                    is_optimised(scope) ? Tier::kThorough : Tier::kQuick, optimise_addresses);
  const frontend::GuestFunction& function = pipeline.find({.entry = address});
  for (const frontend::GuestBlock& block : function.blocks) {
    for (const frontend::Instruction& instruction : function.instructions_of(block)) {
      result.guest.push_back({instruction.address, disassemble(code, instruction.address)});
    }
  }
  std::vector<aarch64::HostLine> host;
  pipeline.compile(
      true,
      [&](std::string_view stage, const ir::Function& ir) {
        ir::verify(ir);
        result.stages.push_back({std::string(stage), ir::print(ir), ir::print_graph(ir)});
      },
      &host);
  for (aarch64::HostLine& line : host) result.host.push_back({line.offset, std::move(line.text), line.guest});
  return result;
}

std::string listing(const frontend::GuestCode& code, const Request& request) {
  std::string text;
  for (const uint64_t address : request.wanted) {
    const Listing function = list_function(code, address, request.variant, request.scope);
    text += fmt::format("x86-64:\n{}IR:\n{}AArch64:\n{}", function.guest_text(), function.stages.back().ir,
                        function.host_text());
  }
  return text;
}

}  // namespace transom::translator
