// --perf-map: appends "START SIZE NAME" to /tmp/perf-PID.map for each guest function's host code. Hold
// space.mutex.
#pragma once

#include "loader/abi/unit.h"
#include "loader/code/modules.h"

namespace transom::code::perf_map {

inline constinit bool wanted = false;

// Empties what an earlier process of this number left. Ends the process with a message if it cannot.
void start_afresh();

// Reads the names of a module that was just noticed.
void add_module(const Module& module, int fd);
// For an image that no thread has seen. perf consults the map only for anonymous memory, so this also puts a
// private copy in the image's place.
void add_image(MappedImage& image);
// `bias` turns the unit's guest addresses into the process's.
void add_unit(const abi::UnitHeader& unit, uint64_t bias);

}  // namespace transom::code::perf_map
