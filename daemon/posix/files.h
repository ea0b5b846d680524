// Files and directories. Failures throw std::system_error, unless the result can say "none".
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/posix/descriptor.h"

namespace transom::posix {

// Bytes on the heap. Unlike a vector it is not zeroed first.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(size_t size) : data_(static_cast<uint8_t*>(::operator new(size))), size_(size) {}

  [[nodiscard]] std::span<uint8_t> bytes() const { return {data_.get(), size_}; }
  void shrink(size_t size) { size_ = size; }

 private:
  struct Delete {
    void operator()(uint8_t* data) const { ::operator delete(data); }
  };
  std::unique_ptr<uint8_t, Delete> data_;
  size_t size_ = 0;
};

template <typename T>
std::span<const uint8_t> bytes_of(const T& object) {
  return {reinterpret_cast<const uint8_t*>(&object), sizeof object};
}

Descriptor open_file(const std::string& path, int flags, mode_t mode = 0);
struct stat status_of(const Descriptor& file);
bool exists(const std::string& path);
bool same_file(const struct stat& a, const struct stat& b);

// The first `size` bytes, or as many as there are.
Buffer read_start(const Descriptor& file, size_t size);
Buffer read_file(const std::string& path);
void write_all(const Descriptor& file, std::span<const uint8_t> bytes);

// Empty if there is no such link.
std::string read_link(const std::string& path);
// Empty if the directory cannot be read.
std::vector<std::string> list_directory(const std::string& path);
// Creates it and its missing parents, all with `mode`.
void make_directories(const std::string& path, mode_t mode);
std::string parent_of(const std::string& path);
std::string_view last_component(std::string_view path);

// A file that takes its name only when it is complete, and otherwise disappears.
class Draft {
 public:
  static constexpr std::string_view kPrefix = "draft-";

  explicit Draft(std::string path);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  [[nodiscard]] const Descriptor& file() const { return file_; }
  [[nodiscard]] const std::string& draft_path() const { return draft_path_; }
  // By default, who may read it is the directory's decision.
  void publish(mode_t mode = 0644);

 private:
  std::string path_;
  std::string draft_path_;
  Descriptor file_;
};

// Text from outside, with control characters escaped, for a log or a terminal.
std::string printable(std::string_view text);

}  // namespace transom::posix
