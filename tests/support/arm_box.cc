#include "tests/support/arm_box.h"

#include <elf.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>

namespace transom::test {
namespace {

constexpr const char* kDebianQemu = "/usr/bin/qemu-aarch64";
constexpr size_t kExemptByte = EI_NIDENT - 1;  // padding in the ELF header, which the box's rules want zero

std::string binfmt_rule(const std::string& name, const char* machine, const std::string& interpreter) {
  // For either class of file.
  return ':' + name + R"(:M::\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00)" + machine +
         R"(\x00:\xff\xff\xff\xff\x00\xff\xff\x00\x00\xff\xff\xff\xff\xff\xff\xff\xfe\xff\xff\xff:)" +
         interpreter + ":P";
}

void unshare_as(uid_t inner_user, gid_t inner_group) {
  const std::string user = std::to_string(inner_user) + ' ' + std::to_string(getuid()) + " 1";
  const std::string group = std::to_string(inner_group) + ' ' + std::to_string(getgid()) + " 1";
  checked(unshare(CLONE_NEWUSER | CLONE_NEWNS), "a user namespace");
  write_file("/proc/self/setgroups", "deny");
  write_file("/proc/self/uid_map", user);
  write_file("/proc/self/gid_map", group);
}

// Root keeps every user, so that guests can change theirs. Only a process that stays outside may grant that.
void unshare_with_all_users() {
  const std::string self = "/proc/" + std::to_string(getpid());
  std::array<int, 2> unshared = {};
  checked(pipe(unshared.data()), "pipe");
  const pid_t outsider = checked(fork(), "fork");
  if (outsider == 0) {
    close(unshared[1]);
    char nothing = 0;
    checked(read(unshared[0], &nothing, 1), "read");
    for (const char* map : {"/uid_map", "/gid_map"}) write_file(self + map, "0 0 4294967295");
    _exit(0);
  }
  checked(unshare(CLONE_NEWUSER | CLONE_NEWNS), "a user namespace");
  close(unshared[1]);
  waitpid(outsider, nullptr, 0);
}

void allow_only_programs(const std::vector<std::string>& paths) {
  // Landlock forbids moving files between folders unless a rule allows it.
  const landlock_ruleset_attr handled = {LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_REFER};
  const int rules = checked(syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0),
                            "the tests need a private binfmt_misc (Linux 6.7) or Landlock (5.19)");
  const auto allow = [&](const std::string& path, uint64_t access) {
    const landlock_path_beneath_attr rule = {access, checked(open(path.c_str(), O_PATH | O_CLOEXEC), path)};
    checked(syscall(SYS_landlock_add_rule, rules, LANDLOCK_RULE_PATH_BENEATH, &rule, 0), path);
  };
  allow("/", LANDLOCK_ACCESS_FS_REFER);
  for (const std::string& path : paths) allow(path, LANDLOCK_ACCESS_FS_EXECUTE);
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  checked(syscall(SYS_landlock_restrict_self, rules, 0), "landlock_restrict_self");
}

}  // namespace

std::string_view name_of(Core core) {
  constexpr std::array kNames = {"cortex-a53", "neoverse-n1", "neoverse-n2"};
  return kNames[static_cast<size_t>(core)];
}

void copy_exempt(const std::string& from, const std::string& to) {
  std::string image = read_file(from);
  image.at(kExemptByte) = 1;
  write_file(to, image, 0755);
}

ArmBox::ArmBox() {
  if (!kHostIsX86) return;
  chmod(folder_.path().c_str(), 0755);
  const char* chosen = std::getenv("TRANSOM_TEST_QEMU");
  qemu_ = chosen ? chosen : kDebianQemu;
  if (read_file(qemu_).at(kExemptByte) == 0) {
    copy_exempt(qemu_, folder_ / "qemu-aarch64");
    qemu_ = folder_ / "qemu-aarch64";
  }
  copy_exempt(runfile("tests/support/refuse"), folder_ / "refuse");
  write_file(folder_ / "refuse.log", "");
  chmod((folder_ / "refuse.log").c_str(), 0666);
  models_n2_ =
      run_natively({{qemu_, "-cpu", "help"}}).out.find(name_of(Core::kNeoverseN2)) != std::string::npos;
  const auto try_rules = [&](Command&) { register_rules(); };
  has_binfmt_ =
      !std::getenv("TRANSOM_TEST_NO_BINFMT") && Process({{qemu_, "-version"}}, try_rules).wait().status == 0;
}

void ArmBox::enter(Command& command) const {
  if (!kHostIsX86) return;
  // QEMU 7.2 has no Neoverse N2, but its "max" has all of that core's features that Transom uses.
  const bool modelled = command.core != Core::kNeoverseN2 || models_n2_;
  const std::string model(command.with_sve ? "max,pauth=off"
                          : modelled       ? name_of(command.core)
                                           : "max,sve=off,sme=off,pauth=off");
  setenv("QEMU_CPU", model.c_str(), 1);
  if (command.single_step) {
    for (const char* name : {"QEMU_SINGLESTEP", "QEMU_ONE_INSN_PER_TB"})
      setenv(name, "1", 1);  // before 8.1, and since
  }

  has_binfmt_ ? register_rules() : confine(command.arguments);
}

void ArmBox::register_rules() const {
  const uid_t user = getuid();
  const gid_t group = getgid();
  if (user == 0) {
    unshare_with_all_users();
  } else {
    unshare_as(0, 0);  // binfmt_misc's files belong to the namespace's root
  }
  checked(mount("none", "/proc/sys/fs/binfmt_misc", "binfmt_misc", 0, nullptr), "a private binfmt_misc");
  write_file("/proc/sys/fs/binfmt_misc/register", binfmt_rule("aarch64", R"(\xb7)", qemu_));
  write_file("/proc/sys/fs/binfmt_misc/register", binfmt_rule("refuse", R"(\x3e)", folder_ / "refuse"));
  write_file("/proc/sys/fs/binfmt_misc/register", binfmt_rule("refuse-i386", R"(\x03)", folder_ / "refuse"));
  if (user != 0) unshare_as(user, group);
}

// The loader finds that the kernel cannot run it again, and starts Debian's QEMU itself.
void ArmBox::confine(std::vector<std::string>& arguments) const {
  const std::string programs = arguments[0].substr(0, arguments[0].rfind('/'));
  allow_only_programs({qemu_, kDebianQemu, "/lib64/ld-linux-x86-64.so.2", programs});
  arguments.insert(arguments.begin(), qemu_);
}

void ArmBox::check_nothing_escaped() const {
  if (!kHostIsX86) return;
  const std::string escaped = read_file(folder_ / "refuse.log");
  if (escaped.empty()) return;
  write_file(folder_ / "refuse.log", "");
  throw std::runtime_error("x86-64 programs reached the kernel untranslated: " + escaped);
}

}  // namespace transom::test
