// The translations of generated code that this program has had before: see loader/abi/code_template.h.
#pragma once

#include <cstdint>

#include "loader/abi/code_template.h"
#include "loader/cache/client.h"
#include "loader/code/generated.h"

namespace transom::code {

class Templates {
 public:
  // Whether to ask for their file now. It says yes once, and again when the one that is mapped seems to have
  // been replaced.
  bool claim_opening() { return !std::exchange(opened_, true); }
  // False if the file is for another variant.
  bool map(const cache::OpenImage& file, abi::Variant variant);
  void unmap();

  // Makes a private unit for the entry, and says so, if a template suits the code.
  bool use_known(GeneratedCode& generated, uint64_t entry, const Window& window);
  // The same with one that the daemon has had to send, for `code`, which is a copy of the window.
  void use_sent(GeneratedCode& generated, const abi::TemplateView& made, const abi::CodeWindow& code,
                const Window& window);

 private:
  [[nodiscard]] abi::ImageView view() const { return abi::ImageView(to_pointer(address_)); }
  void instantiate(GeneratedCode& generated, const abi::TemplateView& from, const abi::CodeWindow& code,
                   Window window);
  void note_request();

  uint64_t address_ = 0;
  uint32_t last_size_ = 0;
  uint32_t unseen_requests_ = 0;  // after which the file had not grown
  bool opened_ = false;
  Array<uint8_t> code_;  // these two are kept only for their room
  Array<uint8_t> unit_;
};

// GeneratedCode's window, as far as it can be read and up to a run of zeros, which a JIT has most likely yet to
// fill. It is empty unless the entry is in it.
Window window_in_use(const GeneratedCode& generated, uint64_t entry, abi::Scope scope, abi::Mode mode);

// The range must be in such a window.
abi::CodeWindow copy_code(Range range, uint64_t entry, Array<uint8_t>& storage);

}  // namespace transom::code
