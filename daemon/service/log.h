#pragma once

#include <string_view>

namespace transom::service {

// One line on standard error, which is the journal or a private cache's log. A flood is cut short.
void log(std::string_view message);

}  // namespace transom::service
