// The parts of `transomctl inspect`.
#pragma once

#include <vector>

#include "daemon/ctl/commands.h"
#include "daemon/translator/listing.h"

namespace transom::ctl {

void print_json(const translator::Listing& listing, const std::vector<size_t>& stages);
int list_opcodes(bool json);
// Gives 1 if a library is missing.
int check_program(const InspectOptions& options);

}  // namespace transom::ctl
