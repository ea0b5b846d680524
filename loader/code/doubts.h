// The bytes of a module's code that are not known to be its file's.
//
// Code is doubted from the moment that it can be written, or cannot run. Once it can only run again, it is
// REVIEWED: compared with its originals, which were saved before the doubt began. What differs stays doubted.
#pragma once

#include <cstdint>

#include "loader/base/array.h"
#include "loader/code/range_set.h"

namespace transom::code {

// All ranges given here lie within one segment of code.
class Doubts {
 public:
  Doubts() = default;
  Doubts(const Doubts&) = delete;
  Doubts& operator=(const Doubts&) = delete;
  ~Doubts();

  [[nodiscard]] const RangeSet& bytes() const { return doubted_; }
  // So much that stopping each function that depends on it would cost more than the rest is worth.
  [[nodiscard]] bool are_overwhelming() const { return overwhelming_; }

  [[nodiscard]] bool has_compared() const { return has_compared_; }

  // For code that the guest has yet to put in place. Takes over a mapping of the whole file.
  void expect_from(Range file);
  void expect(Range segment);

  // `segment` holds the range, which is about to become writable.
  void suspect(Range segment, Range range);
  // The range has changed, or is about to go.
  void lose(Range segment, Range range);
  // The file itself has just been mapped there.
  void trust(Range range);
  // `offset` is the segment's in the file.
  void review(Range segment, uint64_t offset, Range range);

 private:
  // The part of one guest page that lies in a segment.
  struct Original {
    Range range;
    uint8_t* bytes;  // null if they were not saved in time
  };

  [[nodiscard]] Original* position_of(Range part) const;
  [[nodiscard]] bool is_known(Range part) const;
  void save(Range part, uint64_t from);
  void compare(Range part, uint64_t in_file);
  void conclude();

  RangeSet doubted_;
  Array<Original> originals_;  // ascending; none for what is as the file has it
  RangeSet awaited_;           // never yet reviewed, so that its originals are those in file_
  Range file_;
  bool overwhelming_ = false;
  bool has_compared_ = false;
};

}  // namespace transom::code
