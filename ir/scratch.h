#pragma once

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <cstddef>

namespace transom::ir {

inline constexpr size_t kScratchBytes = 2048;

// A pass's working array. Most functions are small enough for it to stay on the stack.
template <typename T>
using Scratch = boost::container::small_vector<T, std::max<size_t>(1, kScratchBytes / sizeof(T))>;

}  // namespace transom::ir
