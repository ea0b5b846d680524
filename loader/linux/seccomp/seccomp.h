// Strict mode and filters. The loader runs the guest's filters itself, on what an x86-64 kernel would show
// them. For each it gives the host's kernel another (host_filter.h), whose checks and bookkeeping then serve
// the guest too.
#pragma once

#include <string_view>

#include "loader/linux/thread_data.h"

namespace transom::os {

enum class Ruling : uint8_t {
  kGoesAhead,
  kAnswered,  // rax has its result
  kTrapped,   // it has ended, and SIGSYS has been delivered
};

// Judges ThreadData::call_number, made from `instruction_pointer` with the arguments in the registers. It does
// not return if the filters kill.
Ruling apply_filters(runtime::Thread& thread, uint64_t instruction_pointer);

long set_seccomp_by_prctl(uint64_t mode, uint64_t program);

// For a task that shares its parent's memory.
void inherit_filters(const ThreadData& parent, ThreadData& child, bool same_process);
void release_filters(ThreadData& data);

// Filters pass to the next loader as options, the newest first: see for_each_filter_option.
inline constexpr std::string_view kFilterOption = "--seccomp=";
// Takes what follows kFilterOption, and says whether it was sound.
bool adopt_filter(std::string_view text);

}  // namespace transom::os
