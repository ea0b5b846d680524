// maps and smaps of a guest: the host's lines, cut to the guest's mappings and with the guest's protections.
#pragma once

#include <string_view>

#include "loader/base/array.h"
#include "loader/memory/memory.h"

namespace transom::os {

// In ascending order.
using Mappings = Array<memory::Mapping>;

void list_own_mappings(Mappings& mappings);

// For the process with this folder in /proc: see published.h. False if it is no guest.
bool list_mappings_of(int directory, std::string_view folder, Mappings& mappings);

// `original` is the host's file of either kind.
void write_maps(int out, int original, const Mappings& mappings);

}  // namespace transom::os
