#pragma once

#include <algorithm>
#include <charconv>
#include <optional>
#include <string_view>

#include "loader/base/bits.h"

namespace transom::os {

// A line of /proc/PID/maps.
struct MapsLine {
  Range range;
  bool shared = false;
  uint64_t offset = 0;
  std::string_view device;
  std::string_view inode;
  std::string_view name;
  int protection = 0;
};

inline std::optional<MapsLine> parse_maps_line(std::string_view text) {
  const auto field = [&](char separator) {
    const std::string_view taken(text.data(), std::min(text.find(separator), text.size()));
    text.remove_prefix(std::min(text.find_first_not_of(separator, taken.size()), text.size()));
    return taken;
  };
  const auto number = [&](char separator, uint64_t& value) {
    const std::string_view digits = field(separator);
    return std::from_chars(digits.begin(), digits.end(), value, 16).ec == std::errc();
  };
  MapsLine line;
  if (!number('-', line.range.begin) || !number(' ', line.range.end)) return std::nullopt;
  const std::string_view access = field(' ');
  line.shared = access.ends_with('s');
  // The letters are in the order of the PROT_ bits.
  for (size_t i = 0; i < 3 && i < access.size(); ++i) line.protection |= access[i] != '-' ? 1 << i : 0;
  if (!number(' ', line.offset)) return std::nullopt;
  line.device = field(' ');
  line.inode = field(' ');
  line.name = text;
  return line;
}

}  // namespace transom::os
