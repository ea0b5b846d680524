// An image on disk or in memory, open for appending. Its owner serialises all calls.
#pragma once

#include <sys/stat.h>

#include <memory>
#include <span>
#include <string>

#include "daemon/posix/files.h"
#include "loader/abi/image.h"

namespace boost::interprocess {
class mapped_region;  // NOLINT(readability-identifier-naming)
}

namespace transom::cache {

// Whether the image holds code from demands, and has never been compiled.
bool is_only_a_log(const std::string& image_path);

// Whether nobody but the daemon has written the image.
bool is_sealed(const struct stat& status);
// An image as it is now, in memory that nobody can change.
posix::Descriptor sealed_copy(const std::string& path);

class ImageFile {
 public:
  // Null if there is no sound image at `path` that began as `empty`. One that was `checked` during this boot,
  // and is still sealed, is not read through again.
  static std::unique_ptr<ImageFile> open(const std::string& path, const abi::ImageHeader& empty, bool checked);
  // A new image, which takes the place of any at `path` when it is published.
  static std::unique_ptr<ImageFile> draft(const std::string& path, const abi::ImageHeader& empty);
  // A new image with no name, which only this object can write.
  static std::unique_ptr<ImageFile> in_memory(const abi::ImageHeader& empty);
  ~ImageFile();

  [[nodiscard]] abi::ImageView view() const { return abi::ImageView(header_); }
  [[nodiscard]] bool is(uint64_t device, uint64_t inode) const;
  // False once someone else has removed, replaced or written it. Then not even its view is safe to read.
  [[nodiscard]] bool is_current() const;
  // Only for one in memory.
  [[nodiscard]] posix::Descriptor share() const;

  // Throws if the room or the disk is full, and the image stays as it was.
  void append(std::span<const uint8_t> record);
  void publish();

 private:
  ImageFile(std::string path, posix::Descriptor file, size_t room);
  void seal() const;

  std::string path_;  // empty in memory
  posix::Descriptor file_;
  struct stat identity_;
  std::unique_ptr<posix::Draft> draft_;
  std::unique_ptr<boost::interprocess::mapped_region> region_;
  abi::ImageHeader* header_;
};

}  // namespace transom::cache
