#include "daemon/cache/image_file.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <array>
#include <boost/interprocess/mapped_region.hpp>
#include <cstring>

#include "daemon/cache/record.h"
#include "daemon/elf/elf_file.h"

namespace transom::cache {
namespace {

namespace interprocess = boost::interprocess;

// A MemoryMappable for a file that is open. Boost's file_mapping opens a path, which might name another by
// then.
struct OpenFile {
  [[nodiscard]] interprocess::mapping_handle_t get_mapping_handle() const {
    return {.handle = number, .is_xsi = false};
  }
  int number;
};

posix::Descriptor memory_file(std::span<const uint8_t> bytes) {
  posix::Descriptor file(
      posix::check(memfd_create("transom-image", MFD_CLOEXEC | MFD_ALLOW_SEALING), "memfd_create"));
  posix::write_all(file, bytes);
  return file;
}

// A mapping that exists already may still write. Unlike F_SEAL_WRITE, this allows MAP_SHARED before Linux 6.7.
void forbid_writes(const posix::Descriptor& file) {
  posix::check(fcntl(file.get(), F_ADD_SEALS, F_SEAL_FUTURE_WRITE | F_SEAL_SHRINK | F_SEAL_SEAL),
               "cannot seal an image");
}

}  // namespace

bool is_sealed(const struct stat& status) {
  return status.st_mtim.tv_sec == abi::kSealTime && status.st_mtim.tv_nsec == 0;
}

posix::Descriptor sealed_copy(const std::string& path) {
  posix::Descriptor copy = memory_file(posix::read_file(path).bytes());
  forbid_writes(copy);
  return copy;
}

bool is_only_a_log(const std::string& image_path) {
  // Looking is not using: the access time decides eviction.
  const posix::Descriptor file(open(image_path.c_str(), O_RDONLY | O_CLOEXEC | O_NOATIME));
  if (!file) return false;
  const auto header = elf::read<abi::ImageHeader>(posix::read_start(file, sizeof(abi::ImageHeader)).bytes());
  return header.main == 0 && header.size > sizeof header;
}

ImageFile::ImageFile(std::string path, posix::Descriptor file, size_t room)
    : path_(std::move(path)),
      file_(std::move(file)),
      identity_(posix::status_of(file_)),
      region_(std::make_unique<interprocess::mapped_region>(OpenFile{file_.get()}, interprocess::read_write, 0,
                                                            room)),
      header_(static_cast<abi::ImageHeader*>(region_->get_address())) {}

ImageFile::~ImageFile() = default;

std::unique_ptr<ImageFile> ImageFile::open(const std::string& path, const abi::ImageHeader& empty,
                                           bool checked) {
  posix::Descriptor file(::open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW));
  if (!file && errno != ENOENT && errno != EACCES && errno != ELOOP) posix::check(-1, path);
  if (!file) return nullptr;
  std::unique_ptr<ImageFile> image(new ImageFile(path, std::move(file), empty.room));
  if (checked && is_sealed(image->identity_)) return image;
  const size_t size = std::min<size_t>(image->identity_.st_size, empty.room);
  if (!is_sound_image({reinterpret_cast<const uint8_t*>(image->header_), size}, empty)) return nullptr;
  image->seal();
  return image;
}

std::unique_ptr<ImageFile> ImageFile::draft(const std::string& path, const abi::ImageHeader& empty) {
  auto draft = std::make_unique<posix::Draft>(path);
  posix::write_all(draft->file(), posix::bytes_of(empty));
  std::unique_ptr<ImageFile> image(
      new ImageFile(path, posix::open_file(draft->draft_path(), O_RDWR), empty.room));
  image->draft_ = std::move(draft);
  return image;
}

std::unique_ptr<ImageFile> ImageFile::in_memory(const abi::ImageHeader& empty) {
  std::unique_ptr<ImageFile> image(new ImageFile("", memory_file(posix::bytes_of(empty)), empty.room));
  forbid_writes(image->file_);
  return image;
}

bool ImageFile::is(uint64_t device, uint64_t inode) const {
  return identity_.st_dev == device && identity_.st_ino == inode;
}

bool ImageFile::is_current() const {
  if (path_.empty()) return true;
  struct stat status = {};
  return stat(path_.c_str(), &status) == 0 && posix::same_file(status, identity_) && is_sealed(status);
}

posix::Descriptor ImageFile::share() const {
  return posix::Descriptor(posix::check(fcntl(file_.get(), F_DUPFD_CLOEXEC, 0), "dup"));
}

void ImageFile::append(std::span<const uint8_t> record) {
  if (record.size() > header_->room - header_->size) throw ImageTooLarge(header_->room);
  // Otherwise a full disk would show as SIGBUS.
  errno = posix_fallocate(file_.get(), header_->size, static_cast<off_t>(record.size()));
  const int error = errno;
  if (error == 0) {
    std::memcpy(reinterpret_cast<uint8_t*>(header_) + header_->size, record.data(), record.size());
    commit_record(*header_, record);
  }
  seal();
  if (error != 0) throw std::system_error(error, std::generic_category(), path_);
}

void ImageFile::publish() {
  header_->published_size = header_->size;
  if (path_.empty()) return;
  seal();
  // An empty image is not worth the wait: like a log, it is checked again after a reboot.
  if (header_->main != 0) posix::check(fsync(file_.get()), path_);
  draft_->publish();
  draft_.reset();
}

// The access time is when the image was last used, for eviction.
void ImageFile::seal() const {
  const std::array<timespec, 2> times = {{{0, UTIME_NOW}, {abi::kSealTime, 0}}};
  posix::check(futimens(file_.get(), times.data()), path_);
}

}  // namespace transom::cache
