#include "daemon/service/template_files.h"

#include <algorithm>

#include "daemon/cache/inventory.h"
#include "daemon/cache/record.h"
#include "daemon/service/log.h"

namespace transom::service {
namespace {

constexpr size_t kKeptFiles = 64;
constexpr size_t kKeptBytesInMemory = 128 << 20;

abi::ImageHeader empty_file(const abi::ModuleId& program, abi::Variant variant) {
  abi::ImageHeader empty = cache::empty_image(program, variant, {});
  empty.room = abi::kTemplateRoom;
  return empty;
}

}  // namespace

TemplateFile::TemplateFile(cache::Cache& cache, cache::Store store, const abi::ModuleId& program,
                           abi::Variant variant)
    : cache_(cache),
      store_(std::move(store)),
      empty_(empty_file(program, variant)),
      path_(store_.image_path(program, variant) + abi::kTemplateSuffix) {}

posix::Descriptor TemplateFile::open_for_client() {
  const std::scoped_lock lock(mutex_);
  const cache::ImageFile& image = current();
  return store_.is_in_memory() ? image.share() : cache_.open_for_client(path_);
}

TemplateFile::Nearest TemplateFile::find(const abi::CodeWindow& code, abi::Scope scope) {
  const std::scoped_lock lock(mutex_);
  abi::TemplateSearch search;
  unless_failing([&] { search = abi::find_template(current().view(), code, scope); });
  const std::optional<abi::TemplateView> nearest = search.found ? search.found : search.nearest;
  if (!nearest) return {};
  const auto* bytes = reinterpret_cast<const uint8_t*>(&nearest->record());
  return {{bytes, bytes + nearest->record().size}, search.found.has_value()};
}

void TemplateFile::add(const abi::CodeWindow& code, abi::Scope scope, const templates::Template& made) {
  const std::scoped_lock lock(mutex_);
  unless_failing([&] { append(code, scope, made); });
}

// On a full disk, say, the guest can still go on.
void TemplateFile::unless_failing(const std::function<void()>& work) {
  try {
    work();
  } catch (const std::runtime_error& error) {
    if (!std::exchange(has_failed_, true)) log(std::string("keeping generated code: ") + error.what());
  }
}

void TemplateFile::append(const abi::CodeWindow& code, abi::Scope scope, const templates::Template& made) {
  const size_t most = made.unit.bytes.size() + made.trailer.size() + cache::kBlockSize;
  if (current().view().size() + most > abi::kTemplateRoom) start_afresh();
  const abi::ImageView view = image_->view();
  const abi::TemplateSearch search = abi::find_template(view, code, scope);
  if (!search.free_key) return;
  // If another request has changed the file meanwhile, this may hide a template. That costs only time.
  const uint32_t key = made.replaces_nearest && search.nearest ? search.nearest_key : *search.free_key;
  const std::vector<uint8_t> record =
      cache::make_template_record(view.header(), scope, made.unit, key, made.trailer);
  cache_.reserve(store_, cache::footprint(view.size() + record.size()) - cache::footprint(view.size()));
  image_->append(record);
  if (store_.is_in_memory()) memory_ = view.size();
}

void TemplateFile::start_afresh() {
  std::unique_ptr<cache::ImageFile> fresh =
      store_.is_in_memory() ? cache::ImageFile::in_memory(empty_) : cache::ImageFile::draft(path_, empty_);
  fresh->publish();
  image_ = std::move(fresh);
}

cache::ImageFile& TemplateFile::current() {
  if (image_ && image_->is_current()) return *image_;
  if (store_.is_in_memory()) {
    start_afresh();
    return *image_;
  }
  // As with a module's image, the link vouches for a file that was checked during this boot.
  const std::string link = store_.memo_path(empty_.module, empty_.variant) + abi::kTemplateSuffix;
  const bool checked = !std::exchange(image_, nullptr) && posix::exists(link);
  if (!checked) {
    cache_.reserve(store_, 2 * cache::kBlockSize);
    store_.create();
  }
  image_ = cache::ImageFile::open(path_, empty_, checked);
  if (!image_) start_afresh();
  // Without it, loaders ask the daemon.
  std::ignore = symlink(("../" + std::string(posix::last_component(path_))).c_str(), link.c_str());
  return *image_;
}

std::shared_ptr<TemplateFile> TemplateFiles::file_for(const Incoming& incoming) {
  const abi::Request& request = incoming.request;
  const bool contained = cache::is_container(incoming.party);
  const cache::Store store = contained ? cache::Store() : cache_.store_of(incoming.party);
  // A file on disk has one writer, however many users reach a private cache.
  const Key key = store.is_in_memory() ? Key(incoming.party, incoming.account, request.module, request.variant)
                                       : Key(store.party, 0, request.module, request.variant);
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find(files_, key, &decltype(files_)::value_type::first);
  if (found != files_.end()) {
    files_.splice(files_.begin(), files_, found);
  } else {
    files_.emplace_front(key, std::make_shared<TemplateFile>(cache_, store, request.module, request.variant));
  }
  std::shared_ptr<TemplateFile> file = files_.front().second;
  size_t position = 0;
  size_t bytes = 0;
  files_.remove_if([&](const auto& entry) {
    bytes += entry.second->memory();
    // Only this list hands out references, under the lock, so a count of one cannot rise meanwhile.
    return (++position > kKeptFiles || bytes > kKeptBytesInMemory) && entry.second.use_count() == 1;
  });
  return file;
}

}  // namespace transom::service
