// A kernel that offers hardware TSO, and says when it is asked. Under qemu-user on x86-64, the offer is true.
#include "loader/base/memory_model.h"
#include "loader/base/message.h"

bool transom::request_hardware_tso() {
  write_all(1, "TSO\n");
  return true;
}
