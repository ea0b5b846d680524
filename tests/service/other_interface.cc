// Linked into a daemon, makes it a release whose interface is not the loader's.
#include <cstdint>

// The linker's names for cache::abi_id() and for what takes its place.
extern "C" uint64_t __real__ZN7transom5cache6abi_idEv();
extern "C" uint64_t __wrap__ZN7transom5cache6abi_idEv() { return ~__real__ZN7transom5cache6abi_idEv(); }
