#include "daemon/cache/digest.h"

#include <nettle/sha2.h>

namespace transom::cache {

Digest sha256(std::initializer_list<std::span<const uint8_t>> parts) {
  sha256_ctx context;
  sha256_init(&context);
  for (const auto part : parts) sha256_update(&context, part.size(), part.data());
  Digest digest;
  sha256_digest(&context, digest.size(), digest.data());
  return digest;
}

}  // namespace transom::cache
