#include <CLI/CLI.hpp>

#include "tests/isa/campaign.h"

int main(int argc, char** argv) try {
  using namespace transom;
  isa::Campaign campaign = {.forms = {}, .programs = 100};
  std::vector<std::string> filters;
  std::vector<test::Core> cores = {test::Core::kNeoverseN2};
  std::vector<abi::Ordering> orderings = {abi::Ordering::kSolo};
  bool everywhere = false;
  bool whole_module = false;
  bool interrupted = false;
  bool with_sve = false;
  bool with_afp = false;
  bool record = false;
  bool is_32_bit = false;

  std::map<std::string, test::Core> core_names;
  for (const test::Core core : test::kAllCores) core_names.emplace(test::name_of(core), core);
  const std::map<std::string, abi::Ordering> ordering_names = {{"solo", abi::Ordering::kSolo},
                                                               {"ordered", abi::Ordering::kOrdered}};

  CLI::App app("Compares Transom with this machine's x86-64 processor on random instructions and programs.");
  app.option_defaults()->always_capture_default();
  app.add_option("filter", filters,
                 "Mnemonics (adc, 'vpmov*'), Zydis's ISA sets (SSE2), integer, vector, mmx or x87");
  app.add_option("--seed", campaign.seed);
  app.add_option("--rounds", campaign.rounds, "Each has a snippet of every opcode, and some programs");
  app.add_option("--programs", campaign.programs, "Of each kind in a round");
  app.add_option("--cases", campaign.cases_per_snippet, "For each snippet")->check(CLI::Range(1, 1000));
  app.add_option("--reports", campaign.reports, "How many mismatches to shrink and show");
  app.add_option("--core", cores)->transform(CLI::CheckedTransformer(core_names))->allow_extra_args(false);
  app.add_option("--variant", orderings)
      ->transform(CLI::CheckedTransformer(ordering_names))
      ->allow_extra_args(false);
  app.add_flag("--i386", is_32_bit, "Run the snippets in 32-bit mode");
  app.add_flag("--everywhere", everywhere, "Take every core and variant in turn, on demand and from the image");
  app.add_flag("--whole-module", whole_module, "Run from the module's image");
  app.add_flag("--interrupted", interrupted, "Run under a fast timer, and check what its handler finds");
  app.add_flag("--sve", with_sve, "Give the host SVE and SME");
  app.add_flag("--afp", with_afp, "And expect AFP, which needs QEMU 10, to leave MXCSR no departure");
  app.add_flag("!--no-singles", campaign.singles, "Only programs");
  app.add_flag("!--no-listings", campaign.listings, "Leave IR and host code out of reports");
  app.add_flag("!--no-page-faults", campaign.hazards.page_faults);
  app.add_flag("!--no-unaligned", campaign.hazards.unaligned);
  app.add_flag("!--no-unmasked-x87", campaign.hazards.unmasked_x87);
  app.add_flag("!--no-unmasked-sse", campaign.hazards.unmasked_sse);
  app.add_flag("--record", record, "Print the contents of the file of digests instead");
  CLI11_PARSE(app, argc, argv);

  if (!test::kHostIsX86) throw std::runtime_error("this machine has no x86-64 processor to compare with");
  const abi::Mode mode = is_32_bit ? abi::Mode::k32 : abi::Mode::k64;
  if (record)
    return std::fputs(isa::to_text(isa::digests_of_processor(isa::recorded_campaign(mode))).c_str(), stdout) <
           0;
  if (everywhere) {
    cores.assign(test::kAllCores.begin(), test::kAllCores.end());
    orderings = {abi::Ordering::kSolo, abi::Ordering::kOrdered};
  }
  campaign.forms = isa::select_forms(filters, mode);
  campaign.targets.clear();
  for (const test::Core core : cores) {
    for (const abi::Ordering ordering : orderings) {
      campaign.targets.push_back({core, ordering, whole_module, interrupted, with_sve || with_afp, with_afp});
      if (everywhere && !whole_module)
        campaign.targets.push_back({core, ordering, true, interrupted, with_sve || with_afp, with_afp});
    }
  }
  const isa::Findings findings = isa::compare_with_processor(campaign, stdout);
  std::fputs(findings.summary().c_str(), stdout);
  return findings.total().mismatches == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "fuzz: %s\n", error.what());
  return 2;
}
