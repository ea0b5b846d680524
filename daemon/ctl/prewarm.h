#pragma once

#include "daemon/ctl/commands.h"

namespace transom::ctl {

// Of images, but for the first. The vDSO is not counted.
struct PrewarmTotals {
  size_t modules = 0;
  size_t translated = 0;
  size_t current = 0;
  size_t failed = 0;
};

PrewarmTotals prewarm_image(const PrewarmOptions& options, const std::vector<abi::Variant>& variants);

}  // namespace transom::ctl
