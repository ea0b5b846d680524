// What users stored with earlier releases opens whole in this one.
#include <doctest/doctest.h>

#include "tests/support/machine.h"

namespace transom::test {
namespace {

std::string stored(const std::string& path) { return runfile("tests/formats/" + path); }

TEST_CASE("4bddd9b: the settings file") {
  const Outcome outcome = run_natively(
      {{runfile("daemon/transomd"), "--config", stored("4bddd9b/transom.conf"), "--check-config"}});
  CHECK(outcome.out + outcome.err ==
        "cache_size = 4294967296\nuser_cache_size = 1073741824\n"
        "container_cache_size = 4294967296\nworkers = 2\nprewarm = /opt\n");
}

TEST_CASE("4bddd9b: the archive of hello and the vDSO, prewarmed for v8.5") {
  const Machine machine;
  const Outcome imported = machine.control({"import", stored("4bddd9b/images.tar.gz")});
  CHECK(imported.status == 0);
  CHECK(imported.out + imported.err ==
        "Imported 5 images.\n5 were another version's, and have been translated again.\n");
  CHECK(machine.control({"verify"}).out == "5 images match a new translation; 0 do not.\n");
  CHECK(machine.control({"status"}).out.find("/srv/hello") != std::string::npos);
  CHECK(machine.control({"prewarm", "--level", "v8.5", "--only", "solo", stored("4bddd9b/hello")}).out ==
        "1 modules: 0 images translated, 1 already current, 0 failed.\n");
  CHECK(machine.control({"prewarm", "--level", "v8.5", "--only", "ordered", stored("4bddd9b/hello")}).out ==
        "1 modules: 0 images translated, 2 already current, 0 failed.\n");
  CHECK(machine.run({{stored("4bddd9b/hello")}}).out == "hello\n");
}

}  // namespace
}  // namespace transom::test
