#include "tests/isa/campaign.h"

#include <fmt/format.h>

#include <csignal>

#include "tests/isa/comparison.h"
#include "tests/isa/report.h"
#include "tests/isa/single.h"
#include "tests/isa/undefined.h"

namespace transom::isa {
namespace {

constexpr size_t kCasesPerBatch = 40'000;
// An integer opcode stands for several operand sizes, which a translator treats apart.
constexpr int kIntegerWeight = 3;

using Visitor = std::function<void(const std::vector<Snippet>&, const std::vector<Rewriter>&, const Target&)>;

void for_each_batch(const Campaign& campaign, const Visitor& visit) {
  const std::vector<Vocabulary> kinds = vocabularies(campaign.forms);
  Random seeds(campaign.seed);
  std::vector<Snippet> snippets;
  std::vector<Rewriter> rewriters;
  size_t batches = campaign.seed;  // so that another seed gives each form to another target
  const auto flush = [&] {
    if (snippets.empty()) return;
    const Target& target = campaign.targets[batches++ % campaign.targets.size()];
    for (const Snippet& snippet : snippets) {
      const std::string complaint = verifier_complaint(snippet, target);
      if (!complaint.empty()) throw std::runtime_error(disassemble(snippet) + complaint);
    }
    visit(snippets, rewriters, target);
    snippets.clear();
    rewriters.clear();
  };
  const auto next_address = [&] {
    if (snippets.size() * campaign.cases_per_snippet >= kCasesPerBatch) flush();
    return snippets.empty() ? SNIPPET_BASE : address_after(snippets.back());
  };
  for (size_t round = 0; round < campaign.rounds; ++round) {
    for (const Form& form : campaign.forms) {
      for (int i = !campaign.singles ? 0 : form.parts == 0 ? kIntegerWeight : 1; i > 0; --i) {
        const uint64_t address = next_address();
        snippets.push_back(
            single_instruction(form, seeds.bits(), address, campaign.cases_per_snippet, campaign.hazards));
        rewriters.emplace_back();
      }
    }
    for (size_t i = 0; i < campaign.programs * kinds.size(); ++i) {
      const uint64_t address = next_address();
      rewriters.emplace_back([&, i, seed = seeds.bits()](uint64_t at, const std::set<uint64_t>& omitted) {
        return random_program(kinds[i % kinds.size()], seed, at, campaign.cases_per_snippet, campaign.hazards,
                              omitted);
      });
      snippets.push_back(rewriters.back()(address, {}).snippet);
    }
  }
  flush();
}

std::string name_of(const Target& target) {
  return fmt::format("{}, {}{}{}{}", test::name_of(target.core),
                     target.ordering == abi::Ordering::kSolo ? "solo" : "ordered",
                     target.whole_module ? ", whole module" : "", target.interrupted ? ", interrupted" : "",
                     target.with_sve ? ", SVE" : "");
}

std::string full_report(const Snippet& snippet, const Mismatch& mismatch, const Rewriter& rewrite,
                        const test::Machine& machine, const Target& target, bool listings) {
  Snippet small = shrink(snippet, mismatch, rewrite, machine, target);
  std::optional<Mismatch> again = run_and_compare({small}, machine, target).front();
  if (!again) {
    small = snippet;
    again = mismatch;
    again->explanation += "  (only in the company of other cases)\n";
  }
  return fmt::format("==== {} ({})\n{}input, where not zero:\n{}differences:\n{}{}\n", snippet.name,
                     name_of(target), disassemble(small),
                     describe_input(small, small.inputs[again->first_case]), again->explanation,
                     listings ? translation(small, target) : "");
}

// The names of the fields that differ.
std::string in_brief(const std::string& explanation) {
  std::string names;
  for (size_t at = 0; at < explanation.size(); at = explanation.find('\n', at) + 1) {
    const std::string_view line = std::string_view(explanation).substr(at, explanation.find('\n', at) - at);
    if (line.size() < 3 || line[2] == ' ') continue;
    const std::string_view name = line.substr(1, line.find("before") - 1);
    names += name.substr(0, name.find_last_not_of(' ') + 1);
  }
  return names.substr(0, 100);
}

Digests digests(const Campaign& campaign,
                const std::function<std::vector<Result>(const Batch&, const Target&)>& run) {
  Digests all;
  for_each_batch(campaign, [&](const std::vector<Snippet>& snippets, const auto&, const Target& target) {
    const std::vector<Result> results = run(Batch(snippets), target);
    for (size_t i = 0; const Snippet& snippet : snippets) {
      const Result& result = results[i++];
      if (!result.failure.empty()) throw std::runtime_error(disassemble(snippet) + result.failure);
      uint64_t& digest = all[snippet.name];
      for (size_t index = 0; index < snippet.inputs.size(); ++index) {
        State output = result.output(snippet, index);
        erase_undefined(snippet, snippet.inputs[index], output);
        erase_approximation(snippet, output);
        for (size_t at = 0; at < sizeof output; at += 8)
          digest = mix(digest, get(bytes_of(output).subspan(at)));
      }
    }
  });
  return all;
}

}  // namespace

Tally Findings::total() const {
  Tally sum;
  for (const auto& [name, tally] : by_name) {
    sum.cases += tally.cases;
    sum.mismatches += tally.mismatches;
  }
  return sum;
}

std::string Findings::summary() const {
  std::string text;
  std::string untranslated;
  for (const auto& [name, tally] : by_name) {
    if (tally.mismatches == 0) continue;
    if (tally.unexpected_sigills == tally.mismatches && 10 * tally.mismatches >= 9 * tally.cases) {
      untranslated += ' ' + name;
    } else {
      text += fmt::format("{:16}{:7} of {:<8}{}\n", name, tally.mismatches, tally.cases, tally.example);
    }
  }
  if (!untranslated.empty()) text += "SIGILL:" + untranslated + '\n';
  return text + fmt::format("{} cases of {} kinds, {} mismatches\n", total().cases, by_name.size(),
                            total().mismatches);
}

Findings compare_with_processor(const Campaign& campaign, std::FILE* log) {
  Findings findings;
  size_t reports = 0;
  for_each_batch(campaign, [&](const std::vector<Snippet>& snippets, const std::vector<Rewriter>& rewriters,
                               const Target& target) {
    const test::Machine machine;  // a new cache for each batch keeps the disk from filling
    const std::vector<std::optional<Mismatch>> mismatches = run_and_compare(snippets, machine, target);
    for (size_t i = 0; i < snippets.size(); ++i) {
      const Snippet& snippet = snippets[i];
      Tally& tally = findings.by_name[snippet.name];
      tally.cases += snippet.inputs.size();
      if (!mismatches[i]) continue;
      const Mismatch& mismatch = *mismatches[i];
      const bool is_sigill = mismatch.actual_signal == SIGILL;
      if (tally.mismatches == 0) {
        tally.example =
            (snippet.instruction ? snippet.instruction->text() : "") + " ->" + in_brief(mismatch.explanation);
      }
      if ((tally.mismatches == 0 || rewriters[i]) && reports++ < campaign.reports) {
        std::fputs(full_report(snippet, mismatch, rewriters[i], machine, target, campaign.listings).c_str(),
                   log);
        std::fflush(log);
      }
      tally.mismatches += mismatch.cases;
      tally.unexpected_sigills += is_sigill ? mismatch.cases : 0;
    }
  });
  return findings;
}

Digests digests_of_processor(const Campaign& campaign) {
  return digests(campaign, [](const Batch& batch, const Target&) { return batch.run_natively(); });
}

Digests digests_of_transom(const Campaign& campaign) {
  const test::Machine machine;
  return digests(campaign, [&](const Batch& batch, const Target& target) {
    return batch.run_translated(machine, target);
  });
}

Campaign recorded_campaign(Mode mode) {
  return {.forms = select_forms({}, mode), .programs = 100, .cases_per_snippet = 16};
}

std::string to_text(const Digests& digests) {
  std::string text;
  for (const auto& [name, digest] : digests) text += fmt::format("{} {:016x}\n", name, digest);
  return text;
}

}  // namespace transom::isa
