#include "tests/isa/comparison.h"

#include <fmt/format.h>

#include <stdexcept>

#include "tests/isa/report.h"
#include "tests/isa/undefined.h"

namespace transom::isa {
namespace {

constexpr size_t kEnoughToBeInterrupted = 50;

using Parts = std::set<uint64_t>;
// For each set of parts, whether the case still fails without them.
using Trial = std::function<std::vector<bool>(const std::vector<Parts>&)>;

// Every trial costs a launch, however many candidates it has. So each round tries every part alone, and then
// ever longer runs of those that could go.
Parts find_removable(Parts rest, const Trial& trial) {
  Parts removed;
  for (int round = 0; round < 6; ++round) {
    std::vector<Parts> candidates;
    for (const uint64_t part : rest) candidates.emplace_back(removed).insert(part);
    const std::vector<bool> fails_alone = trial(candidates);

    candidates.clear();
    Parts growing = removed;
    for (size_t i = 0; const uint64_t part : rest) {
      if (!fails_alone[i++]) continue;
      growing.insert(part);
      candidates.push_back(growing);
    }
    if (candidates.empty()) break;
    const std::vector<bool> fails_together = trial(candidates);
    for (size_t i = 0; i < candidates.size(); ++i) {
      if (fails_together[i]) removed = candidates[i];
    }
    if (fails_together.back()) break;
    std::erase_if(rest, [&](uint64_t part) { return removed.contains(part); });
  }
  return removed;
}

// The offsets of the registers and the pieces of memory that may be zeroed.
Parts data_offsets(const Snippet& snippet) {
  Parts offsets;
  const auto add = [&](size_t begin, size_t end, size_t step) {
    for (size_t at = begin; at < end; at += step) offsets.insert(at << 8 | step);
  };
  add(0, AT_RFLAGS, 8);
  if (snippet.parts & PART_X87) add(AT_X87 + offsetof(Extended, st), AT_YMM, 16);
  if (snippet.parts & PART_VECTOR) add(AT_YMM, sizeof(State) - kMaxMemory, 8);
  add(sizeof(State) - snippet.memory_size, sizeof(State), 16);
  return offsets;
}

Snippet with_zeros(Snippet snippet, const Parts& offsets) {
  for (const uint64_t part : offsets) erase(bytes_of(snippet.inputs[0]).subspan(part >> 8, part & 0xff));
  return snippet;
}

// A handler must find a state that the processor passes through too.
std::optional<Mismatch> compare_samples(const Result& traced, const Result& translated) {
  const std::set<Sample> passed(traced.samples.begin(), traced.samples.end());
  for (const Sample& sample : translated.samples) {
    if (!passed.contains(sample))
      return Mismatch{
          0, 1, 0, 0,
          fmt::format("  a signal found a state at {:x} that the processor never has\n", sample.first)};
  }
  return std::nullopt;
}

}  // namespace

std::optional<Mismatch> compare(const Snippet& snippet, const Result& native, const Result& translated,
                                const Target& target) {
  if (!native.failure.empty())
    return Mismatch{0, snippet.inputs.size(), ~0ULL, 0, "  natively, " + native.failure + '\n'};
  if (!translated.failure.empty())
    return Mismatch{0, snippet.inputs.size(), 0, 0, "  " + translated.failure + '\n'};
  if (native.records == translated.records) return std::nullopt;
  std::optional<Mismatch> mismatch;
  for (size_t i = 0; i < snippet.inputs.size(); ++i) {
    State expected = native.output(snippet, i);
    State actual = translated.output(snippet, i);
    const std::array whole_mxcsr = {expected.mxcsr, actual.mxcsr};
    erase_undefined(snippet, snippet.inputs[i], expected);
    erase_undefined(snippet, snippet.inputs[i], actual);
    if (target.with_afp) std::tie(expected.mxcsr, actual.mxcsr) = std::tuple_cat(whole_mxcsr);
    forgive_approximation(snippet, expected, actual);
    if (expected == actual) continue;
    if (!mismatch)
      mismatch = {i, 0, expected.signal, actual.signal, differences(snippet.inputs[i], expected, actual)};
    ++mismatch->cases;
  }
  return mismatch;
}

std::vector<std::optional<Mismatch>> run_and_compare(const std::vector<Snippet>& snippets,
                                                     const test::Machine& machine, const Target& target) {
  const Batch batch(snippets);
  const std::vector<Result> native = batch.run_natively();
  const std::vector<Result> translated = batch.run_translated(machine, target);
  std::vector<std::optional<Mismatch>> mismatches;
  for (size_t i = 0; i < snippets.size(); ++i)
    mismatches.push_back(compare(snippets[i], native[i], translated[i], target));
  if (!target.interrupted) return mismatches;
  const std::vector<Result> traced = batch.trace_natively();
  for (size_t i = 0; i < snippets.size(); ++i) {
    // A single instruction may leave undefined results.
    if (!mismatches[i] && !snippets[i].instruction) mismatches[i] = compare_samples(traced[i], translated[i]);
  }
  if (snippets.size() > kEnoughToBeInterrupted &&
      std::ranges::all_of(translated, [](const Result& each) { return each.samples.empty(); }))
    throw std::runtime_error("the timer interrupted no snippet");
  return mismatches;
}

Snippet shrink(Snippet snippet, const Mismatch& mismatch, const Rewriter& rewrite, const test::Machine& machine,
               const Target& target) {
  const State input = snippet.inputs[mismatch.first_case];
  snippet.inputs = {input};
  // A candidate that raises another signal fails, if at all, for another reason.
  const auto trial_of = [&](const auto& make) -> Trial {
    return [&, make](const std::vector<Parts>& candidates) {
      std::vector<Snippet> snippets;
      for (const Parts& parts : candidates) {
        snippets.push_back(make(snippets.empty() ? SNIPPET_BASE : address_after(snippets.back()), parts));
      }
      std::vector<bool> fails;
      for (const std::optional<Mismatch>& found : run_and_compare(snippets, machine, target)) {
        fails.push_back(found && found->expected_signal == mismatch.expected_signal);
      }
      return fails;
    };
  };
  try {
    if (rewrite) {
      const auto without = [&](uint64_t address, const Parts& omitted) {
        Snippet smaller = rewrite(address, omitted).snippet;
        smaller.inputs = {input};
        return smaller;
      };
      const std::vector<uint64_t> statements = rewrite(SNIPPET_BASE, {}).statements;
      const Parts omitted = find_removable({statements.begin(), statements.end()}, trial_of(without));
      if (!omitted.empty()) snippet = without(SNIPPET_BASE, omitted);
    }
    const auto zeroed = [&](uint64_t, const Parts& offsets) { return with_zeros(snippet, offsets); };
    return with_zeros(snippet, find_removable(data_offsets(snippet), trial_of(zeroed)));
  } catch (const std::runtime_error&) {
    return snippet;  // too many candidates killed their process
  }
}

}  // namespace transom::isa
