// Choosing what `export` writes.
#include "tests/fleet/fixtures.h"

namespace transom::test {
namespace {

TEST_CASE("export chooses modules by folder, by pattern and by their bytes") {
  const Daemon builder;
  const std::string one = builder.install("tiny1", "app/bin/one");
  const std::string two = builder.install("tiny2", "apple/two.so");
  output_of(builder.control({"prewarm", "--level", "base", "--only", "solo", one, two}));
  const auto exported = [&](std::vector<std::string> choices) {
    const Daemon node;
    choices.insert(choices.begin(), {"export", node.folder / "chosen.tar"});
    output_of(builder.control(choices));
    output_of(node.control({"import", node.folder / "chosen.tar"}));
    return origins_in(node.place.root);
  };
  CHECK(exported({builder.folder / "app/"}) == Names{one});
  CHECK(exported({"*.so"}) == Names{two});
  CHECK(exported({guest_path("tiny2")}) == Names{two});
  CHECK(exported({one, "*.so"}) == Names{one, two});
  CHECK(builder.control({"export", "-", one, "/missing"}).err ==
        "transomctl: no module to export matches /missing\n");
}

}  // namespace
}  // namespace transom::test
