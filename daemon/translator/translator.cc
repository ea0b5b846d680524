// Decides which functions a request comes to.
#include "daemon/translator/translator.h"

#include <algorithm>
#include <deque>
#include <set>
#include <stdexcept>
#include <unordered_set>

#include "backends/aarch64/unit_writer.h"
#include "daemon/translator/pipeline.h"

namespace transom::translator {
namespace {

class Job {
 public:
  Job(const frontend::GuestCode& code, const Request& request)
      : code_(code),
        request_(request),
        pipeline_(frontend::CodeReader(code, request.load_bias), request.variant, request.scope,
                  request.whole_module ? Tier::kThorough : request.tier) {
    pipeline_.expect_misaligned(request.misaligned_sites);
  }

  Unit run() {
    if (request_.whole_module) {
      whole_module();
    } else {
      on_demand();
    }
    return pipeline_.finish();
  }

 private:
  // One that has run. These are put off to the end, so that they share pages and cache lines.
  struct HotFunction {
    uint64_t entry;
    std::vector<uint64_t> labels;
    std::vector<uint64_t> cold_parts;
  };

  [[nodiscard]] bool must_stop() const {
    if (pipeline_.code_size() > request_.max_code_size) throw UnitTooLarge();
    return request_.should_stop && request_.should_stop();
  }

  const frontend::GuestFunction& find(uint64_t address, std::span<const uint64_t> labels = {}) {
    return pipeline_.find({.entry = address,
                           .labels = labels,
                           .with_cold_parts = request_.with_cold_parts,
                           .starts_cold_part = [this](uint64_t target) { return cold_parts_.contains(target); },
                           .starts_function = [this](uint64_t target) { return called_.contains(target); }});
  }

  void note(const frontend::GuestFunction& function) {
    entries_.insert(function.instructions.front().address);
    called_.insert(function.references.begin(), function.references.end());
  }

  // Of the function last found. One that the translator fails on is left to fail if it is ever reached.
  void compile(bool has_run, bool is_needed) {
    try {
      pipeline_.compile(has_run, request_.observer);
    } catch (const std::logic_error&) {
      if (is_needed) throw;
    }
  }

  bool is_due(uint64_t address) {
    return !entries_.contains(address) && pipeline_.reader().is_executable(address);
  }

  void on_demand() {
    std::deque<uint64_t> callees;
    size_t instructions = 0;
    const auto take = [&](const frontend::GuestFunction& function, bool is_wanted) {
      note(function);
      compile(is_wanted, is_wanted);
      instructions += function.instructions.size();
      callees.insert(callees.end(), function.references.begin(), function.references.end());
    };
    for (const uint64_t address : request_.wanted) {
      if (is_due(address)) take(find(address), true);
    }
    if (request_.scope != abi::Scope::kFunctions) return;
    for (; !callees.empty() && instructions < request_.callee_budget && !must_stop(); callees.pop_front()) {
      const uint64_t address = callees.front();
      if (!is_due(address) || (request_.is_translated && request_.is_translated(address))) continue;
      const frontend::AddressRange* range = pipeline_.reader().function_around(address);
      constexpr size_t kBytesPerInstruction = 4;
      if (range == nullptr ||
          instructions + (range->end - address) / kBytesPerInstruction <= request_.callee_budget) {
        take(find(address), false);
      }
    }
  }

  // In ascending order, so that an address which the code below points into becomes a label of its function.
  void whole_module() {
    wanted_.insert(request_.wanted.begin(), request_.wanted.end());
    std::set<uint64_t> pending = wanted_;
    for (const frontend::AddressRange& range : code_.functions) pending.insert(pending.end(), range.begin);
    for (const uint64_t pointer : code_.code_pointers) {
      if (pipeline_.reader().function_around(pointer) != nullptr) continue;
      pending.insert(pointer);
      called_.insert(pointer);
    }
    translate_all(pending, true);
    pending.swap(cold_parts_);  // those that no function took in
    translate_all(pending, false);
    for (const HotFunction& function : hot_functions_) {
      if (must_stop()) break;
      cold_parts_ = {function.cold_parts.begin(), function.cold_parts.end()};
      find(function.entry, function.labels);
      compile(true, false);
    }
  }

  [[nodiscard]] bool has_run(uint64_t entry, const frontend::AddressRange* range) const {
    const auto next = wanted_.lower_bound(entry);
    return next != wanted_.end() && *next < (range != nullptr ? range->end : entry + 1);
  }

  // Linkers put the cold parts first. Translating one by itself would repeat much of its function.
  bool seems_cold_part(const frontend::GuestFunction& function, const frontend::AddressRange& range) const {
    constexpr uint64_t kFunctionAlignment = 16;
    const auto returns = [&](const frontend::Instruction& instruction) {
      return instruction.flow == frontend::Flow::kReturn && instruction.address < range.end;
    };
    const auto leaves = [&](const frontend::GuestBlock& block) {
      const frontend::Instruction& last = function.instructions_of(block).back();
      return returns(last) || (last.flow == frontend::Flow::kJump && block.taken == frontend::kElsewhere);
    };
    if (!function.is_whole || called_.contains(range.begin) ||
        std::ranges::binary_search(code_.code_pointers, range.begin))
      return false;
    if (!function.rejoins_later_code) return std::ranges::none_of(function.blocks, leaves);
    return range.begin % kFunctionAlignment != 0 || std::ranges::none_of(function.instructions, returns);
  }

  void translate_all(std::set<uint64_t>& pending, bool may_postpone) {
    std::vector<uint64_t> labels;
    while (!pending.empty() && !must_stop()) {
      const uint64_t address = pending.extract(pending.begin()).value();
      if (!is_due(address)) continue;
      labels.clear();
      const frontend::AddressRange* range = pipeline_.reader().function_around(address);
      if (range != nullptr) {
        for (auto next = pending.begin(); next != pending.end() && *next < range->end; ++next) {
          if (range->begin == address || is_due(*next)) labels.push_back(*next);
        }
      }
      const frontend::GuestFunction& function = find(address, labels);
      if (may_postpone && range != nullptr && seems_cold_part(function, *range)) {
        cold_parts_.insert(address);
        continue;
      }
      note(function);
      if (has_run(address, range)) {
        hot_functions_.push_back({address, labels, function.whole_parts});
      } else {
        compile(false, false);
      }
      cold_parts_.erase(address);
      for (const uint64_t part : function.whole_parts) cold_parts_.erase(part);
      for (const frontend::GuestBlock& block : function.blocks) {
        if (block.is_inner_entry) entries_.insert(function.instructions[block.first].address);
      }
      for (const uint64_t target : function.references) {
        if (!entries_.contains(target)) pending.insert(target);
      }
      for (const uint64_t target : function.taken_addresses) {
        if (pipeline_.reader().function_around(target) == nullptr) pending.insert(target);
      }
    }
  }

  const frontend::GuestCode& code_;
  const Request& request_;
  Pipeline pipeline_;
  std::unordered_set<uint64_t> entries_;
  std::unordered_set<uint64_t> called_;
  std::set<uint64_t> cold_parts_;  // put off, for their functions to take in
  std::set<uint64_t> wanted_;
  std::vector<HotFunction> hot_functions_;
};

}  // namespace

void Unit::place(int64_t address) { aarch64::place_unit(bytes, page_references, address); }

Unit translate(const frontend::GuestCode& code, const Request& request) { return Job(code, request).run(); }

}  // namespace transom::translator
