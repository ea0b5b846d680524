// An archive is a tar file of a store: sources/MODULE, sources/MODULE.origin and BUILD/MODULE.VARIANT. Users
// keep archives, so every later release must read this layout and these names of variants. No member is
// unpacked under a name that the archive gives.
#pragma once

#include <map>

#include "daemon/cache/store.h"
#include "daemon/ctl/installer.h"
#include "daemon/ctl/tar.h"

namespace transom::ctl {

// Throws if the store's files are damaged. The same files give the same bytes.
void add_module(TarWriter& tar, const cache::Store& store, const abi::ModuleId& module,
                const std::string& origin, std::vector<abi::Variant> variants);

// Holds members until the whole archive has been read. It has no name, so it ends with the process.
class Spool {
 public:
  struct Part {
    off_t offset;
    size_t size;
  };

  explicit Spool(const std::string& folder);

  Part add(TarReader& tar);
  // Gives the part's room on the disk back.
  [[nodiscard]] std::vector<uint8_t> take(Part part) const;

 private:
  posix::Descriptor file_;
};

struct ArchivedModule {
  struct Image {
    abi::Variant variant;
    Spool::Part bytes;
    bool is_of_this_build = false;
  };

  abi::ModuleId id = {};
  std::optional<Spool::Part> source;
  std::string origin;
  std::map<std::string, Image> images;  // by name

  // Checks the module and all its images, and installs all or none. Another build's are translated again.
  void install(const Spool& spool, Installer& installer) const;
};

// Those that have an image.
std::vector<ArchivedModule> read_archive(TarReader& tar, Spool& spool);

}  // namespace transom::ctl
