#include "daemon/service/module.h"

#include <algorithm>
#include <iterator>

#include "daemon/cache/digest.h"
#include "daemon/cache/inventory.h"
#include "daemon/modules/module_file.h"
#include "daemon/service/generated_code.h"
#include "daemon/service/log.h"

namespace transom::service {
namespace {

using cache::Recipe;
using cache::RecordKind;

RecordKind main_kind(abi::ImageView image) {
  return image.main() == 0 ? RecordKind::kDemanded
                           : static_cast<RecordKind>(image.at<abi::RecordHeader>(image.main()).kind);
}

// A huge module is not compiled again for a few more.
bool has_new_misaligned_sites(abi::ImageView image, bool huge) {
  const size_t compiled = cache::compiled_misaligned_sites(image).size();
  return cache::all_misaligned_sites(image).size() - compiled > (huge ? compiled / 4 : 0);
}

bool is_worth_compiling(abi::ImageView image, RecordKind kind) {
  if (main_kind(image) == RecordKind::kWholeModule) return false;
  if (kind == RecordKind::kWholeModule) return true;
  // Growth by a fixed share keeps the total work linear in what runs.
  const uint32_t published = image.header().published_size;
  return image.size() - published > published / 4;
}

// What was asked for, and the callees that came with it and may have run unannounced. Then the misaligned
// sites.
std::vector<uint64_t> addresses_that_ran(abi::ImageView image) {
  std::vector<uint64_t> addresses;
  for (const uint32_t record : cache::record_offsets(image)) {
    const Recipe recipe = cache::recipe_of(image, record);
    if (recipe.scope != abi::Scope::kFunctions) continue;
    addresses.insert(addresses.end(), recipe.wanted.begin(), recipe.wanted.end());
    if (recipe.kind != RecordKind::kDemanded) continue;
    const abi::UnitView unit(&image.unit_of(record));
    for (const abi::Entry& entry : unit.entries()) {
      if (!entry.inner()) addresses.push_back(unit.header().guest_base + entry.guest_offset);
    }
  }
  std::ranges::sort(addresses);
  addresses.erase(std::ranges::unique(addresses).begin(), addresses.end());
  return addresses;
}

}  // namespace

void Module::provide(cache::Snapshot& snapshot) {
  const std::scoped_lock lock(source_mutex_);
  if (source_) return;
  modules::ModuleFile file(snapshot.copy.bytes());
  memory_ = snapshot.copy.bytes().size();
  source_.emplace(std::move(snapshot.copy), std::move(file), snapshot.origin);
}

posix::Descriptor Module::open_image(abi::Variant variant) {
  const std::scoped_lock lock(slot_of(variant).mutex);
  const cache::ImageFile& image = current_image(variant);
  count(counters_.opens);
  if (image.view().size() > sizeof(abi::ImageHeader)) count(counters_.open_hits);
  return store_.is_in_memory() ? image.share() : cache_.open_for_client(store_.image_path(id_, variant));
}

Response Module::translate(const abi::Request& request) {
  const uint64_t address = request.address - request.base;
  require_code_at(code(), address);
  try {
    const std::scoped_lock lock(slot_of(request.variant).mutex);
    cache::ImageFile& image = current_image(request.variant);
    const bool mapped = image.is(request.image_device, request.image_inode);
    if (!image.view().find(address, request.scope)) {
      append_demand(image, address, request.scope);
    } else if (mapped) {
      count(counters_.demand_hits);
    }
    if (mapped) return {abi::Status::kInImage};
  } catch (const std::exception& error) {
    // A full disk, say. The guest can still go on; if the translator was at fault, it will be again below.
    log(source().origin + ": " + error.what());
  }
  return {abi::Status::kUnit, translate_for_process(code(), request, counters_)};
}

void Module::anticipate(abi::Variant variant, uint64_t address, abi::Scope scope) {
  if (!cache::has_code_at(code(), address)) return;
  const std::scoped_lock lock(slot_of(variant).mutex);
  cache::ImageFile& image = current_image(variant);
  if (!image.view().find(address, scope)) append_demand(image, address, scope);
}

void Module::note_misaligned(abi::Variant variant, std::vector<uint64_t> sites) {
  if (variant.ordering != abi::Ordering::kOrdered) throw cache::Refusal("only ordered code needs alignment");
  const frontend::GuestCode& guest = code();
  for (uint64_t& site : sites) {
    require_code_at(guest, site);
    site |= cache::kMisalignedSite;
  }
  std::ranges::sort(sites);
  sites.erase(std::ranges::unique(sites).begin(), sites.end());
  const std::scoped_lock lock(slot_of(variant).mutex);
  append_misaligned(current_image(variant), sites);
}

Module::Compiled Module::compile(abi::Variant variant, bool whole, const ShouldStop& should_stop) {
  const uint64_t code_size = source().file.layout().code_size;
  const bool huge = code_size > cache::kHugeCodeSize;
  // With threads, timing decides what runs, and one run says less about the next.
  const uint64_t most_whole = cache::kHugeCodeSize * (variant.ordering == abi::Ordering::kSolo ? 1 : 2);
  Recipe recipe = {.kind = code_size > most_whole && !whole ? RecordKind::kWhatRan : RecordKind::kWholeModule};
  std::unique_lock lock(slot_of(variant).mutex);
  const abi::ImageView image = current_image(variant).view();
  if (!is_worth_compiling(image, recipe.kind) && !has_new_misaligned_sites(image, huge))
    return Compiled::kAlready;
  if (main_kind(image) == RecordKind::kWholeModule) recipe.kind = RecordKind::kWholeModule;
  const size_t misaligned_count = cache::all_misaligned_sites(image).size();
  recipe.wanted = addresses_that_ran(image);
  lock.unlock();

  bool stopped = false;
  const abi::ImageHeader empty = empty_image(variant);
  translator::Unit unit = cache::translate_record(code(), abi::ImageView(&empty), empty.size, recipe,
                                                  [&] { return stopped = stopped || should_stop(); });
  if (stopped) return Compiled::kStopped;
  count_translation(counters_, unit);

  lock.lock();
  // Another compilation may have done as much meanwhile.
  if (const abi::ImageView now = current_image(variant).view();
      main_kind(now) == RecordKind::kWholeModule &&
      (recipe.kind != RecordKind::kWholeModule ||
       cache::compiled_misaligned_sites(now).size() >= misaligned_count)) {
    return Compiled::kAlready;
  }
  publish(variant, recipe, std::move(unit));
  return Compiled::kNow;
}

Module::Slot& Module::slot_of(abi::Variant variant) {
  return slots_.at((abi::kOrderingLetters.size() * static_cast<size_t>(variant.level)) +
                   static_cast<size_t>(variant.ordering));
}

const Module::Source& Module::source() {
  const std::scoped_lock lock(source_mutex_);
  if (source_) return *source_;
  if (store_.is_in_memory()) throw UnknownModule();
  const std::string path = store_.source_path(id_);
  posix::Buffer copy = posix::exists(path) ? posix::read_file(path) : posix::Buffer();
  count(counters_.hashed_bytes, copy.bytes().size());
  if (cache::sha256({copy.bytes()}) != id_) {
    // With the images gone too, the next launch sends the file again.
    std::vector<cache::Holding> holdings = cache::list_holdings({store_});
    std::erase_if(holdings, [&](const cache::Holding& holding) { return holding.module != id_; });
    cache::evict(std::move(holdings), 0);
    throw UnknownModule();
  }
  modules::ModuleFile file(copy.bytes());
  memory_ = copy.bytes().size();
  return source_.emplace(std::move(copy), std::move(file), posix::read_link(store_.origin_path(id_)));
}

const frontend::GuestCode& Module::code() {
  const modules::ModuleFile& file = source().file;
  const std::scoped_lock lock(source_mutex_);
  if (code_) return *code_;
  code_ = file.guest_code();
  memory_ += (code_->functions.capacity() * sizeof(frontend::AddressRange)) +
             (code_->code_pointers.capacity() * sizeof(uint64_t));
  return *code_;
}

void Module::store_source() {
  if (store_.is_in_memory()) return;
  const std::span<const uint8_t> bytes = source().copy.bytes();
  const std::string path = store_.source_path(id_);
  struct stat status = {};
  if (stat(path.c_str(), &status) == 0 && std::cmp_equal(status.st_size, bytes.size())) return;
  cache_.reserve(store_, cache::footprint(bytes.size()) + cache::kBlockSize);
  store_.create();
  posix::Draft draft(path);
  posix::write_all(draft.file(), bytes);
  draft.publish();
  std::ignore = symlink(source().origin.c_str(), store_.origin_path(id_).c_str());
}

abi::ImageHeader Module::empty_image(abi::Variant variant) {
  return cache::empty_image(id_, variant, source().file.layout());
}

cache::ImageFile& Module::current_image(abi::Variant variant) {
  std::unique_ptr<cache::ImageFile>& image = slot_of(variant).image;
  if (image && image->is_current()) return *image;
  if (store_.is_in_memory()) return *(image = cache::ImageFile::in_memory(empty_image(variant)));
  // The link vouches for the file that it was made for, which a held image that has gone bad is not.
  const std::string link = store_.memo_path(id_, variant);
  const bool checked = !image && posix::exists(link);
  image.reset();
  const abi::ImageHeader empty = empty_image(variant);
  const std::string path = store_.image_path(id_, variant);
  if (!checked) {
    cache_.reserve(store_, 2 * cache::kBlockSize);
    store_.create();
  }
  store_source();
  auto found = cache::ImageFile::open(path, empty, checked);
  if (!found) {
    if (posix::exists(path)) log("replacing the damaged image " + path);
    found = cache::ImageFile::draft(path, empty);
    found->publish();
  }
  store_.link(link, store_, id_, variant);
  image = std::move(found);
  return *image;
}

void Module::append(cache::ImageFile& image, const Recipe& recipe, translator::Unit unit) {
  const abi::ImageHeader& header = image.view().header();
  const std::vector<uint8_t> record =
      cache::make_record(header, source().file.layout().image_address(), recipe, std::move(unit));
  cache_.reserve(store_, cache::footprint(header.size + record.size()) - cache::footprint(header.size));
  image.append(record);
}

void Module::append_demand(cache::ImageFile& image, uint64_t address, abi::Scope scope) {
  const Recipe recipe = {.scope = scope, .wanted = {address}};
  translator::Unit unit = cache::translate_record(code(), image.view(), image.view().size(), recipe);
  if (abi::UnitView(unit.bytes.data()).find_entry(address) == nullptr) {
    throw std::logic_error("the translator left out the wanted address");
  }
  count_translation(counters_, unit);
  append(image, recipe, std::move(unit));
}

void Module::append_misaligned(cache::ImageFile& image, std::span<const uint64_t> sites) {
  // Whatever clients say, the sites and their longer code leave most of the image to other things.
  constexpr uint32_t kRoomForEachSite = 64;
  const std::vector<uint64_t> known = cache::all_misaligned_sites(image.view());
  const size_t most = image.view().header().room / kRoomForEachSite;
  Recipe recipe;
  std::ranges::set_difference(sites, known, std::back_inserter(recipe.wanted));
  recipe.wanted.resize(std::min(recipe.wanted.size(), most - std::min(most, known.size())));
  if (recipe.wanted.empty()) return;
  append(image, recipe, cache::translate_record(code(), image.view(), image.view().size(), recipe));
}

void Module::publish(abi::Variant variant, const Recipe& recipe, translator::Unit unit) {
  std::unique_ptr<cache::ImageFile>& image = slot_of(variant).image;
  const abi::ImageView old = image->view();
  const abi::ImageHeader empty = empty_image(variant);
  auto fresh = store_.is_in_memory() ? cache::ImageFile::in_memory(empty)
                                     : cache::ImageFile::draft(store_.image_path(id_, variant), empty);
  // A huge unit is not worth keeping twice unless a guest has run from the old image.
  const bool has_run = old.size() != sizeof(abi::ImageHeader);
  translator::Unit copy = has_run ? unit : translator::Unit();
  append(*fresh, recipe, std::move(unit));
  append_misaligned(*fresh, cache::all_misaligned_sites(old));
  // Precise blocks, and whatever was demanded meanwhile, must still be there for the next run.
  for (const uint32_t record : cache::record_offsets(old)) {
    const Recipe demand = cache::recipe_of(old, record);
    for (const uint64_t address : demand.wanted) {
      // A log that filled its image would only fill this one.
      if (fresh->view().size() > old.header().room / 4 * 3) break;
      if (address < cache::kMisalignedSite && !fresh->view().find(address, demand.scope))
        append_demand(*fresh, address, demand.scope);
    }
  }
  store_source();
  fresh->publish();

  // Running guests keep the old file, which now has no name. Give them the new code too, if it fits.
  const std::unique_ptr<cache::ImageFile> retired = std::exchange(image, std::move(fresh));
  if (!store_.is_in_memory()) store_.link(store_.memo_path(id_, variant), store_, id_, variant);
  if (!has_run) return;
  try {
    retired->append(
        cache::make_record(old.header(), source().file.layout().image_address(), recipe, std::move(copy)));
  } catch (const std::runtime_error&) {
    // They get what they lack one unit at a time.
  }
}

}  // namespace transom::service
