// Images and translations, from the memo where it has them and otherwise from the daemon. These block, so call
// them with no lock held. If the daemon cannot be reached, they end the process with a message.
#pragma once

#include <cstdint>
#include <span>

#include "loader/abi/protocol.h"
#include "loader/base/array.h"
#include "loader/base/function_ref.h"
#include "loader/base/text.h"

namespace transom::cache {

// What the daemon knows a module by.
struct ModuleName {
  abi::ModuleId id = {};
  abi::Ticket ticket = {};
};

struct OpenImage {
  int fd;
  uint64_t device;
  uint64_t inode;
  abi::Ticket ticket = {};
};

// Maps the image, and says whether it was the right one. It may be called on another host thread, where the
// guest's memory must not be touched.
using ImageUser = FunctionRef<bool(const OpenImage&)>;

// Each says whether an image was found and used.
bool use_image_of_file(int fd, const abi::FileIdentity& identity, bool owned_by_root, abi::Variant variant,
                       ImageUser use);
bool use_image_of_module(const ModuleName& module, abi::Variant variant, ImageUser use);
// The same, if that takes no daemon.
bool use_memo_of_module(const ModuleName& module, abi::Variant variant, ImageUser use);
// For a module that the loader carries, whose id is the SHA-256 of `bytes`.
bool use_image_of_bytes(std::span<const uint8_t> bytes, const ModuleName& module, abi::Variant variant,
                        ImageUser use);

// For the templates of the generated code of this program.
bool use_templates(const abi::ModuleId& program, abi::Variant variant, ImageUser use);

// Op::kTranslate, whose payload is the ticket, or Op::kTranslateBytes. The caller resets `reply`.
abi::Status translate(abi::Request request, std::span<const uint8_t> payload, Array<uint8_t>& reply);

// The sites are the module's own addresses. This tries once, and says whether a daemon answered.
bool report_misaligned(const ModuleName& module, abi::Variant variant, std::span<const uint64_t> sites);

// The mnemonic of the instruction that the bytes begin with; empty if it has none, or the daemon does not
// answer.
Text<32> name_instruction(std::span<const uint8_t> bytes, abi::Mode mode);

}  // namespace transom::cache
