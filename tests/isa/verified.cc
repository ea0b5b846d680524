#include "tests/isa/verified.h"

#include <stdexcept>
#include <string>

#include "ir/verifier.h"

namespace transom::isa {

translator::Unit translate_verified(const frontend::GuestCode& code, translator::Request request) {
  request.observer = [](std::string_view stage, const ir::Function& function) {
    try {
      ir::verify(function);
    } catch (const std::logic_error& error) {
      // The translator would pass over a logic_error in a function that nobody asked for.
      throw std::runtime_error("after " + std::string(stage) + ": " + error.what());
    }
  };
  return translator::translate(code, request);
}

}  // namespace transom::isa
