#include "loader/base/message.h"

#include "loader/base/syscall.h"

namespace transom {

void write_all(int fd, std::string_view text) {
  while (!text.empty()) {
    const long written = sys_retry(SYS_write, fd, text.data(), text.size());
    if (written <= 0) return;
    text.remove_prefix(written);
  }
}

void write_message(std::string_view line) {
  Text<sizeof(Message) + 16> text("transom: ");
  for (const char character : line) text.append(character < ' ' || character == '\x7f' ? '?' : character);
  write_all(2, text.append('\n').view());
}

void exit_process(int status) {
  for (;;) sys(SYS_exit_group, status);
}

Text<48> error_text(long result) {
  const char* text = nullptr;
  switch (-result) {
    case EPERM: text = "operation not permitted"; break;
    case ENOENT: text = "no such file or directory"; break;
    case EIO: text = "input/output error"; break;
    case E2BIG: text = "argument list too long"; break;
    case ENOEXEC: text = "not an executable format"; break;
    case ENOMEM: text = "out of memory"; break;
    case EACCES: text = "permission denied"; break;
    case EEXIST: text = "already in use"; break;
    case ENOTDIR: text = "not a directory"; break;
    case EISDIR: text = "is a directory"; break;
    case EINVAL: text = "invalid argument"; break;
    case EMFILE: text = "too many open files"; break;
    case ENOSPC: text = "no space left on device"; break;
    case EROFS: text = "read-only file system"; break;
    case ENAMETOOLONG: text = "file name too long"; break;
    case ELOOP: text = "too many levels of links or interpreters"; break;
    case ECONNREFUSED: text = "connection refused"; break;
    case ECONNRESET: text = "connection reset"; break;
    default: return Text<48>("error ", -result);
  }
  return Text<48>(text);
}

}  // namespace transom
