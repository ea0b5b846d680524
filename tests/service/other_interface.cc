// Linked into a daemon, makes it a release whose interface is not the loader's.
#include <cstdint>

#include "loader/abi/build_id.h"

// NOLINTNEXTLINE(readability-identifier-naming): the linker puts it in place of cache::abi_id()
extern "C" uint64_t __wrap__ZN7transom5cache6abi_idEv() { return ~transom::abi::kAbiId; }
