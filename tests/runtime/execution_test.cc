// The address space, generated code, control flow and memory ordering. Each guest checks itself, and is run on
// the real processor too where there is one.
#include <unistd.h>

#include "tests/runtime/guest_cases.h"

namespace transom::test {
namespace {

TEST_CASE("mmap places memory as x86-64 Linux does") { check_case("memory", "placement"); }
TEST_CASE("random changes to pages agree with a model") { check_case("memory", "pages"); }
TEST_CASE("mremap shrinks, grows and moves") { check_case("memory", "remap"); }
TEST_CASE("a private file mapping grows and moves with its file") { check_case("memory", "remap_file"); }
TEST_CASE("a MAP_GROWSDOWN mapping grows, and all of it can be changed") { check_case("memory", "grows_down"); }
TEST_CASE("a child lacks what was advised MADV_DONTFORK") { check_case("memory", "not_inherited"); }
TEST_CASE("the break grows and shrinks") { check_case("memory", "program_break"); }
TEST_CASE("System V memory attaches and detaches") { check_case("memory", "system_v"); }
TEST_CASE("the guest may map over an image") { check_case("memory", "map_below_module"); }
TEST_CASE("code is translated when no descriptor is left") { check_case("memory", "no_descriptors_left"); }

TEST_CASE("a library at the address of a closed one runs its own code") {
  check_case("memory", "reload_libraries");
  check_case("memory", "reload_libraries_with_threads");
}

TEST_CASE("an image goes while other threads only compute or sleep") {
  check_case("memory", "unload_beside_busy_threads");
  check_case("memory", "map_below_module_beside_busy_thread");
}

TEST_CASE("libraries run from images, however they are aligned") {
  CHECK(statistic(guest_case("memory", "aligned_library"), "generated_units") == 0);
}

TEST_CASE("--perf-map names the functions of modules, and generated code") {
  Command command = guest_case("generated", "rewrite");
  command.loader_options = {"--perf-map"};
  const auto process = Machine::shared().start(command);
  const std::string path = "/tmp/perf-" + std::to_string(process->pid()) + ".map";
  CHECK(Machine::shared().finish(*process).status == 0);
  const std::string map = read_file(path);
  unlink(path.c_str());
  for (const char* name :
       {" main\n", " rewrite\n", " __libc_start_main\n", " ld-linux-x86-64.so.2+0x", " generated+0x"}) {
    CHECK_MESSAGE(map.find(name) != std::string::npos, std::string(name));
  }
}

TEST_CASE("rewritten code runs as rewritten") {
  for (const char* name : {"rewrite", "flip", "replace_mapping", "stack_trampoline"})
    check_case("generated", name);
}
TEST_CASE("code changed through shared memory runs as changed") {
  for (const char* name : {"second_mapping", "closed_second_mapping", "second_mapping_with_duplicate"}) {
    check_case("generated", name);
  }
}
TEST_CASE("code in a closed memfd is translated by the function") {
  CHECK(statistic(guest_case("generated", "closed_second_mapping"), "generated_units") < 30);
}
TEST_CASE("a long-lived JIT outlasts the memory for its code") { check_case("generated", "long_lived"); }
TEST_CASE("a direct link goes when its target changes") {
  for (const char* name : {"linked_callee_changes", "linked_to_a_module"}) {
    check_case("generated", name);
    CHECK(statistic(guest_case("generated", name), "shortcuts") >= 2);
  }
}
TEST_CASE("an instruction may change the next") { check_case("generated", "next_instruction"); }
TEST_CASE("a callee may change its caller") { check_case("generated", "return_into_changed_code"); }
TEST_CASE("read may write to code that has run") { check_case("generated", "read_into_code"); }
TEST_CASE("a program may patch its own text") { check_case("generated", "patch_own_text"); }
TEST_CASE("a loop that another thread patches ends") { check_case("generated", "patch_running_loop"); }
TEST_CASE("threads run on while the code around them is stopped and revived") {
  check_case("generated", "write_beside_running_code");
}
TEST_CASE("code that may no longer run faults") { check_case("generated", "not_executable"); }

TEST_CASE("data beside code needs no new translations") {
  CHECK(statistic(guest_case("generated", "data_beside_code"), "generated_units") < 50);
}

TEST_CASE("calls and returns need not balance") {
  for (const char* name : {"deep_recursion", "unbalanced_returns", "coroutines"}) check_case("control", name);
}
TEST_CASE("a case of a switch that reads the flags gets them") {
  check_case("control", "flags_through_a_switch");
}
TEST_CASE("busy entries of the other kind get an adapter each") {
  check_case("control", "entries_of_the_other_kind");
  const auto shortcuts = statistic(guest_case("control", "entries_of_the_other_kind"), "shortcuts");
  CHECK(shortcuts >= 1);
  CHECK(shortcuts < 10);
}
TEST_CASE("targets that share lookup slots are told apart") { check_case("control", "many_targets"); }
TEST_CASE("signals at any instruction change no result") { check_case("control", "timer_storm"); }
TEST_CASE("a handler's edit reaches an interrupted loop") { check_case("control", "edit_interrupted_loop"); }
TEST_CASE("a fault in a fused pair names the right instruction") {
  check_case("control", "fault_in_fused_pair");
}

TEST_CASE("sharing memory, and nothing else, switches to ordered code") {
  CHECK(statistic(guest_case("ordering", "alone"), "variant_switches") == 0);
  for (const char* name : {"thread", "shared_memory", "shared_file", "system_v"}) {
    INFO(name);
    CHECK(statistic(guest_case("ordering", name), "variant_switches") == 1);
  }
}

TEST_CASE("misaligned atomics work on every core") {
  for (const Core core : kAllCores) {
    check_case("ordering", "misaligned", core);
    check_case("ordering", "contended", core);
  }
}

TEST_CASE("an atomic across 16 bytes is whole to plain accesses, and to other processes") {
  for (const Core core : {Core::kCortexA53, Core::kNeoverseN1}) {
    for (const char* name : {"split_against_plain", "split_between_processes"})
      check_case("ordering", name, core);
  }
  check_case("ordering", "split_beside_sleeper");
}

// Only an x86-64 host makes the mock's offer true.
TEST_CASE("hardware TSO is asked for as solitude ends, and used" * doctest::skip(!kHostIsX86)) {
  const Machine machine;
  write_file(machine.program("transom"), read_file(runfile("tests/runtime/transom_with_tso")), 0755);
  const auto requests = [&](const char* program, const char* name) {
    const Outcome outcome = machine.run(guest_case(program, name));
    CHECK_MESSAGE(outcome.status == 0, outcome.err);
    return outcome.out;
  };
  CHECK(requests("ordering", "alone").empty());
  for (const char* name : {"shared_memory", "misaligned", "contended", "split_against_plain"})
    CHECK(requests("ordering", name) == "TSO\n");
  CHECK(requests("generated", "patch_running_loop") == "TSO\n");
  CHECK(requests("ordering", "thread_around_exec") == "TSO\nTSO\n");
  const std::string images = machine.control({"status"}).out;
  CHECK(images.find(" tso") != std::string::npos);
  CHECK(images.find(" ordered") == std::string::npos);
}

TEST_CASE("a misaligned access faults once, however often it runs") {
  CHECK(statistic(guest_case("ordering", "hot_misaligned_access", Core::kCortexA53), "misaligned_accesses") <
        100);
}

}  // namespace
}  // namespace transom::test
