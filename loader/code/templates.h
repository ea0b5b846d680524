// The translations of generated code that this program has had before: see loader/abi/code_template.h.
#pragma once

#include <cstdint>
#include <optional>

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

  // The result lasts until the lock is dropped.
  [[nodiscard]] std::optional<abi::TemplateView> find(const abi::CodeWindow& code, abi::Scope scope) const;
  // The daemon has had to send one.
  void note_request();

 private:
  [[nodiscard]] abi::ImageView view() const { return abi::ImageView(to_pointer(address_)); }

  uint64_t address_ = 0;
  uint32_t last_size_ = 0;
  uint32_t unseen_requests_ = 0;  // after which the file had not grown
  bool opened_ = false;
};

// Makes a private unit from a template that matches `code`, which is a copy of the window.
void instantiate(GeneratedCode& generated, const abi::TemplateView& from, const abi::CodeWindow& code,
                 abi::Scope scope, abi::Mode mode);

}  // namespace transom::code
