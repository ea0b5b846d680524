#include "daemon/ctl/tar.h"

#include <archive.h>
#include <archive_entry.h>

#include <array>
#include <cstring>
#include <vector>

#include "daemon/posix/files.h"

namespace transom::ctl {
namespace {

constexpr size_t kBufferSize = 1 << 16;

struct Compression {
  const char* suffix;
  int (*use_to_write)(archive*);
  int (*allow_to_read)(archive*);
};

constexpr std::array<Compression, 4> kCompressions = {
    {{"gz", archive_write_add_filter_gzip, archive_read_support_filter_gzip},
     {"xz", archive_write_add_filter_xz, archive_read_support_filter_xz},
     {"zst", archive_write_add_filter_zstd, archive_read_support_filter_zstd},
     {"bz2", archive_write_add_filter_bzip2, archive_read_support_filter_bzip2}}};

// A mere warning is about a name that the locale cannot show.
int64_t check(int64_t result, const ArchiveHandle& handle, const char* verb, const std::string& name) {
  if (result >= 0 || result == ARCHIVE_WARN) return result;
  const char* cause = archive_error_string(handle.get());
  const int error = archive_errno(handle.get());
  // EILSEQ is libarchive's own number for a fault in the format.
  const std::string detail = error > 0 && error != EILSEQ ? std::string(": ") + std::strerror(error) : "";
  throw std::runtime_error(std::string("cannot ") + verb + " " + name + ": " +
                           (cause != nullptr ? cause : "it is damaged") + detail);
}

}  // namespace

TarWriter::TarWriter(const posix::Descriptor& file, std::string name)
    : name_(std::move(name)), handle_(archive_write_new(), archive_write_free) {
  archive_write_set_format_gnutar(handle_.get());
  for (const Compression& compression : kCompressions) {
    if (name_.ends_with(std::string(".") + compression.suffix) ||
        name_.ends_with(std::string(".t") + compression.suffix))
      check(compression.use_to_write(handle_.get()), handle_, "write", name_);
  }
  // Only gzip knows this option.
  archive_write_set_filter_option(handle_.get(), "gzip", "timestamp", nullptr);
  // Padding after the end would not be part of a compressed stream.
  archive_write_set_bytes_in_last_block(handle_.get(), 1);
  check(archive_write_open_fd(handle_.get(), file.get()), handle_, "write", name_);
}

// Freeing alone would finish the archive.
TarWriter::~TarWriter() { archive_write_fail(handle_.get()); }

void TarWriter::add_file(const std::string& path, std::span<const uint8_t> bytes) {
  add_header(path, bytes.size(), nullptr);
  check(archive_write_data(handle_.get(), bytes.data(), bytes.size()), handle_, "write", name_);
}

void TarWriter::add_link(const std::string& path, const std::string& target) {
  add_header(path, 0, target.c_str());
}

void TarWriter::finish() { check(archive_write_close(handle_.get()), handle_, "write", name_); }

void TarWriter::add_header(const std::string& path, size_t size, const char* link_target) {
  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(), archive_entry_free);
  archive_entry_set_pathname(entry.get(), path.c_str());
  archive_entry_set_mode(entry.get(), link_target != nullptr ? AE_IFLNK | 0777 : AE_IFREG | 0644);
  archive_entry_set_size(entry.get(), static_cast<int64_t>(size));
  archive_entry_set_symlink(entry.get(), link_target);
  check(archive_write_header(handle_.get(), entry.get()), handle_, "write", name_);
}

TarReader::TarReader(const posix::Descriptor& file, std::string name, End end)
    : name_(std::move(name)), end_(end), handle_(archive_read_new(), archive_read_free) {
  archive_read_support_format_tar(handle_.get());
  for (const Compression& compression : kCompressions) compression.allow_to_read(handle_.get());
  check(archive_read_open_fd(handle_.get(), file.get(), kBufferSize), handle_, "read", name_);
}

std::optional<TarReader::Member> TarReader::next() {
  archive_entry* entry = nullptr;
  if (check(archive_read_next_header(handle_.get(), &entry), handle_, "read", name_) == ARCHIVE_EOF) {
    if (end_ == End::kRequired &&
        archive_filter_bytes(handle_.get(), 0) == archive_read_header_position(handle_.get()))
      throw std::runtime_error("cannot read " + name_ + ": it is cut short");
    return std::nullopt;
  }
  const auto text = [](const char* characters) { return characters != nullptr ? characters : ""; };
  return Member{text(archive_entry_pathname(entry)),
                archive_entry_filetype(entry) == AE_IFREG,
                static_cast<uint64_t>(archive_entry_size(entry)),
                text(archive_entry_symlink(entry)),
                archive_entry_filetype(entry) == AE_IFDIR,
                text(archive_entry_hardlink(entry))};
}

std::span<const uint8_t> TarReader::read(std::span<uint8_t> buffer) {
  const int64_t count = archive_read_data(handle_.get(), buffer.data(), buffer.size());
  return buffer.first(check(count < 0 ? ARCHIVE_FATAL : count, handle_, "read", name_));
}

void TarReader::copy_to(const posix::Descriptor& file) {
  std::vector<uint8_t> buffer(kBufferSize);
  for (auto bytes = read(buffer); !bytes.empty(); bytes = read(buffer)) posix::write_all(file, bytes);
}

}  // namespace transom::ctl
