// The modules of a container image.
#pragma once

#include "daemon/cache/client_file.h"
#include "daemon/ctl/scratch.h"

namespace transom::ctl {

struct ImageModule {
  abi::ModuleId id;
  std::string origin;  // its path in the image
  std::string file;    // on this machine

  // What the cache keeps of it.
  [[nodiscard]] posix::Buffer read() const;
};

struct ImageModules {
  std::vector<ImageModule> modules;  // each once, the biggest first, and last the vDSOs
  size_t failures = 0;               // which have been reported
};

// Leaves out the vDSOs.
size_t count_files(const std::vector<ImageModule>& modules);

// Unpacks the layers in `scratch`. It finds those at `paths` with their libraries, or without paths all.
ImageModules modules_in_layers(const std::vector<std::string>& layers, const Scratch& scratch,
                               const std::vector<std::string>& paths);

}  // namespace transom::ctl
