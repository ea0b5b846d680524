// The cache as guests meet it: warm launches, sharing, and faults while they run.
#include <doctest/doctest.h>
#include <fcntl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <random>
#include <set>
#include <sstream>
#include <thread>

#include "daemon/posix/files.h"
#include "daemon/service/client.h"
#include "tests/service/guests.h"
#include "tests/support/machine.h"

namespace transom::test {
namespace {

using service::Client;
using service::Place;

Place place_of(const Machine& machine) { return Place::private_cache(machine.cache_directory()); }

// Stops the daemon, which saves them.
service::Counters final_counters(const Machine& machine) {
  REQUIRE(machine.control({"stop"}).status == 0);
  return place_of(machine).saved_counters();
}

void settle(const Machine& machine) { REQUIRE(machine.control({"wait"}).status == 0); }

// With a daemon that cannot start, any need for one is fatal.
Outcome run_without_daemon(const Machine& machine, const std::string& program) {
  return machine.run({{program}, {"TRANSOM_DAEMON=/no/such/daemon"}});
}

std::vector<std::string> images_of(const Machine& machine) {
  std::vector<std::string> paths;
  for (const auto& entry : std::filesystem::directory_iterator(place_of(machine).daemon_directory())) {
    if (entry.path().extension().string().size() == 3) paths.push_back(entry.path());
  }
  return paths;
}

// The permissions, inode and name of each mapping from the cache.
std::set<std::string> cache_mappings(const Machine& machine, const Process& process) {
  std::set<std::string> mappings;
  std::istringstream maps(read_file("/proc/" + std::to_string(process.pid()) + "/maps"));
  for (std::string line; std::getline(maps, line);) {
    if (line.find(machine.cache_directory()) != std::string::npos)
      mappings.insert(line.substr(line.find(' ') + 1));
  }
  return mappings;
}

bool has_ended(const Process& process) {
  siginfo_t info = {};
  return waitid(P_PID, process.pid(), &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid != 0;
}

// False if there is no daemon, or it has not yet made that many translations.
bool kill_daemon(const Machine& machine, uint64_t after_translations = 0) {
  auto client = Client::connect(place_of(machine));
  if (!client) return false;
  try {
    const service::Response status = client->call({.op = abi::Op::kStatus});
    const auto& report = *reinterpret_cast<const service::Report*>(status.payload.data());
    return report.counters.translations >= after_translations && kill(client->daemon_pid(), SIGKILL) == 0;
  } catch (const service::Disconnected&) {
    return false;
  }
}

TEST_CASE("a second run translates nothing and starts no daemon" * doctest::skip(lacks_memo())) {
  const Machine machine;
  // A file that was only just built gets no memo at its first run.
  const time_t built = posix::status_of(posix::open_file(guest_path("answer"), O_RDONLY)).st_ctime;
  std::this_thread::sleep_until(std::chrono::system_clock::from_time_t(built + 3));
  REQUIRE(machine.run({{guest_path("answer")}}).out == "answer 1\n");
  SUBCASE("from the log") {}
  SUBCASE("after wait") { settle(machine); }
  const uint64_t translations = final_counters(machine).translations;
  CHECK(translations > 0);
  const Outcome outcome = run_without_daemon(machine, guest_path("answer"));
  CHECK(outcome.out + outcome.err == "answer 1\n");
  CHECK(!posix::exists(place_of(machine).socket));
  CHECK(final_counters(machine).translations == translations);
}

TEST_CASE("a warm launch opens its ordered images before it has threads" * doctest::skip(lacks_memo())) {
  const Machine machine;
  Command command = {{guest_path("one_thread")}};
  command.loader_options = {"--stats"};
  REQUIRE(machine.run(command).out == "thread\n");
  const Outcome outcome = machine.run(command);
  CHECK(outcome.out == "thread\n");
  CHECK_MESSAGE(outcome.err.find(" side_threads=0 ") != std::string::npos, outcome.err);
}

TEST_CASE("a copy reuses the image, and a program rebuilt in place runs the new code") {
  const Machine machine;
  const ScratchFolder folder;
  write_file(folder / "program", read_file(guest_path("tiny1")), 0755);
  REQUIRE(machine.run({{folder / "program"}}).out == "answer 1\n");
  settle(machine);
  const uint64_t translations = final_counters(machine).translations;
  const size_t images = images_of(machine).size();
  if (!lacks_memo()) CHECK(run_without_daemon(machine, folder / "program").out == "answer 1\n");

  write_file(folder / "copy", read_file(guest_path("tiny1")), 0755);
  CHECK(machine.run({{folder / "copy"}}).out == "answer 1\n");
  CHECK(final_counters(machine).translations == translations);
  CHECK(images_of(machine).size() == images);

  // The same inode, size and modification time.
  const auto time = std::filesystem::last_write_time(folder / "program");
  for (const std::string number : {"2", "1", "2"}) {
    posix::write_all(posix::open_file(folder / "program", O_WRONLY),
                     posix::read_file(guest_path("tiny" + number)).bytes());
    std::filesystem::last_write_time(folder / "program", time);
    CHECK(machine.run({{folder / "program"}}).out == "answer " + number + "\n");
  }
}

TEST_CASE("two live processes map the same image files, read-only and shared") {
  const Machine machine;
  const ScratchFolder folder;
  const auto first = machine.start({{guest_path("answer"), folder / "go"}});
  const auto second = machine.start({{guest_path("answer"), folder / "go"}});
  first->await_output("ready");
  second->await_output("ready");
  const std::set<std::string> mappings = cache_mappings(machine, *first);
  CHECK(mappings.size() >= 3);  // the program, ld.so and libc
  CHECK(mappings == cache_mappings(machine, *second));
  for (const std::string& mapping : mappings) CHECK((mapping[1] == '-' && mapping[3] == 's'));
  write_file(folder / "go", "");
  for (const auto* process : {&first, &second}) CHECK(machine.finish(**process).out == "ready\nanswer 1\n");
}

TEST_CASE("a running guest gets new code whatever happens to the daemon or the cache") {
  const Machine machine;
  const ScratchFolder folder;
  const auto process = machine.start({{guest_path("answer"), folder / "go"}});
  process->await_output("ready");
  SUBCASE("killed") { REQUIRE(kill_daemon(machine)); }
  SUBCASE("emptied") { REQUIRE(machine.control({"gc", "--size", "0"}).status == 0); }
  SUBCASE("deleted") {
    // In one step, since the daemon may be adding files.
    std::filesystem::rename(machine.cache_directory(), machine.cache_directory() + ".old");
    std::error_code still_in_use;
    std::filesystem::remove_all(machine.cache_directory() + ".old", still_in_use);
  }
  write_file(folder / "go", "");
  const Outcome outcome = machine.finish(*process);
  CHECK(outcome.out + outcome.err == "ready\nanswer 1\n");
}

TEST_CASE("a guest goes on without a daemon that has been stopped") {
  const Machine machine;
  const ScratchFolder folder;
  const auto process = machine.start({{guest_path("answer"), folder / "go"}});
  process->await_output("ready");
  const pid_t daemon = Client::connect(place_of(machine)).value().daemon_pid();
  REQUIRE(kill(daemon, SIGSTOP) == 0);
  write_file(folder / "go", "");
  const Outcome outcome = machine.finish(*process);
  kill(daemon, SIGCONT);
  CHECK(outcome.out + outcome.err == "ready\nanswer 1\n");
}

TEST_CASE("one guest's limit on file size does not bind the daemon of the next") {
  const Machine machine;
  const ScratchFolder folder;
  const auto limited =
      machine.start({.arguments = {guest_path("answer"), folder / "go"}, .file_size_limit = 8192});
  limited->await_output("ready");
  CHECK(machine.run({{guest_path("tiny1")}}).out == "answer 1\n");
  write_file(folder / "go", "");
  CHECK(machine.finish(*limited).out == "ready\nanswer 1\n");
  CHECK(final_counters(machine).failures == 0);
  CHECK(images_of(machine).size() == 1);
}

TEST_CASE("the loader takes no descriptor from under another thread") {
  const Machine machine;
  const ScratchFolder folder;
  write_file(folder / "text", "no program", 0755);
  const Outcome outcome = machine.run({{guest_path("lowest"), folder / "text"}});
  CHECK(outcome.out + outcome.err == "descriptor 0\n");
}

TEST_CASE("a fault in the translator costs only the guest that meets it") {
  const Machine machine;
  copy_exempt(runfile("tests/service/faulty_daemon"), machine.program("transomd"));
  const auto run_marked = [&](const std::string& mark) {
    return machine.run({{guest_path("run_bytes"), mark}});
  };
  const auto bystander = machine.start({{guest_path("answer"), machine.cache_directory() + "/go"}});
  bystander->await_output("ready");

  const pid_t first_daemon = Client::connect(place_of(machine)).value().daemon_pid();
  const Outcome thrown = run_marked("oops");
  CHECK(thrown.status == 126);
  CHECK_MESSAGE(thrown.err.ends_with(": a planted fault\n"), thrown.err);
  CHECK(Client::connect(place_of(machine)).value().daemon_pid() == first_daemon);

  const Outcome crashed = run_marked("boom");
  CHECK(crashed.status == 126);
  CHECK_MESSAGE(crashed.err.starts_with("transom: the daemon ended each of "), crashed.err);

  write_file(machine.cache_directory() + "/go", "");
  CHECK(machine.finish(*bystander).out == "ready\nanswer 1\n");
  CHECK(run_marked("fine").status == 0);
}

TEST_CASE("a launch repairs an image that was truncated or overwritten") {
  const Machine machine;
  REQUIRE(machine.run({{guest_path("tiny1")}}).out == "answer 1\n");
  for (const bool truncated : {true, false}) {
    settle(machine);
    final_counters(machine);
    for (const std::string& path : images_of(machine)) {
      std::string bytes = read_file(path);
      const size_t size = bytes.size();
      bytes.resize(4096);
      if (!truncated) bytes.resize(size, '\xff');
      write_file(path, bytes);
    }
    CHECK(machine.run({{guest_path("tiny1")}}).out == "answer 1\n");
  }
}

TEST_CASE("after prewarming, a first launch needs no translation") {
  const Machine machine;
  REQUIRE(machine.control({"prewarm", "--level", "crypto", "--only", "solo", guest_path("tiny1")}).status == 0);
  const uint64_t translations = final_counters(machine).translations;
  if (!kHostIsX86) return;  // the level is then the host's own
  CHECK(machine.run({.arguments = {guest_path("tiny1")}, .core = Core::kCortexA53}).out == "answer 1\n");
  CHECK(final_counters(machine).translations == translations);
}

TEST_CASE("64 cold launches at once translate no more than one does") {
  const auto demands_translated = [](int launches) {
    const Machine machine;
    std::vector<std::unique_ptr<Process>> processes;
    while (std::ssize(processes) < launches) processes.push_back(machine.start({{guest_path("answer")}}));
    for (const auto& process : processes) REQUIRE(machine.finish(*process).out == "answer 1\n");
    const service::Counters counters = final_counters(machine);
    return counters.demands - counters.demand_hits;
  };
  const uint64_t alone = demands_translated(1);
  CHECK(alone > 20);
  CHECK(demands_translated(64) == alone);
}

TEST_CASE("cold launches survive 200 kills of the daemon") {
  const Machine machine;
  std::mt19937 random(1);
  for (int kills = 0; kills < 200;) {
    std::vector<std::unique_ptr<Process>> processes;
    while (processes.size() < 3) processes.push_back(machine.start({{guest_path("answer")}}));
    while (kills < 200 &&
           !std::ranges::all_of(processes, [](const auto& process) { return has_ended(*process); })) {
      std::this_thread::sleep_for(std::chrono::microseconds(random() % 4000));
      // A loader gives up on a daemon that never gets anything done, so most of them get something done.
      if (kill_daemon(machine, kills % 4)) ++kills;
    }
    for (const auto& process : processes) {
      const Outcome outcome = machine.finish(*process);
      CAPTURE(outcome.status);
      REQUIRE(outcome.out + outcome.err == "answer 1\n");
    }
    REQUIRE(machine.control({"gc", "--size", "0"}).status == 0);
  }
}

}  // namespace
}  // namespace transom::test
