#include "daemon/service/settings.h"

#include <doctest/doctest.h>

#include "tests/support/process.h"

namespace transom::service {
namespace {

TEST_CASE("settings read the same however the file was saved") {
  const Settings expected = {.cache_size = 500 << 20, .workers = 3, .prewarm = {"/opt/my app", "/opt/c#"}};
  for (const char* text :
       {"cache_size = 500M\nworkers = 3\nprewarm = /opt/my app\nprewarm = /opt/c#\n",
        "\xef\xbb\xbf# x\r\ncache_size=500 MiB\r\n\r\n\tworkers\t= 3 # few\r\nprewarm = "
        "/opt/my app \r\nprewarm=/opt/c#",
        "cache_size = 512000kb\rworkers = '3'\rprewarm = \"/opt/my app\"\rprewarm = /opt/c#\r"}) {
    CHECK(parse_settings(text, "f") == expected);
  }
  CHECK(parse_settings(to_text(expected), "f") == expected);
}

TEST_CASE("a wrong key or value is reported with its line") {
  const auto fails = [](std::string_view text, const char* message) {
    CHECK_THROWS_WITH(parse_settings(text, "f"), doctest::Contains(message));
  };
  fails("\r\n# x\r\ncache_sise = 1G", "f:3: unknown key 'cache_sise'");
  fails("cache_size = 1.5G", "f:1: '1.5G' is not a size");
  fails("cache_size = -1G", "f:1: '-1G' is not a size");
  fails("cache_size = 99999999999T", "f:1: '99999999999T' is not a size");
  fails("cache_size = 8", "f:1: '8' is less than 1M");
  fails("\nworkers = 0", "f:2: workers must be");
  fails("workers =\u00a02", "f:1: a no-break space");
  fails("workers 2", "f:1: expected KEY = VALUE");
  fails("workers = 2\nworkers = 3", "f:2: 'workers' is set twice");
  fails("prewarm = opt", "f:1: prewarm needs an absolute path");
  fails(std::string_view("\xff\xfew\0", 4), "f:1: not UTF-8 text");
}

TEST_CASE("a registry covers the repositories under it, and no others") {
  const Settings settings = parse_settings("registry = a.example/team/\nregistry = localhost:5000\n", "f");
  CHECK(parse_settings(to_text(settings), "f") == settings);
  for (const char* name : {"a.example/team", "a.example/team/app", "localhost:5000/app"})
    CHECK(settings.trusts(name));
  for (const char* name :
       {"a.example/teammate", "a.example/app", "localhost:50001/app", "localhost/app", "team"})
    CHECK(!settings.trusts(name));
  CHECK(!Settings().trusts("a.example/team"));
  for (const std::string value :
       {"", "team", "team/app", "https://a.example", "a.example/app:1", "*.example", "a.example, b.example"})
    CHECK_THROWS_WITH(parse_settings("registry = " + value, "f"), doctest::Contains("f:1: registry needs"));
}

TEST_CASE("the packaged file shows the real defaults") {
  std::string text = test::read_file(test::runfile("daemon/systemd/transom.conf"));
  for (const std::string key : {"cache_size", "user_cache_size", "workers"})
    text.erase(text.find("\n#" + key + " =") + 1, 1);
  CHECK(parse_settings(text, "f") == Settings());
}

}  // namespace
}  // namespace transom::service
