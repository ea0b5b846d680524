#include "loader/base/message.h"

#include "loader/base/assert.h"
#include "loader/base/syscall.h"

namespace transom {

void write_all(int fd, std::string_view text) {
  while (!text.empty()) {
    const long written = sys_retry(SYS_write, fd, text.data(), text.size());
    if (written <= 0) return;
    text.remove_prefix(written);
  }
}

void write_message(std::string_view line, int fd) {
  Text<sizeof(Message) + 16> text("transom: ");
  for (const char character : line) text.append(character < ' ' || character == '\x7f' ? '?' : character);
  write_all(fd, text.append('\n').view());
}

void exit_process(int status) {
  for (;;) sys(SYS_exit_group, status);
}

void assertion_failed(const char* file, int line, const char* condition) {
  fatal(kCannotRun, "internal error: ", file, ':', line, ": assertion failed: ", condition);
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
    case ESRCH: text = "no such process"; break;
    case EINTR: text = "interrupted"; break;
    case ENXIO: text = "no such device or address"; break;
    case EBADF: text = "bad file descriptor"; break;
    case ECHILD: text = "no child process"; break;
    case EAGAIN: text = "too many processes or connections"; break;
    case EFAULT: text = "bad address"; break;
    case EBUSY: text = "busy"; break;
    case ENODEV: text = "not supported by the file system"; break;
    case ENFILE: text = "too many open files in the system"; break;
    case ETXTBSY: text = "the file is open for writing"; break;
    case EFBIG: text = "past the limit on file size"; break;
    case EPIPE: text = "the other end has closed"; break;
    case ENOSYS: text = "the kernel or its filter lacks the call"; break;
    case EOVERFLOW: text = "value too large"; break;
    case ELIBBAD: text = "damaged shared library"; break;
    case ENOTSOCK: text = "not a socket"; break;
    case EPROTOTYPE: text = "wrong type of socket"; break;
    case EPROTONOSUPPORT:
    case EOPNOTSUPP: text = "operation not supported"; break;
    case EAFNOSUPPORT: text = "Unix sockets are not allowed here"; break;
    case EADDRINUSE: text = "address already in use"; break;
    case ENOBUFS: text = "no buffer space"; break;
    case ENOTCONN: text = "not connected"; break;
    case ETOOMANYREFS: text = "too many descriptors in flight"; break;
    case ETIMEDOUT: text = "no answer"; break;
    case ESTALE: text = "stale file handle"; break;
    case EDQUOT: text = "disk quota exceeded"; break;
    default: return Text<48>("error ", -result);
  }
  return Text<48>(text);
}

}  // namespace transom
