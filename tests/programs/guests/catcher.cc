#include <cstdio>
#include <future>
#include <stdexcept>

void throw_from(int depth);

int main() {
  for (const auto policy : {std::launch::deferred, std::launch::async}) {
    try {
      std::async(policy, throw_from, 2).get();
    } catch (const std::logic_error& error) {
      std::printf("caught %s\n", error.what());
    }
  }
}
