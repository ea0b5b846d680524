// --perf-map: appends "START SIZE NAME" to /tmp/perf-PID.map for each guest function's host code.
#pragma once

#include "loader/abi/unit.h"
#include "loader/code/mapped_image.h"

namespace transom::code {

struct NamedModule;

class PerfMap {
 public:
  // The option. Call the rest only if it is set.
  static inline constinit bool wanted = false;

  // Empties what an earlier process of this number left. Ends the process with a message if it cannot.
  static void start_afresh();

  // Reads the names of a module whose code lies in `span`.
  void add_module(Range span, uint64_t bias, int fd);
  // For an image that no thread has seen. perf consults the map only for anonymous memory, so this also puts a
  // private copy in the image's place.
  void add_image(MappedImage& image) const;
  // For a unit whose guest addresses are the process's.
  void add_unit(const abi::UnitHeader& unit) const;

 private:
  Array<NamedModule*> modules_;
};

}  // namespace transom::code
