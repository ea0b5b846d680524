// Compares Transom with the real processor, and cuts a case on which they differ down to what matters.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>

#include "tests/isa/program.h"
#include "tests/isa/runner.h"

namespace transom::isa {

struct Mismatch {
  size_t first_case;
  size_t cases;
  uint64_t expected_signal;
  uint64_t actual_signal;
  std::string explanation;  // of the first case
};

std::optional<Mismatch> compare(const Snippet& snippet, const Result& native, const Result& translated,
                                const Target& target);

// Makes a program again, at `address` and without some of its statements.
using Rewriter = std::function<Program(uint64_t address, const std::set<uint64_t>& omitted)>;

// Returns the snippet with one input, as much of which is zero as can be; and, given a rewriter, with as few
// statements as can be.
Snippet shrink(Snippet snippet, const Mismatch& mismatch, const Rewriter& rewrite, const test::Machine& machine,
               const Target& target);

// Runs the snippets both ways.
std::vector<std::optional<Mismatch>> run_and_compare(const std::vector<Snippet>& snippets,
                                                     const test::Machine& machine, const Target& target);

}  // namespace transom::isa
