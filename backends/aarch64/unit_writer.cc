#include "backends/aarch64/unit_writer.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "backends/aarch64/assembler.h"
#include "loader/abi/unit.h"

namespace transom::aarch64 {
namespace {

constexpr size_t kPointsInRegion = 64;

void append_varint(std::vector<uint8_t>& out, uint32_t number) {
  for (; number >= 0x80; number >>= 7) out.push_back(number | 0x80);
  out.push_back(number);
}

template <typename T>
void append(std::vector<uint8_t>& out, std::span<const T> items) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(items.data());
  out.insert(out.end(), bytes, bytes + items.size_bytes());
}

void encode_map(std::span<const Tables::StatePoint> points, uint64_t guest_base,
                std::vector<abi::MapRegion>& regions, std::vector<uint8_t>& map) {
  uint32_t host = 0;
  uint32_t guest = 0;
  uint16_t held_halves = 0;
  for (size_t i = 0; i < points.size(); ++i) {
    const Tables::StatePoint& point = points[i];
    const auto point_guest = static_cast<uint32_t>(point.guest - guest_base);
    if (i % kPointsInRegion == 0) {
      host = point.host - 4;
      guest = point_guest - 1;
      held_halves = 0;
      regions.push_back({host, guest, static_cast<uint32_t>(map.size())});
    }
    const uint32_t instructions = (point.host - host) / 4;
    const uint32_t bytes = point_guest - guest;
    const uint8_t bits = ((point.bits & kReplay) != 0 ? abi::kPointReplay : 0) |
                         ((point.bits & kDirectCarry) != 0 ? abi::kPointDirectCarry : 0) |
                         ((point.bits & kMidway) != 0 ? abi::kPointMidway : 0) |
                         (point.held_halves != held_halves ? abi::kPointChangesHalves : 0);
    if (bits == abi::bits_of_short_point(bytes) && instructions <= 8 && bytes < 16) {
      map.push_back((instructions - 1) << 4 | bytes);
    } else {
      map.push_back(abi::kLongPoint | bits);
      append_varint(map, instructions);
      append_varint(map, bytes << 1 ^ -(bytes >> 31));
      if (point.held_halves != held_halves) append_varint(map, held_halves = point.held_halves);
    }
    host = point.host;
    guest = point_guest;
  }
}

}  // namespace

void sort_entries(std::vector<Tables::Entry>& entries) {
  std::ranges::sort(entries, {}, [](const Tables::Entry& entry) {
    return std::tuple(entry.guest, !entry.starts_function, entry.host);
  });
  const auto repeats = std::ranges::unique(entries, {}, &Tables::Entry::guest);
  entries.erase(repeats.begin(), repeats.end());
}

std::vector<uint8_t> write_unit(std::span<const uint8_t> code, Tables& tables, uint64_t guest_begin,
                                uint64_t guest_end) {
  std::vector<abi::MapRegion> regions;
  std::vector<uint8_t> map;
  encode_map(tables.points, guest_begin, regions, map);

  abi::UnitHeader header = {};
  header.guest_base = guest_begin;
  header.guest_size = guest_end - guest_begin;
  header.entry_count = tables.entries.size();
  header.region_count = regions.size();
  header.map_size = map.size();
  std::vector<uint32_t> slices(header.slice_count());
  for (const Tables::Entry& entry : tables.entries)
    ++slices.at(((entry.guest - guest_begin) >> header.slice_bits()) + 1);
  std::partial_sum(slices.begin(), slices.end(), slices.begin());

  const size_t tables_size = sizeof header + tables.entries.size() * sizeof(abi::Entry) +
                             slices.size() * sizeof(uint32_t) + regions.size() * sizeof(abi::MapRegion) +
                             map.size();
  const auto code_offset =
      static_cast<uint32_t>((tables_size + abi::kUnitAlignment - 1) & ~(abi::kUnitAlignment - 1));
  header.code_offset = code_offset;
  header.size = code_offset + code.size();
  std::vector<abi::Entry> entries;
  entries.reserve(tables.entries.size());
  for (const Tables::Entry& entry : tables.entries) {
    entries.push_back({static_cast<uint32_t>(entry.guest - guest_begin),
                       (code_offset + entry.host) | (entry.inner ? abi::Entry::kInner : 0) |
                           (entry.inner && entry.ignores_flags ? abi::Entry::kIgnoresFlags : 0)});
  }
  for (abi::MapRegion& region : regions) region.host_offset += code_offset;
  for (uint32_t& reference : tables.page_references) reference += code_offset;

  std::vector<uint8_t> unit;
  unit.reserve(header.size);
  append<abi::UnitHeader>(unit, {&header, 1});
  append<abi::Entry>(unit, entries);
  append<uint32_t>(unit, slices);
  append<abi::MapRegion>(unit, regions);
  append<uint8_t>(unit, map);
  unit.resize(code_offset);
  append(unit, code);
  return unit;
}

void place_unit(std::span<uint8_t> unit, std::span<const uint32_t> page_references, int64_t address) {
  for (const uint32_t offset : page_references) {
    vx::Instruction* const adrp = vx::Instruction::Cast(&unit[offset]);
    const int64_t pages = ir::sign_extend(adrp->GetImmPCRel() - ((address + offset) >> 12),
                                          vx::ImmPCRelHi_width + vx::ImmPCRelLo_width);
    adrp->SetInstructionBits(adrp->Mask(~vx::ImmPCRel_mask) | vx::Assembler::ImmPCRelAddress(pages));
  }
}

}  // namespace transom::aarch64
