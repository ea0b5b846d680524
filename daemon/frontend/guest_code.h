// The translator's view of a piece of x86 code.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "loader/abi/variant.h"

namespace transom::frontend {

struct Segment {
  uint64_t address = 0;
  std::span<const uint8_t> bytes;
};

struct AddressRange {
  uint64_t begin = 0;
  uint64_t end = 0;
  bool starts_in_frame = false;  // of a function: by its unwind data, it is a part split off from another
};

struct Pointer {
  uint64_t address = 0;
  uint64_t value = 0;
};

struct GuestCode {
  // The bytes that may run, ascending and within 2 GiB of each other. Only these decide what a translation
  // computes.
  std::vector<Segment> executable;
  // Addresses are relative to a load bias that is a multiple of 4 KiB, and units lie at a fixed distance from
  // it.
  bool position_independent = false;
  // Two other ways of being so. Units reach the code through a page table of so many entries
  // (loader/abi/image.h);
  uint32_t table_pages = 0;
  // or they are for a template, whose addresses the loader fills in (loader/abi/code_template.h).
  bool is_template = false;
  abi::Mode mode = abi::Mode::k64;

  // The rest decide what is translated ahead of need, where wrong ones only cost time. But `functions` also
  // decides which frames ordered code takes for private.
  std::vector<Segment> data;            // where jump tables may be
  std::vector<AddressRange> functions;  // ascending and disjoint, from unwind tables and sized symbols
  std::vector<uint64_t> code_pointers;  // ascending: addresses in code that symbols, relocations or data name
  // Ascending: the words of the GOT that the dynamic linker will most likely point at the module's own code.
  std::vector<Pointer> likely_pointers = {};
  // Of an i386 module: the address that its position-independent code keeps in a register, and counts from.
  uint64_t global_offset_table = 0;
};

}  // namespace transom::frontend
