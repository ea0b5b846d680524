// The stages that one function goes through, with the storage that they reuse for the next.
#pragma once

#include "backends/aarch64/backend.h"
#include "daemon/frontend/function_finder.h"
#include "daemon/opdispatcher/callees.h"
#include "daemon/opdispatcher/flag_lookahead.h"
#include "daemon/translator/translator.h"

namespace transom::translator {

class Pipeline {
 public:
  Pipeline(frontend::CodeReader reader, abi::Variant variant, abi::Scope scope, Tier tier,
           bool optimise_addresses = true);

  frontend::CodeReader& reader() { return reader_; }
  [[nodiscard]] size_t code_size() const { return backend_.code_size(); }

  void expect_misaligned(std::span<const uint64_t> sites) { ir_.misaligned_sites = sites; }

  // The result lasts until the next call. What is changed in it is compiled so.
  frontend::GuestFunction& find(frontend::Search search);
  // Adds the function last found to the unit.
  void compile(bool has_run, const Observer& observer = nullptr,
               std::vector<aarch64::HostLine>* listing = nullptr);
  Unit finish();

 private:
  frontend::CodeReader reader_;
  abi::Variant variant_;
  abi::Scope scope_;
  Tier tier_;
  bool is_provisional_;  // the module's thorough translation is to replace it
  // A debugger sees every flag after a single step.
  opdispatcher::FlagLookahead flags_{reader_, scope_ != abi::Scope::kInstruction};
  opdispatcher::Callees callees_{reader_, flags_};
  uint64_t guest_size_ = 0;  // of the functions so far
  frontend::GuestFunction guest_;
  ir::Function ir_;
  aarch64::Backend backend_;
  Unit unit_;
};

}  // namespace transom::translator
