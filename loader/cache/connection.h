// Reaching a daemon by this process's route, and turning to the next route when that fails.
#pragma once

#include "loader/base/function_ref.h"
#include "loader/cache/channel.h"
#include "loader/cache/location.h"

namespace transom::cache {

// Calls `talk` with a connection that nothing else uses, as own_descriptors.h says. Returns its result, or the
// error of connecting.
long converse(int needed, FunctionRef<long(const Channel&)> talk);

// Whether the present route has answered this process.
bool has_been_served();

// Who serves the daemon's socket, for a connection that converse() gave.
uint32_t server_of(const Channel& channel);

// One request's attempts.
class Retry {
 public:
  // After an attempt has failed, pauses or changes the route. False if it is no use trying again.
  bool after(long error);

 private:
  [[nodiscard]] bool is_worth_waiting(long error) const;

  Route route_ = location().route;
  int tries_ = 0;
  int failed_starts_ = 0;
};

// Ends the process with a line that says why no daemon can be reached.
[[noreturn]] void fail_to_connect(long error);

}  // namespace transom::cache
