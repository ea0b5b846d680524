#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>

#include "daemon/ctl/archive.h"
#include "daemon/ctl/commands.h"
#include "daemon/service/settings.h"

namespace transom::ctl {

int import_images(const std::string& archive) {
  const posix::Descriptor file =
      archive == "-" ? posix::Descriptor(dup(STDIN_FILENO)) : posix::open_file(archive, O_RDONLY);
  const std::string name = archive == "-" ? "standard input" : archive;
  const unsigned workers = service::load_settings(service::kSettingsPath).worker_count();
  Installer installer(service::Place::from_environment());
  installer.take_ownership("import into");

  Spool spool(installer.home().sources());
  TarReader tar(file, name);
  const std::vector<ArchivedModule> modules = read_archive(tar, spool);
  if (modules.empty()) throw std::runtime_error(name + " holds no images");

  const std::vector<std::string> errors =
      errors_of(modules.size(), workers, [&](size_t index) { modules[index].install(spool, installer); });

  size_t imported = 0;
  size_t translated = 0;
  size_t evicted = 0;
  bool failed = false;
  for (auto error = errors.begin(); const ArchivedModule& module : modules) {
    if (const std::string& cause = *error++; !cause.empty()) {
      complain((module.origin.empty() ? cache::name_of(module.id) : module.origin) + ": " + cause);
      failed = true;
    } else if (!installer.has(module.id)) {
      evicted += module.images.size();
    } else {
      imported += module.images.size();
      translated += std::ranges::count_if(module.images,
                                          [](const auto& image) { return !image.second.is_of_this_build; });
    }
  }
  if (evicted != 0) complain(describe_eviction(evicted));
  fmt::print("Imported {} images.\n", imported);
  if (translated != 0) fmt::print("{} were another version's, and have been translated again.\n", translated);
  return failed || evicted != 0 ? 1 : 0;
}

}  // namespace transom::ctl
