#include "daemon/posix/files.h"

#include <dirent.h>
#include <fcntl.h>

#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>

namespace transom::posix {

Descriptor open_file(const std::string& path, int flags, mode_t mode) {
  return Descriptor(check(open(path.c_str(), flags | O_CLOEXEC | O_NOCTTY, mode), path));
}

struct stat status_of(const Descriptor& file) {
  struct stat status = {};
  check(fstat(file.get(), &status), "fstat");
  return status;
}

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

bool same_file(const struct stat& a, const struct stat& b) {
  return a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

Buffer read_start(const Descriptor& file, size_t size) {
  Buffer buffer(size);
  size_t done = 0;
  while (done < size) {
    const ssize_t count =
        check(pread(file.get(), &buffer.bytes()[done], size - done, static_cast<off_t>(done)), "read");
    if (count == 0) break;
    done += count;
  }
  buffer.shrink(done);
  return buffer;
}

Buffer read_file(const std::string& path) {
  const Descriptor file = open_file(path, O_RDONLY | O_NONBLOCK);
  const struct stat status = status_of(file);
  if (!S_ISREG(status.st_mode)) throw std::runtime_error(path + ": not a regular file");
  return read_start(file, status.st_size);
}

void write_all(const Descriptor& file, std::span<const uint8_t> bytes) {
  while (!bytes.empty()) bytes = bytes.subspan(check(write(file.get(), bytes.data(), bytes.size()), "write"));
}

std::string read_link(const std::string& path) {
  std::array<char, PATH_MAX> target;
  const ssize_t size = readlink(path.c_str(), target.data(), target.size());
  return size < 0 ? std::string() : std::string(target.data(), size);
}

std::vector<std::string> list_directory(const std::string& path) {
  std::vector<std::string> names;
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(opendir(path.c_str()), closedir);
  if (!directory) return names;
  while (const dirent* entry = readdir(directory.get())) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  return names;
}

void make_directories(const std::string& path, mode_t mode) {
  if (mkdir(path.c_str(), mode) == 0 || errno == EEXIST) return;
  if (errno == ENOENT && parent_of(path) != path) make_directories(parent_of(path), mode);
  if (mkdir(path.c_str(), mode) != 0 && errno != EEXIST) check(-1, "cannot create " + path);
}

std::string parent_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, slash == 0 ? 1 : slash);
}

std::string_view last_component(std::string_view path) { return path.substr(path.rfind('/') + 1); }

Draft::Draft(std::string path)
    : path_(std::move(path)),
      draft_path_(parent_of(path_) + "/" + std::string(kPrefix) + "XXXXXX"),
      file_(mkostemp(draft_path_.data(), O_CLOEXEC)) {
  check(file_.get(), "cannot create a file in " + parent_of(path_));
}

Draft::~Draft() {
  if (!draft_path_.empty()) unlink(draft_path_.c_str());
}

void Draft::publish(mode_t mode) {
  check(fchmod(file_.get(), mode), path_);
  check(rename(draft_path_.c_str(), path_.c_str()), path_);
  draft_path_.clear();
}

std::string printable(std::string_view text) {
  std::string result;
  for (const char c : text) {
    const auto byte = static_cast<uint8_t>(c);
    if (byte >= 0x20 && byte != 0x7f) {
      result += c;
    } else {
      result += {'\\', 'x', "01234567"[byte >> 4], "0123456789abcdef"[byte & 15]};
    }
  }
  return result;
}

}  // namespace transom::posix
