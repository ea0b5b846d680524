// A seeded series of snippets, run in batches.
#pragma once

#include <cstdio>
#include <map>
#include <string>
#include <vector>

#include "tests/isa/program.h"
#include "tests/isa/runner.h"

namespace transom::isa {

struct Campaign {
  std::vector<Form> forms;
  uint64_t seed = 1;
  // A round has a few snippets of each form, unless `singles` is off, and `programs` of each vocabulary.
  size_t rounds = 1;
  bool singles = true;
  size_t programs = 0;
  size_t cases_per_snippet = 32;
  Hazards hazards = {};
  std::vector<Target> targets = {{}};  // for successive batches, in turn
  size_t reports = 3;                  // how many mismatches to shrink and show in full
  bool listings = true;                // with their IR and host code
};

struct Tally {
  size_t cases = 0;
  size_t mismatches = 0;
  size_t unexpected_sigills = 0;
  std::string example;
};

struct Findings {
  std::map<std::string, Tally> by_name;

  [[nodiscard]] Tally total() const;
  [[nodiscard]] std::string summary() const;
};

// Needs an x86-64 host. Writes the full reports to `log` as they come.
Findings compare_with_processor(const Campaign& campaign, std::FILE* log);

// A hash, for each name, of everything that is defined in the results.
using Digests = std::map<std::string, uint64_t>;
Digests digests_of_processor(const Campaign& campaign);
Digests digests_of_transom(const Campaign& campaign);

// The campaigns whose digests are recorded in digests.txt and digests_i386.txt.
Campaign recorded_campaign(Mode mode);
std::string to_text(const Digests& digests);

}  // namespace transom::isa
