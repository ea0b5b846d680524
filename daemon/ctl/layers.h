#pragma once

#include <string>
#include <vector>

namespace transom::ctl {

// Stacks a container image's layers, the lowest first, in a new folder, and writes nothing outside it. The tree
// is only for finding modules: it has no owners, modes or devices, and its data files outside /etc are empty.
void unpack_layers(const std::vector<std::string>& layers, const std::string& folder);

}  // namespace transom::ctl
