// Submission entries that mean something else to the host. They are converted where they lie, for as long as it
// takes the kernel to read them and all that they point to.
#pragma once

#include <cstdint>

#include "loader/linux/uring/rings.h"

namespace transom::os {

inline constexpr uint8_t kOperationLimit = 58;  // Linux 6.12's IORING_OP_LAST

struct Edit;

class ConvertedEntries {
 public:
  // It also clears the way for what the operations will write.
  explicit ConvertedEntries(const Claim& claim);
  ConvertedEntries(const ConvertedEntries&) = delete;
  ConvertedEntries& operator=(const ConvertedEntries&) = delete;
  // Puts back the guest's own, which it may submit again.
  ~ConvertedEntries();

  [[nodiscard]] bool any() const { return edits_ != nullptr; }

 private:
  Edit* edits_ = nullptr;
};

}  // namespace transom::os
