// Runs many snippets as one static program, on the real processor or under Transom.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "loader/abi/variant.h"
#include "tests/isa/snippet.h"
#include "tests/support/machine.h"

namespace transom::isa {

struct Target {
  test::Core core = test::Core::kNeoverseN2;
  abi::Ordering ordering = abi::Ordering::kSolo;
  bool whole_module = false;  // run from the module's image, rather than from functions translated on demand
  bool interrupted = false;   // by a timer, on any host instruction
  bool with_sve = false;
  bool with_afp = false;  // as QEMU 10 has it beside SVE; then MXCSR has no departure
};

// A snippet's rip, and a hash of its registers and memory there.
using Sample = std::pair<uint64_t, uint64_t>;

// What one snippet did with all of its inputs.
struct Result {
  std::string records;
  std::string failure;  // why there are none: the process died or hung
  std::vector<Sample> samples = {};

  [[nodiscard]] State output(const Snippet& snippet, size_t index) const;
};

class Batch {
 public:
  // The snippets lie from SNIPPET_BASE up, and overlap only if their code is the same. All have one mode.
  explicit Batch(std::span<const Snippet> snippets);

  [[nodiscard]] std::vector<Result> run_natively() const;
  // For the samples of all states that the processor passes through.
  [[nodiscard]] std::vector<Result> trace_natively() const;
  [[nodiscard]] std::vector<Result> run_translated(const test::Machine& machine, const Target& target) const;

 private:
  [[nodiscard]] std::vector<Result> run(test::Command command, int mode,
                                        const std::function<test::Outcome(const test::Command&)>& launch) const;

  std::span<const Snippet> snippets_;
  test::ScratchFolder folder_;
  std::string input_;
  std::vector<size_t> input_offsets_;
};

// Where the snippet after `previous` may go.
inline uint64_t address_after(const Snippet& previous) { return (previous.end() + 15) & ~15ULL; }

}  // namespace transom::isa
