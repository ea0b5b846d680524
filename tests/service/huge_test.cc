// Modules at and past the limits of an image.
#include <doctest/doctest.h>

#include <filesystem>

#include "daemon/service/place.h"
#include "tests/service/guests.h"
#include "tests/support/machine.h"

namespace transom::test {
namespace {

// The level of the core that runs the guest.
Outcome prewarm(const Machine& machine, const std::string& guest) {
  std::vector<std::string> arguments = {"prewarm", "--only", "solo", guest_path(guest)};
  if (kHostIsX86) arguments.insert(arguments.end(), {"--level", "v8.5"});
  return machine.control(arguments);
}

TEST_CASE("prewarm translates all of a module whose code is larger than a branch reaches") {
  const Machine machine;
  const service::Place place = service::Place::private_cache(machine.cache_directory());
  const auto translations = [&] {
    REQUIRE(machine.control({"stop"}).status == 0);
    return place.saved_counters().translations;
  };
  REQUIRE(prewarm(machine, "huge").status == 0);
  const uint64_t prewarmed = translations();
  uintmax_t largest = 0;
  for (const auto& entry : std::filesystem::directory_iterator(place.daemon_directory())) {
    if (entry.is_regular_file()) largest = std::max(largest, entry.file_size());
  }
  CHECK(largest > 130 << 20);
  CHECK(machine.run({{guest_path("huge")}}).status == 0);
  CHECK(translations() == prewarmed);
}

TEST_CASE("prewarm fails on a module whose translation cannot fit its image") {
  const Machine machine;
  const Outcome outcome = prewarm(machine, "too_huge");
  CHECK(outcome.status == 1);
  CHECK(outcome.err.find("too_huge: its translation exceeds the ") != std::string::npos);
}

}  // namespace
}  // namespace transom::test
