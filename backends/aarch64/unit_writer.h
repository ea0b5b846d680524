// Lays out a unit, as loader/abi/unit.h describes it.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace transom::aarch64 {

// What the emitter notes beside the code. Host offsets count from the start of the code.
struct Tables {
  struct Entry {
    uint64_t guest;
    uint32_t host;
    bool inner;
    bool starts_function;
    bool ignores_flags = false;
  };
  struct StatePoint {
    uint64_t guest;
    uint32_t host;
    uint8_t bits;  // of Point
    uint16_t held_halves = 0;
  };

  std::vector<Entry> entries;
  std::vector<StatePoint> points;  // ascending by host
  std::vector<uint32_t> page_references;
};

// Leaves one entry for each guest address, in ascending order.
void sort_entries(std::vector<Tables::Entry>& entries);

// Takes sorted entries. Afterwards the page references count from the start of the unit.
std::vector<uint8_t> write_unit(std::span<const uint8_t> code, Tables& tables, uint64_t guest_begin,
                                uint64_t guest_end);

// Makes the `adrp` at each offset relative to its own place, for a unit that lies at `address`.
void place_unit(std::span<uint8_t> unit, std::span<const uint32_t> page_references, int64_t address);

}  // namespace transom::aarch64
