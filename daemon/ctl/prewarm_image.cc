// prewarm --image. The files are in a scratch folder, which the daemon could take for nobody's but this user's,
// so the translating is done here.
#include <fcntl.h>

#include <set>

#include "daemon/cache/history.h"
#include "daemon/ctl/archive.h"
#include "daemon/ctl/container_image.h"
#include "daemon/ctl/prewarm.h"
#include "daemon/ctl/skopeo.h"
#include "daemon/modules/module_file.h"
#include "daemon/service/settings.h"
#include "loader/abi/vdso.h"

namespace transom::ctl {
namespace {

// The functions that recorded runs reached in each module, in order.
using Profile = std::map<abi::ModuleId, std::vector<uint64_t>>;

Profile read_profile(const std::vector<std::string>& archives, const Scratch& scratch) {
  Profile profile;
  for (const std::string& path : archives) {
    const posix::Descriptor file = posix::open_file(path, O_RDONLY);
    TarReader tar(file, path);
    Spool spool(scratch.path());
    const std::vector<ArchivedModule> modules = read_archive(tar, spool);
    if (modules.empty()) throw std::runtime_error(path + " holds no images");
    for (const ArchivedModule& module : modules) {
      std::vector<uint64_t>& addresses = profile[module.id];
      for (const auto& [name, image] : module.images) {
        for (const auto [address, scope] : cache::history_in(spool.take(image.bytes)).demands) {
          if (scope == abi::Scope::kFunctions) addresses.push_back(address);
        }
      }
    }
  }
  return profile;
}

cache::Recipe recipe_for(const modules::ModuleFile& file, const std::vector<uint64_t>& ran) {
  cache::Recipe recipe = {.kind = cache::RecordKind::kWholeModule};
  if (ran.empty()) return recipe;
  const frontend::GuestCode code = file.guest_code();
  std::set<uint64_t> seen;
  for (const uint64_t address : ran) {
    if (cache::has_code_at(code, address) && seen.insert(address).second) recipe.wanted.push_back(address);
  }
  if (file.layout().code_size > cache::kHugeCodeSize) recipe.kind = cache::RecordKind::kWhatRan;
  return recipe;
}

// Says how many images it made. A record of what ran may be newer than any image, so it makes them all again.
size_t prewarm_module(const ImageModule& module, std::vector<abi::Variant> variants,
                      const std::vector<uint64_t>& ran, Installer& installer) {
  const cache::Store store = installer.store_for(module.id);
  std::erase_if(variants, [&](abi::Variant variant) {
    const std::string path = store.image_path(module.id, variant);
    return ran.empty() && cache::extent_of(path) == cache::Extent::kWholeModule &&
           posix::exists(store.source_path(module.id));
  });
  if (variants.empty()) return 0;
  const posix::Buffer source = module.read();
  const modules::ModuleFile file(source.bytes());
  const cache::Recipe recipe = recipe_for(file, ran);
  std::vector<Translation> translations;
  for (const abi::Variant variant : variants)
    translations.push_back(translate_module(file, module.id, variant, recipe));
  installer.install(module.id, source.bytes(), module.origin, translations);
  return translations.size();
}

}  // namespace

PrewarmTotals prewarm_image(const PrewarmOptions& options, const std::vector<abi::Variant>& variants) {
  const Scratch scratch;
  if (options.idle) std::ignore = nice(19);
  const Profile profile = read_profile(options.profiles, scratch);
  const std::string image = locate_image(options.image);
  const std::vector<std::string> layers = Skopeo(scratch, options.insecure).fetch_layers(image);
  const unsigned workers = service::load_settings(service::kSettingsPath).worker_count();
  Installer installer(service::Place::from_environment(), image);
  installer.take_ownership("prewarm an image into", &scratch);

  auto [modules, failures] = modules_in_layers(layers, scratch, options.paths);
  const auto is_vdso = [](const ImageModule& module) { return abi::is_vdso(module.id); };
  if (!profile.empty()) {
    std::erase_if(modules,
                  [&](const ImageModule& module) { return !is_vdso(module) && !profile.contains(module.id); });
    if (count_files(modules) == 0) throw std::runtime_error("the recorded run used none of this image's files");
  }
  std::vector<size_t> made(modules.size());
  const std::vector<std::string> errors = errors_of(modules.size(), workers, [&](size_t index) {
    const auto ran = is_vdso(modules[index]) ? profile.end() : profile.find(modules[index].id);
    made[index] = prewarm_module(modules[index], variants,
                                 ran != profile.end() ? ran->second : std::vector<uint64_t>(), installer);
  });

  PrewarmTotals totals = {.modules = count_files(modules), .failed = failures};
  size_t evicted = 0;
  for (size_t index = 0; index < modules.size(); ++index) {
    const ImageModule& module = modules[index];
    if (!errors[index].empty()) {
      complain(module.origin + ": " + errors[index]);
      totals.failed += variants.size();
    } else if (!installer.has(module.id)) {
      evicted += variants.size();
    } else if (!is_vdso(module)) {
      totals.translated += made[index];
      totals.current += variants.size() - made[index];
    }
  }
  if (evicted != 0) complain(describe_eviction(evicted));
  totals.failed += evicted;
  return totals;
}

}  // namespace transom::ctl
