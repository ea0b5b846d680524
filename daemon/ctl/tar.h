// Tar archives on an open descriptor, through libarchive. Failures throw, with the archive's name.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "daemon/posix/descriptor.h"

struct archive;  // NOLINT(readability-identifier-naming)

namespace transom::ctl {

using ArchiveHandle = std::unique_ptr<archive, int (*)(archive*)>;

// Members have no owner and no time, so the same files give the same archive.
class TarWriter {
 public:
  // Compresses if `name` ends as a gzip, xz, Zstandard or bzip2 file's does.
  TarWriter(const posix::Descriptor& file, std::string name);
  TarWriter(const TarWriter&) = delete;
  TarWriter& operator=(const TarWriter&) = delete;
  ~TarWriter();

  void add_file(const std::string& path, std::span<const uint8_t> bytes);
  void add_link(const std::string& path, const std::string& target);
  // Without this the archive has no end marker, so it does not pass for a whole one.
  void finish();

 private:
  void add_header(const std::string& path, size_t size, const char* link_target);

  std::string name_;
  ArchiveHandle handle_;
};

// Tells those kinds of compression by the bytes.
class TarReader {
 public:
  struct Member {
    std::string path;
    bool is_file;
    uint64_t size;
    std::string link_target;  // empty unless it is a symbolic link
    bool is_folder;
    std::string hard_link_target;
  };

  // Without its end marker, an archive may have been cut short between two members.
  enum class End : uint8_t { kRequired, kOptional };

  TarReader(const posix::Descriptor& file, std::string name, End end = End::kRequired);

  std::optional<Member> next();
  // The current member's next bytes: the part of `buffer` that they fill.
  std::span<const uint8_t> read(std::span<uint8_t> buffer);
  // Appends the rest of them.
  void copy_to(const posix::Descriptor& file);

 private:
  std::string name_;
  End end_;
  ArchiveHandle handle_;
};

}  // namespace transom::ctl
