// What several of transomctl's commands need.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "daemon/cache/cache.h"
#include "daemon/posix/files.h"
#include "daemon/service/place.h"
#include "loader/abi/image.h"

namespace transom::ctl {

// By abi::FeatureLevel.
inline constexpr std::array<std::string_view, 7> kLevelNames = {"base",        "crypto", "v8.2",       "v8.5",
                                                                "v8.5-ldapur", "v8.7",   "v8.7-ldapur"};

// By abi::Ordering.
inline constexpr std::array<std::string_view, 3> kOrderingNames = {"solo", "ordered", "tso"};

// What a threaded guest runs on this machine.
abi::Ordering host_ordering();
// None on a machine that is not AArch64.
std::optional<abi::FeatureLevel> host_level();
// The level that the user gave, or else this machine's. Throws if there is neither.
abi::FeatureLevel chosen_level(std::optional<abi::FeatureLevel> given);
// That of all code but ordered code.
constexpr abi::FeatureLevel solo_level(abi::FeatureLevel level) { return abi::without_fast_ldapur(level); }
// A fleet, which is given by its features, may have cores with a fast `ldapur` and without.
std::vector<abi::Variant> variants_for(abi::FeatureLevel level, const std::vector<abi::Ordering>& orderings,
                                       bool for_fleet);
std::string name_of(abi::FeatureLevel level);
std::string describe(abi::Variant variant);
std::string describe_size(uint64_t bytes);
// The path from which the module was first loaded, or else its id.
std::string describe_module(const cache::Store& store, const abi::ModuleId& module);
// For a command that has added more than the cache can hold.
std::string describe_eviction(size_t images);
void complain(std::string_view message);

// These throw if the file is damaged.
posix::Buffer read_source(const cache::Store& store, const abi::ModuleId& module);
posix::Buffer read_sound_image(const std::string& path, const abi::ImageHeader& empty);

// $TRANSOM_DAEMON, or transomd beside this program.
std::string daemon_program();
// With the limits from the settings.
cache::Cache::Options cache_options(const service::Place& place);
// Root turns into the cache's owner, so that files there cannot lead it elsewhere. False for other users.
bool become_owner(const service::Place& place);

// Calls `work` with 0 to count - 1, on up to `threads` threads. It must not throw.
void parallel_for(size_t count, unsigned threads, const std::function<void(size_t)>& work);
// The same for work that may throw. It gives each call's message, or an empty one.
std::vector<std::string> errors_of(size_t count, unsigned threads, const std::function<void(size_t)>& work);

}  // namespace transom::ctl
