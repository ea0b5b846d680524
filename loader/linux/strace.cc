#include "loader/linux/strace.h"

#include <unistd.h>

#include "loader/base/guest_copy.h"
#include "loader/base/message.h"
#include "loader/linux/arguments.h"
#include "loader/linux/host_call.h"
#include "loader/linux/i386/entry.h"
#include "loader/linux/thread_data.h"

namespace transom::os {
namespace {

constexpr size_t kLongestString = 256;
constexpr long kLargestDecimal = 0xffffff;  // anything above is likelier an address than a count

bool may_not_return(std::string_view name) { return name.starts_with("exit") || name.starts_with("execve"); }

DescribedCall describe(uint32_t number, const Arguments& words) {
  return {kSyscalls[number].name, kSyscalls[number].letters, words};
}

}  // namespace

void Trace::put_string(uint64_t address) {
  char text[kLongestString];
  const long length = copy_string_from_guest(text, address, sizeof text);
  if (length == -EFAULT) {
    line_.append("0x", Hex{address});
    return;
  }
  line_.append('"');
  for (const char character : std::string_view(text, length < 0 ? sizeof text : length)) {
    if (character < ' ' || character > '~' || character == '"' || character == '\\') {
      line_.append("\\x", Hex{static_cast<uint8_t>(character), 2});
    } else {
      line_.append(character);
    }
  }
  line_.append(length < 0 ? "\"..." : "\"");
}

void Trace::put_argument(char letter, uint64_t word) {
  switch (letter) {
    case 'd': line_.append(static_cast<int>(word)); break;
    case 'u': line_.append(word); break;
    case 's':
    case 'p':
    case 'l': put_string(word); break;
    default: line_.append(word == 0 ? "" : "0x", Hex{word});
  }
}

void Trace::begin(runtime::Thread& thread) {
  const auto number = static_cast<uint32_t>(thread.registers.gpr[abi::kRax]);
  const DescribedCall call = number >= kSyscallLimit ? DescribedCall{"", "", {}}
                             : thread_data(thread).is_i386_call
                                 ? i386::describe(number, guest_arguments(thread))
                                 : describe(number, guest_arguments(thread));
  line_.append('[', sys(SYS_gettid), "] ");
  if (call.name[0] == '\0') {
    line_.append("syscall_", number, "()");
    return;
  }
  line_.append(call.name, '(');
  for (size_t i = 0; call.letters[i] != '\0'; ++i) {
    if (i != 0) line_.append(", ");
    put_argument(call.letters[i], call.words[i]);
  }
  line_.append(')');
  if (!may_not_return(call.name)) return;
  const size_t size = line_.size();
  write_all(STDERR_FILENO, line_.append(" ...\n").view());
  line_.truncate(size);
}

void Trace::end(long result) {
  if (result == kRestart) {
    line_.append(" = ? (to be restarted)");
  } else if (failed(result)) {
    line_.append(" = ", result, " (", error_text(result), ')');
  } else if (result != kNoResult) {
    if (result > kLargestDecimal) {
      line_.append(" = 0x", Hex{static_cast<uint64_t>(result)});
    } else {
      line_.append(" = ", result);
    }
  }
  write_all(STDERR_FILENO, line_.append('\n').view());
}

}  // namespace transom::os
