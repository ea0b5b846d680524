#include "daemon/opdispatcher/integer/integer.h"

namespace transom::opdispatcher {

void add_integer_handlers(HandlerTable& table) {
  add_arithmetic_handlers(table);
  add_bit_handlers(table);
  add_dropped_handlers(table);
  add_exchange_handlers(table);
  add_flag_handlers(table);
  add_move_handlers(table);
  add_multiply_handlers(table);
  add_segment_handlers(table);
  add_shift_handlers(table);
  add_system_handlers(table);
  add_transfer_handlers(table);
}

}  // namespace transom::opdispatcher
