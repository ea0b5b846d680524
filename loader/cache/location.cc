#include "loader/cache/location.h"

#include <unistd.h>

#include "loader/abi/build_id.h"
#include "loader/base/descriptor.h"
#include "loader/base/heap.h"

namespace transom::cache {

Location& location() {
  static Location chosen;
  return chosen;
}

void choose_location(const char* xdg_cache_home, const char* home) {
  Location& chosen = location();
  if (chosen.directory != nullptr) {
    chosen.named = true;
    chosen.route = Route::kPrivate;
  } else if (!failed(sys(SYS_faccessat, AT_FDCWD, abi::kSystemSocket, F_OK))) {
    chosen.system = true;
    chosen.route = Route::kSocket;
  } else if (xdg_cache_home != nullptr && xdg_cache_home[0] == '/') {
    chosen.directory = absolute_path(Path(xdg_cache_home, "/transom").view());
  } else if (home != nullptr && home[0] == '/') {
    chosen.directory = absolute_path(Path(home, "/.cache/transom").view());
  }
  char name[abi::kBootNameLength];
  Descriptor file = Descriptor::open(abi::kBootIdPath);
  if (sys(SYS_read, file.get(), name, sizeof name) == sizeof name) {
    chosen.boot.append(std::string_view(name, sizeof name));
  }
  close_by_launch(std::move(file));
}

std::string_view build_name() { return abi::kBuildName; }
uint64_t abi_id() { return abi::kAbiId; }

const char* absolute_path(std::string_view path) {
  while (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  if (path.starts_with('/')) return duplicate(path);
  char directory[sizeof(Path)];
  if (failed(sys(SYS_getcwd, directory, sizeof directory))) return duplicate(path);
  return duplicate(Path(directory, '/', path).view());
}

}  // namespace transom::cache
