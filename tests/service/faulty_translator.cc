// Linked in front of the translator, for a daemon that throws or crashes on code that carries a mark.
#include <csignal>
#include <stdexcept>
#include <string_view>

#include "daemon/translator/translator.h"

#define TRANSLATE "_ZN7transom10translator9translateERKNS_8frontend9GuestCodeERKNS0_7RequestE"

namespace transom::translator {

Unit real_translate(const frontend::GuestCode& code, const Request& request) asm("__real_" TRANSLATE);
Unit faulty_translate(const frontend::GuestCode& code, const Request& request) asm("__wrap_" TRANSLATE);

Unit faulty_translate(const frontend::GuestCode& code, const Request& request) {
  for (const frontend::Segment& segment : code.executable) {
    const std::string_view bytes(reinterpret_cast<const char*>(segment.bytes.data()), segment.bytes.size());
    if (bytes.starts_with("\xb8oops")) throw std::logic_error("a planted fault");
    if (bytes.starts_with("\xb8"
                          "boom"))
      raise(SIGKILL);
  }
  return real_translate(code, request);
}

}  // namespace transom::translator
