#include "loader/linux/ptrace/host_thread.h"

#include <elf.h>
#include <linux/ptrace.h>
#include <sys/uio.h>

#include <cstring>

#include "loader/linux/signals.h"

namespace transom::os::ptrace {
namespace {

template <typename T>
bool transfer(const HostThread& thread, long request, int set, T& value) {
  iovec buffer = {&value, sizeof value};
  return thread.request(request, set, &buffer) == 0;
}

}  // namespace

bool HostThread::is_at_hand() const {
  uint64_t message = 0;
  return request(PTRACE_GETEVENTMSG, 0, &message) == 0;
}

uint64_t HostThread::event_message() const {
  uint64_t message = 0;
  request(PTRACE_GETEVENTMSG, 0, &message);
  return message;
}

std::optional<HostRegisters> HostThread::registers() const {
  HostRegisters registers;
  return transfer(*this, PTRACE_GETREGSET, NT_PRSTATUS, registers) ? std::optional(registers) : std::nullopt;
}

void HostThread::set_registers(const HostRegisters& registers) const {
  HostRegisters copy = registers;
  transfer(*this, PTRACE_SETREGSET, NT_PRSTATUS, copy);
}

uint64_t HostThread::thread_pointer() const {
  uint64_t pointer = 0;
  transfer(*this, PTRACE_GETREGSET, NT_ARM_TLS, pointer);
  return pointer;
}

void HostThread::forget_call() const {
  int none = -1;
  transfer(*this, PTRACE_SETREGSET, NT_ARM_SYSTEM_CALL, none);
}

void HostThread::set_mask(uint64_t mask) const {
  mask &= ~kReserved;
  request(PTRACE_SETSIGMASK, sizeof mask, &mask);
}

bool HostThread::read(void* to, uint64_t from, size_t size) const {
  for (size_t done = 0; done < size; done += sizeof(uint64_t)) {
    if (request(PTRACE_PEEKDATA, from + done, static_cast<char*>(to) + done) != 0) return false;
  }
  return true;
}

bool HostThread::write(uint64_t to, const void* from, size_t size) const {
  for (size_t done = 0; done < size; done += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, static_cast<const char*>(from) + done, sizeof word);
    if (request(PTRACE_POKEDATA, to + done, word) != 0) return false;
  }
  return true;
}

std::optional<uint64_t> HostThread::peek(uint64_t address) const {
  uint64_t word = 0;
  return read(&word, address, sizeof word) ? std::optional(word) : std::nullopt;
}

}  // namespace transom::os::ptrace
