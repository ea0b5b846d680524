#pragma once

#include <Zydis/Decoder.h>

#include "loader/abi/variant.h"

namespace transom::frontend {

constexpr ZydisMachineMode zydis_mode(abi::Mode mode) {
  return mode == abi::Mode::k64 ? ZYDIS_MACHINE_MODE_LONG_64 : ZYDIS_MACHINE_MODE_LONG_COMPAT_32;
}

// It knows every extension.
inline ZydisDecoder zydis_decoder(abi::Mode mode) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, zydis_mode(mode),
                   mode == abi::Mode::k64 ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32);
  return decoder;
}

}  // namespace transom::frontend
