// sendmsg, recvmsg and their plurals, with the control records that they carry.
#include <sys/socket.h>

#include <algorithm>
#include <cstring>
#include <new>
#include <optional>
#include <span>

#include "loader/linux/i386/calls.h"
#include "loader/linux/i386/conversion.h"

namespace transom::os::i386 {
namespace {

constexpr uint32_t kMostMessages = 1024;
constexpr uint32_t kMostControlBytes = kMiB;  // more than any kernel's optmem_max lets through
constexpr int kProcessDescriptor = 4;         // SCM_PIDFD

struct Header {
  uint32_t name;
  uint32_t name_size;
  uint32_t vector;
  uint32_t vector_length;
  uint32_t control;
  uint32_t control_size;
  int32_t flags;
};
// In an array, the number of bytes follows each.
constexpr size_t kStride = sizeof(Header) + sizeof(uint32_t);

struct Record {
  uint32_t size;
  int32_t level;
  int32_t type;
};

enum class Direction : uint8_t { kSend, kReceive };

// Returns the size of the result, or nothing for a malformed record.
std::optional<size_t> widen_records(std::span<const char> given, char* wide) {
  size_t filled = 0;
  do {
    Record record;
    if (given.size() < sizeof record) return std::nullopt;
    std::memcpy(&record, given.data(), sizeof record);
    if (record.size < sizeof record || record.size > given.size()) return std::nullopt;
    const size_t data_size = record.size - sizeof record;
    const cmsghdr header = {CMSG_LEN(data_size), record.level, record.type};
    std::memset(wide + filled, 0, CMSG_SPACE(data_size));
    std::memcpy(wide + filled, &header, sizeof header);
    std::memcpy(wide + filled + sizeof header, given.data() + sizeof record, data_size);
    filled += CMSG_SPACE(data_size);
    given = given.subspan(std::min<size_t>(align_up(record.size, 4), given.size()));
  } while (given.size() >= sizeof(Record));
  return filled;
}

// Puts received records in the guest's buffer, which may hold less than the host's did.
class RecordWriter {
 public:
  RecordWriter(Address buffer, size_t capacity) : buffer_(buffer), capacity_(capacity) {}

  void add(const cmsghdr& header, std::span<const char> data) {
    const bool is_generic = header.cmsg_level == SOL_SOCKET;
    const int type = header.cmsg_type;
    if (is_generic && (type == SCM_RIGHTS || type == kProcessDescriptor)) return add_descriptors(header, data);
    const bool is_time = type == SO_TIMESTAMP_OLD || type == SO_TIMESTAMPNS_OLD || type == SO_TIMESTAMPING_OLD;
    const Layout layout = type == SO_TIMESTAMPING_OLD ? kThreeTimes : kTime;
    if (!is_generic || !is_time || data.size() != sizes_of(layout).wide) return put(header, data);
    char times[kLargestStructure];
    narrow(layout, data.data(), times);
    put(header, {times, sizes_of(layout).narrow});
  }

  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] bool has_lost_any() const { return has_lost_any_; }

 private:
  [[nodiscard]] size_t room_for_data() const {
    return std::max(capacity_ - size_, sizeof(Record)) - sizeof(Record);
  }

  // Those that the guest will never hear of must not stay open.
  void add_descriptors(const cmsghdr& header, std::span<const char> data) {
    size_t kept = std::min(data.size(), align_down(room_for_data(), sizeof(int)));
    const size_t before = size_;
    if (kept != 0) put(header, data.first(kept));
    if (size_ == before) kept = 0;
    for (size_t offset = kept; offset < data.size(); offset += sizeof(int)) {
      wide("close", *reinterpret_cast<const int*>(data.data() + offset));
      has_lost_any_ = true;
    }
  }

  void put(const cmsghdr& header, std::span<const char> data) {
    const size_t kept = std::min(data.size(), room_for_data());
    const Record record = {static_cast<uint32_t>(sizeof record + kept), header.cmsg_level, header.cmsg_type};
    const bool is_written = capacity_ - size_ >= sizeof record && write_guest(buffer_ + size_, record) &&
                            copy_to_guest(buffer_ + size_ + sizeof record, data.data(), kept);
    if (is_written) size_ = std::min(size_ + align_up(record.size, 4), capacity_);
    has_lost_any_ |= !is_written || kept != data.size();
  }

  Address buffer_;
  size_t capacity_;
  size_t size_ = 0;
  bool has_lost_any_ = false;
};

class Message {
 public:
  Message(Address address, const Header& header)
      : address_(address),
        header_(header),
        vector_(kPointerAndSize, header.vector, header.vector_length, Elements::kMostVectors),
        control_(wide_capacity()) {}

  long widen(Direction direction, msghdr& wide) const {
    wide = {.msg_name = to_pointer(header_.name),
            .msg_namelen = header_.name_size,
            .msg_iov = to_pointer<iovec>(vector_.address()),
            .msg_iovlen = header_.vector_length,
            .msg_control = control_.get(),
            .msg_controllen = wide_capacity(),
            .msg_flags = header_.flags};
    if (direction == Direction::kReceive || header_.control_size == 0) return 0;
    if (header_.control_size > kMostControlBytes) return -ENOBUFS;
    const Scratch given(header_.control_size);
    if (!copy_from_guest(given.get(), header_.control, header_.control_size)) return -EFAULT;
    const std::optional<size_t> size = widen_records({given.get(), header_.control_size}, control_.get());
    wide.msg_controllen = size.value_or(0);
    return size ? 0 : -EINVAL;
  }

  [[nodiscard]] bool give_received(const msghdr& wide) const {
    RecordWriter records(header_.control, header_.control_size);
    for (size_t offset = 0; offset + sizeof(cmsghdr) <= wide.msg_controllen;) {
      const auto& record = *reinterpret_cast<const cmsghdr*>(control_.get() + offset);
      // qemu-user leaves the buffer alone if there is no room for data.
      if (record.cmsg_len < sizeof record || record.cmsg_len > wide.msg_controllen - offset) break;
      records.add(record, {control_.get() + offset + sizeof record, record.cmsg_len - sizeof record});
      offset += CMSG_ALIGN(record.cmsg_len);
    }
    Header header = header_;
    header.name_size = wide.msg_namelen;
    header.control_size = records.size();
    header.flags = wide.msg_flags | (records.has_lost_any() ? MSG_CTRUNC : 0);
    return write_guest(address_, header);
  }

  [[nodiscard]] bool give_size(uint32_t size) const { return write_guest(address_ + sizeof(Header), size); }

 private:
  // No record more than doubles.
  [[nodiscard]] size_t wide_capacity() const {
    return header_.control_size < sizeof(Record)
               ? 0
               : 2 * size_t{std::min(header_.control_size, kMostControlBytes)};
  }

  Address address_;
  Header header_;
  Elements vector_;
  Scratch control_;
};

// The leading messages of an array that can be converted.
class Messages {
 public:
  Messages(Address array, uint32_t wanted, Direction direction)
      : messages_(std::min(wanted, kMostMessages) * sizeof(Message)),
        headers_(std::min(wanted, kMostMessages) * sizeof(mmsghdr)) {
    for (Address address = array; count_ < std::min(wanted, kMostMessages); address += kStride, ++count_) {
      const std::optional<Header> header = read_guest<Header>(address);
      error_ = -EFAULT;
      if (!header) return;
      const Message* message = new (messages_.get<Message>() + count_) Message(address, *header);
      error_ = message->widen(direction, wide(count_).msg_hdr);
      if (error_ == 0) continue;
      message->~Message();
      return;
    }
  }
  Messages(const Messages&) = delete;
  Messages& operator=(const Messages&) = delete;
  ~Messages() {
    for (uint32_t i = 0; i < count_; ++i) (*this)[i].~Message();
  }

  // Not 0 if even the first is unsound.
  [[nodiscard]] long error() const { return count_ == 0 ? error_ : 0; }
  [[nodiscard]] uint32_t count() const { return count_; }
  const Message& operator[](size_t index) const { return messages_.get<Message>()[index]; }
  [[nodiscard]] mmsghdr& wide(size_t index) const { return headers_.get<mmsghdr>()[index]; }

 private:
  Scratch messages_;
  Scratch headers_;
  uint32_t count_ = 0;
  long error_ = 0;
};

long transfer_many(WideName call, Direction direction, int fd, Address array, uint32_t count, int flags,
                   Address timeout) {
  const Messages messages(array, count, direction);
  if (const long error = messages.error()) return error;
  const long done = wide(call, fd, &messages.wide(0), messages.count(), flags, timeout);
  for (long i = 0; i < done; ++i) {
    const mmsghdr& result = messages.wide(i);
    if ((direction == Direction::kReceive && !messages[i].give_received(result.msg_hdr)) ||
        !messages[i].give_size(result.msg_len)) {
      return i == 0 ? -EFAULT : i;
    }
  }
  return done;
}

}  // namespace

long sys_sendmsg(int fd, Address message, int flags) {
  const Messages messages(message, 1, Direction::kSend);
  return messages.error() != 0 ? messages.error() : wide("sendmsg", fd, &messages.wide(0), flags);
}

long sys_recvmsg(int fd, Address message, int flags) {
  const Messages messages(message, 1, Direction::kReceive);
  if (const long error = messages.error()) return error;
  const long result = wide("recvmsg", fd, &messages.wide(0), flags);
  return result < 0 || messages[0].give_received(messages.wide(0).msg_hdr) ? result : -EFAULT;
}

long sys_sendmmsg(int fd, Address messages, uint32_t count, int flags) {
  return transfer_many("sendmmsg", Direction::kSend, fd, messages, count, flags, 0);
}

long sys_recvmmsg(int fd, Address messages, uint32_t count, int flags, Address timeout) {
  return transfer_many("recvmmsg", Direction::kReceive, fd, messages, count, flags, timeout);
}

}  // namespace transom::os::i386
