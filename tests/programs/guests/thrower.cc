#include <cstdio>
#include <stdexcept>
#include <string>

namespace {

struct Noisy {
  int depth;
  ~Noisy() { std::printf("unwound %d\n", depth); }
};

}  // namespace

void throw_from(int depth) {
  const Noisy noisy = {depth};
  if (depth == 0) throw std::out_of_range("from the library");
  throw_from(depth - 1);
}
