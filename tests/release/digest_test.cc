// The build digest names the cache's images, so it must change with all that decides their bytes.
#include <doctest/doctest.h>

#include <sstream>

#include "daemon/cache/build.h"
#include "daemon/cache/digest.h"
#include "daemon/cache/store.h"
#include "tests/support/process.h"

namespace transom::test {
namespace {

std::string manifest(const std::string& name) { return read_file(runfile("tests/release/" + name)); }

TEST_CASE("both builds have the digest of one manifest") {
  const std::string text = manifest("digested.x86_64");
  CHECK(text == manifest("digested.aarch64"));
  const cache::Digest digest = cache::sha256({{reinterpret_cast<const uint8_t*>(text.data()), text.size()}});
  CHECK(cache::name_of(digest).substr(0, 16) == cache::build_name());
}

TEST_CASE("the digest covers every source of the service") {
  const std::string digested = manifest("digested.x86_64");
  const std::string linked = manifest("linked.txt");
  REQUIRE(linked.find("daemon/cache/record.cc") != std::string::npos);
  std::istringstream lines(linked);
  for (std::string line; std::getline(lines, line);) {
    // The first holds the digest. The vDSO is a module, and its own hash names its images.
    if (line.ends_with("loader/abi/build_id.h") || line.find("vdso") != std::string::npos) continue;
    CHECK_MESSAGE(digested.find(line + "\n") != std::string::npos, "add to //daemon:translator_digest: ", line);
  }
}

TEST_CASE("the digest covers the versions of the decoder and the assembler") {
  for (const std::string library : {"zydis", "vixl"}) {
    const Outcome version = run_natively(
        {{"/usr/bin/dpkg-query", "--show", "--showformat=${source:Version}\n", "lib" + library + "-dev"}});
    REQUIRE(version.status == 0);
    const std::string line = "\n" + library + " " + version.out.substr(0, version.out.find('\n') + 1);
    CHECK_MESSAGE(manifest("digested.x86_64").find(line) != std::string::npos, line);
  }
}

}  // namespace
}  // namespace transom::test
