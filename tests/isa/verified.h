#pragma once

#include "daemon/translator/translator.h"

namespace transom::isa {

// Translates with the IR verifier after each pass. A complaint is thrown whichever function it is about.
translator::Unit translate_verified(const frontend::GuestCode& code, translator::Request request);

}  // namespace transom::isa
