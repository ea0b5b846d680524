// Starting programs, and refusing to.
#include <elf.h>

#include <algorithm>

#include "tests/support/same_as_native.h"

namespace transom::test {
namespace {

constexpr int kShownStatus = 7;

std::string guest(const std::string& name) { return runfile("tests/runtime/" + name); }

void check_refused(const Command& command, int status, const std::string& cause) {
  const Outcome outcome = Machine::shared().run(command);
  INFO(outcome.err);
  CHECK(outcome.status == status);
  CHECK(outcome.out.empty());
  CHECK(outcome.err.find(cause) != std::string::npos);
  CHECK(std::ranges::count(outcome.err, '\n') == 1);
}

void check_file_refused(const std::string& bytes, int status, const std::string& cause, mode_t mode = 0755) {
  const ScratchFolder folder;
  write_file(folder / "program", bytes, mode);
  check_refused({{folder / "program"}}, status, cause);
}

std::string with_byte(size_t offset, char value) {
  std::string bytes = read_file(guest("start_pie"));
  bytes[offset] = value;
  return bytes;
}

TEST_CASE("every kind of executable gets its arguments, environment and auxiliary vector") {
  for (const char* name : {"start_pie", "start_fixed", "start_static", "start_static_pie", "start_aligned"}) {
    const Outcome outcome =
        check_same_as_native({{guest(name), "", "two words", "--help"}, {"SHOWN=yes"}}, kShownStatus);
    CHECK(outcome.out.find("[]\n[two words]\n[--help]\nbss 0, aligned 1, variable yes\n") != std::string::npos);
    CHECK(outcome.out.find("headers 1 1, entry 1") != std::string::npos);
  }
}

TEST_CASE("a chain of scripts puts its interpreters and arguments first") {
  const ScratchFolder folder;
  write_file(folder / "inner", "#! " + guest("start_pie") + "\t-a  b \nignored\n", 0755);
  write_file(folder / "outer", "#!" + folder / "inner", 0755);
  const Outcome outcome = check_same_as_native({{folder / "outer", "last"}}, kShownStatus);
  CHECK(outcome.out.find("[-a  b]\n[" + folder / "inner" + "]\n[" + folder / "outer" + "]\n[last]\n") !=
        std::string::npos);
}

TEST_CASE("a bare name is looked for in PATH, and --argv0 renames it") {
  const ScratchFolder folder;
  write_file(folder / "shown", read_file(guest("start_static")), 0755);
  const Command command = {.arguments = {"shown"},
                           .environment = {"PATH=/nowhere:" + folder.path()},
                           .loader_options = {"--argv0", "other"}};
  CHECK(Machine::shared().run(command).out.starts_with("[other]\n"));
  check_refused({{"no-such-program"}}, 127, "not found in PATH");
}

TEST_CASE("a missing file or interpreter gives 127") {
  check_refused({{"/nowhere/line\nbreak"}}, 127, "/nowhere/line?break: no such file");
  check_refused({{guest("start_orphan")}}, 127, "interpreter /nowhere/ld.so: no such file");
  check_file_refused("#!/nowhere/sh\n", 127, "interpreter /nowhere/sh: no such file");
  check_file_refused("#!" + guest("start_pie") + "\r\n", 127, "CRLF");
}

TEST_CASE("a file that cannot run gives 126") {
  const std::string program = read_file(guest("start_pie"));
  check_refused({{"/tmp"}}, 126, "is a directory");
  check_file_refused(program, 126, "permission denied", 0644);
  check_file_refused("", 126, "not an ELF executable");
  check_file_refused("\xef\xbb\xbf#!/bin/sh\n", 126, "byte order mark");
  check_file_refused("#!\n", 126, "names no interpreter");
  for (const size_t size : {20, 100, 5000}) check_file_refused(program.substr(0, size), 126, "truncated");
  check_file_refused(with_byte(EI_CLASS, ELFCLASS32), 126, "x32");
  check_file_refused(with_byte(offsetof(Elf64_Ehdr, e_machine), EM_S390), 126, "not an x86-64 or i386 program");
  check_file_refused(with_byte(offsetof(Elf64_Ehdr, e_type), ET_REL), 126, "not an executable");
  check_file_refused(with_byte(offsetof(Elf64_Ehdr, e_phentsize), 1), 126, "malformed");

  const ScratchFolder folder;
  write_file(folder / "loop", "#!" + folder / "loop", 0755);
  check_refused({{folder / "loop"}}, 126, "too many levels");
}

TEST_CASE("options are explained, and bad ones give 125") {
  const auto with = [](std::vector<std::string> options) {
    return Command{.arguments = {guest("start_pie")}, .loader_options = std::move(options)};
  };
  CHECK(Machine::shared().run(with({"--help"})).out.starts_with("Usage: transom"));
  CHECK(Machine::shared().run(with({"--version"})).out.starts_with("transom 0."));
  check_refused(with({"--fast"}), 125, "unknown option --fast");
  check_refused(with({"--rootfs=/nowhere"}), 125, "rootfs /nowhere: no such file");
}

TEST_CASE("with no daemon to start, one line says so") {
  const ScratchFolder folder;
  check_refused({.arguments = {guest("start_static")},
                 .loader_options = {"--cache-dir", folder / "cache", "--daemon", folder / "missing"}},
                126, "no daemon at " + folder / "missing");
}

}  // namespace
}  // namespace transom::test
