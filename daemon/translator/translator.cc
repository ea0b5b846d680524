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

// `bl` reaches 128 MiB. What a module has beyond this is translated when it runs.
constexpr size_t kMostCode = size_t{100} << 20;

class Job {
 public:
  Job(const frontend::GuestCode& code, const Request& request)
      : code_(code), request_(request), pipeline_(code, request.variant, request.scope) {}

  Unit run() {
    if (request_.whole_module) {
      whole_module();
    } else {
      on_demand();
    }
    return pipeline_.finish();
  }

 private:
  [[nodiscard]] bool must_stop() const {
    return pipeline_.code_size() > kMostCode || (request_.should_stop && request_.should_stop());
  }

  const frontend::GuestFunction& find(uint64_t address, std::span<const uint64_t> labels = {}) {
    return pipeline_.find({.entry = address,
                           .labels = labels,
                           .with_cold_parts = request_.with_cold_parts,
                           .starts_function = [this](uint64_t target) { return called_.contains(target); }});
  }

  // A function that the translator fails on is left to fail if it is ever reached.
  void compile(const frontend::GuestFunction& function, bool is_wanted) {
    entries_.insert(function.instructions.front().address);
    try {
      pipeline_.compile();
    } catch (const std::logic_error&) {
      if (is_wanted) throw;
      return;
    }
    called_.insert(function.references.begin(), function.references.end());
  }

  bool is_due(uint64_t address) {
    return !entries_.contains(address) && pipeline_.reader().is_executable(address);
  }

  void on_demand() {
    std::deque<uint64_t> callees;
    size_t instructions = 0;
    const auto take = [&](const frontend::GuestFunction& function, bool is_wanted) {
      compile(function, is_wanted);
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
    std::set<uint64_t> pending(request_.wanted.begin(), request_.wanted.end());
    for (const frontend::AddressRange& range : code_.functions) pending.insert(pending.end(), range.begin);
    for (const uint64_t pointer : code_.code_pointers) {
      if (pipeline_.reader().function_around(pointer) != nullptr) continue;
      pending.insert(pointer);
      called_.insert(pointer);
    }
    std::vector<uint64_t> labels;
    while (!pending.empty() && !must_stop()) {
      const uint64_t address = pending.extract(pending.begin()).value();
      if (!is_due(address)) continue;
      labels.clear();
      const frontend::AddressRange* range = pipeline_.reader().function_around(address);
      if (range != nullptr && range->begin == address) {
        for (auto next = pending.begin(); next != pending.end() && *next < range->end; ++next)
          labels.push_back(*next);
      }
      const frontend::GuestFunction& function = find(address, labels);
      compile(function, false);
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
};

}  // namespace

void Unit::place(int64_t address) { aarch64::place_unit(bytes, page_references, address); }

Unit translate(const frontend::GuestCode& code, const Request& request) { return Job(code, request).run(); }

}  // namespace transom::translator
