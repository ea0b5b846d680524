// The guest processor, as cpuid describes it. It is the same on every host.
//
// It calls itself a first-generation AMD Zen. glibc needs a vendor that it knows, and reads AMD's cache leaves
// in far fewer steps than Intel's; libraries that tune by model assume no more of Zen than is here, and avoid
// pdep and pext on it. Without ERMS and FSRM they copy with vectors rather than `rep movsb`. GCC knows a Zen
// by CLZERO, and compilers use SSE4A for one.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "loader/abi/xsave_area.h"

namespace transom::abi {

inline constexpr std::string_view kProcessorVendor = "AuthenticAMD";
inline constexpr std::string_view kProcessorName = "Transom x86-64-v3 processor";
inline constexpr uint32_t kProcessorFamily = 0x17;
inline constexpr uint32_t kProcessorModel = 1;
inline constexpr uint32_t kProcessorStepping = 2;
inline constexpr uint32_t kPhysicalAddressBits = 48;
inline constexpr uint32_t kVirtualAddressBits = 48;
inline constexpr uint32_t kCacheLineSize = 64;
inline constexpr uint32_t kLevel1CacheKib = 32;
inline constexpr uint32_t kLevel2CacheKib = 512;
inline constexpr uint32_t kLevel3CacheKib = 8192;

enum class FeatureWord : uint8_t {
  kLeaf1Edx,
  kExtended1Edx,
  kLeaf1Ecx,
  kExtended1Ecx,
  kLeaf7Ebx,
  kExtended7Edx,
  kExtended8Ebx,
};

struct ProcessorFeature {
  FeatureWord word;
  uint8_t bit;
  char name[14];  // as in /proc/cpuinfo, which leaves out those with none
};

inline constexpr auto kProcessorFeatures = [] {
  using enum FeatureWord;
  return std::to_array<ProcessorFeature>({
      {kLeaf1Edx, 0, "fpu"},          {kLeaf1Edx, 4, "tsc"},        {kLeaf1Edx, 8, "cx8"},
      {kLeaf1Edx, 15, "cmov"},        {kLeaf1Edx, 19, "clflush"},   {kLeaf1Edx, 23, "mmx"},
      {kLeaf1Edx, 24, "fxsr"},        {kLeaf1Edx, 25, "sse"},       {kLeaf1Edx, 26, "sse2"},
      {kExtended1Edx, 11, "syscall"}, {kExtended1Edx, 20, "nx"},    {kExtended1Edx, 22, "mmxext"},
      {kExtended1Edx, 27, "rdtscp"},  {kExtended1Edx, 29, "lm"},    {kExtended7Edx, 8, "constant_tsc"},
      {kLeaf1Ecx, 0, "pni"},          {kLeaf1Ecx, 1, "pclmulqdq"},  {kLeaf1Ecx, 9, "ssse3"},
      {kLeaf1Ecx, 12, "fma"},         {kLeaf1Ecx, 13, "cx16"},      {kLeaf1Ecx, 19, "sse4_1"},
      {kLeaf1Ecx, 20, "sse4_2"},      {kLeaf1Ecx, 22, "movbe"},     {kLeaf1Ecx, 23, "popcnt"},
      {kLeaf1Ecx, 25, "aes"},         {kLeaf1Ecx, 26, "xsave"},     {kLeaf1Ecx, 27, ""},  // OSXSAVE
      {kLeaf1Ecx, 28, "avx"},         {kLeaf1Ecx, 29, "f16c"},      {kLeaf1Ecx, 30, "rdrand"},
      {kExtended1Ecx, 0, "lahf_lm"},  {kExtended1Ecx, 5, "abm"},    {kExtended1Ecx, 8, "3dnowprefetch"},
      {kLeaf7Ebx, 0, "fsgsbase"},     {kLeaf7Ebx, 3, "bmi1"},       {kLeaf7Ebx, 5, "avx2"},
      {kLeaf7Ebx, 8, "bmi2"},         {kLeaf7Ebx, 19, "adx"},       {kLeaf7Ebx, 29, "sha_ni"},
      {kExtended1Ecx, 6, "sse4a"},    {kExtended8Ebx, 0, "clzero"},
  });
}();

consteval uint32_t feature_bits(FeatureWord word) {
  uint32_t bits = 0;
  for (const ProcessorFeature& feature : kProcessorFeatures) {
    if (feature.word == word) bits |= 1U << feature.bit;
  }
  return bits;
}

inline constexpr uint64_t kGuestHwcap = feature_bits(FeatureWord::kLeaf1Edx);  // AT_HWCAP
inline constexpr uint64_t kGuestHwcap2 = 2;                                    // AT_HWCAP2: FSGSBASE

struct CpuidResult {
  uint32_t eax = 0;
  uint32_t ebx = 0;
  uint32_t ecx = 0;
  uint32_t edx = 0;
};

namespace cpuid_detail {

inline constexpr uint32_t kLastLeaf = 0xd;
inline constexpr uint32_t kLastExtendedLeaf = 0x8000'001d;
inline constexpr uint32_t kSignature =
    (kProcessorFamily - 0xf) << 20 | 0xf << 8 | kProcessorModel << 4 | kProcessorStepping;

// The four characters from `at`, padded with zeros.
consteval uint32_t characters(std::string_view text, size_t at) {
  uint32_t word = 0;
  for (size_t i = 0; i < 4 && at + i < text.size(); ++i) word |= static_cast<uint32_t>(text[at + i]) << 8 * i;
  return word;
}

consteval CpuidResult vendor(uint32_t last_leaf) {
  return {last_leaf, characters(kProcessorVendor, 0), characters(kProcessorVendor, 8),
          characters(kProcessorVendor, 4)};
}

consteval CpuidResult name(size_t at) {
  return {characters(kProcessorName, at), characters(kProcessorName, at + 4),
          characters(kProcessorName, at + 8), characters(kProcessorName, at + 12)};
}

// Every cache has eight ways. The type is 1 for data, 2 for instructions and 3 for both.
consteval CpuidResult cache(uint32_t level, uint32_t type, uint32_t kib) {
  return {1 << 8 | level << 5 | type, 7 << 22 | (kCacheLineSize - 1), kib * 1024 / (8 * kCacheLineSize) - 1, 0};
}

}  // namespace cpuid_detail

constexpr bool has_subleaves(uint32_t leaf) { return leaf == 7 || leaf == 0xd || leaf == 0x8000'001d; }

constexpr CpuidResult cpuid(uint32_t leaf, uint32_t subleaf) {
  using namespace cpuid_detail;
  using enum FeatureWord;
  constexpr uint32_t kLevel1 = kLevel1CacheKib << 24 | 8 << 16 | 1 << 8 | kCacheLineSize;
  constexpr uint32_t kEightWays = 6 << 12 | 1 << 8 | kCacheLineSize;
  constexpr uint32_t kMirroredEdx = feature_bits(kLeaf1Edx) & 0x0183'f3ff;
  constexpr uint32_t kAvxSize = sizeof(XsaveArea::ymm_high);
  switch (leaf) {
    case 0: return vendor(kLastLeaf);
    case 1: return {kSignature, kCacheLineSize / 8 << 8, feature_bits(kLeaf1Ecx), feature_bits(kLeaf1Edx)};
    case 7: return {.ebx = subleaf == 0 ? feature_bits(kLeaf7Ebx) : 0};
    case 0xd:
      if (subleaf == 0) return {kAllComponents, sizeof(XsaveArea), sizeof(XsaveArea), 0};
      if (subleaf == 2) return {kAvxSize, sizeof(XsaveArea) - kAvxSize, 0, 0};
      return {};
    case 0x8000'0000: return vendor(kLastExtendedLeaf);
    case 0x8000'0001:
      return {kSignature, 0, feature_bits(kExtended1Ecx), feature_bits(kExtended1Edx) | kMirroredEdx};
    case 0x8000'0002: return name(0);
    case 0x8000'0003: return name(16);
    case 0x8000'0004: return name(32);
    case 0x8000'0005: return {.ecx = kLevel1, .edx = kLevel1};
    case 0x8000'0006:
      return {.ecx = kLevel2CacheKib << 16 | kEightWays, .edx = kLevel3CacheKib / 512 << 18 | kEightWays};
    case 0x8000'0007: return {.edx = feature_bits(kExtended7Edx)};
    case 0x8000'0008:
      return {.eax = kVirtualAddressBits << 8 | kPhysicalAddressBits, .ebx = feature_bits(kExtended8Ebx)};
    case 0x8000'001d:
      if (subleaf == 0) return cache(1, 1, kLevel1CacheKib);
      if (subleaf == 1) return cache(1, 2, kLevel1CacheKib);
      if (subleaf == 2) return cache(2, 3, kLevel2CacheKib);
      if (subleaf == 3) return cache(3, 3, kLevel3CacheKib);
      return {};
    default: return {};
  }
}

}  // namespace transom::abi
