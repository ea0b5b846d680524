// Linked in front of the translator, for a daemon that throws or crashes on generated code that carries a mark.
#include <csignal>
#include <stdexcept>
#include <string_view>

#include "daemon/templates/template_maker.h"

#define MAKE_TEMPLATE                                            \
  "_ZN7transom9templates13make_templateERKNS_3abi10CodeWindowEN" \
  "S1_7VariantENS1_5ScopeERKSt8optionalINS1_12TemplateViewEE"

namespace transom::templates {

using Maker = Template(const abi::CodeWindow&, abi::Variant, abi::Scope,
                       const std::optional<abi::TemplateView>&);
Maker real_maker asm("__real_" MAKE_TEMPLATE);
Maker faulty_maker asm("__wrap_" MAKE_TEMPLATE);

Template faulty_maker(const abi::CodeWindow& window, abi::Variant variant, abi::Scope scope,
                      const std::optional<abi::TemplateView>& nearest) {
  const std::string_view bytes(reinterpret_cast<const char*>(window.bytes.data()), window.bytes.size());
  if (bytes.starts_with("\xb8oops")) throw std::logic_error("a planted fault");
  if (bytes.starts_with("\xb8"
                        "boom"))
    raise(SIGKILL);
  return real_maker(window, variant, scope, nearest);
}

}  // namespace transom::templates
