// A descriptor that the loader opens takes the lowest free number, which another thread of the guest may be
// counting on, or be about to dup2 onto. So where the table is shared, the loader opens files on a short-lived
// host thread that has a table of its own. That also serves a guest that has used up its descriptors.
//
// On that thread, `needed` (or -1), standard error and the held descriptors are open. It has no signal
// handlers, so the guest's memory must not be touched there.
#pragma once

#include "loader/base/descriptor.h"
#include "loader/base/function_ref.h"

namespace transom::cache {

// Returns what `work` does. Work that gives -EMFILE may be run again.
long with_own_descriptors(int needed, FunctionRef<long()> work);

class SideThread;

// Keeps the file that `open` gives open for as long as it lives, in whichever table that was.
class KeptOpen {
 public:
  KeptOpen(int needed, FunctionRef<Descriptor()> open);
  KeptOpen(const KeptOpen&) = delete;
  KeptOpen& operator=(const KeptOpen&) = delete;
  ~KeptOpen();

 private:
  SideThread* thread_ = nullptr;
  Descriptor file_;
};

}  // namespace transom::cache
