// The one handler of all vector instructions: it finds the row, and does what MMX does to the x87 unit.
#include "daemon/opdispatcher/vector/vectors.h"

namespace transom::opdispatcher {
namespace {

using RowTable = std::array<const vector::Row*, ZYDIS_MNEMONIC_MAX_VALUE + 1>;

const RowTable& rows() {
  static const RowTable kRows = [] {
    using namespace vector;
    RowTable table = {};
    for (const auto family : {conversion_rows(), crypto_rows(), float_rows(), gather_rows(), integer_rows(),
                              mask_rows(), move_rows(), mxcsr_rows(), shuffle_rows(), string_rows()}) {
      for (const Row& row : family) table[row.legacy] = table[row.vex] = &row;
    }
    return table;
  }();
  return kRows;
}

void vector_instruction(Dispatcher& d) {
  vector::Vectors v(d, *rows()[d.instruction().mnemonic]);
  if (!v.is_mmx()) return v.row.define(v);

  v.begin_mmx();
  v.row.define(v);
  v.enter_mmx();
  d.mmx.end_instruction();
}

}  // namespace

void add_vector_handlers(HandlerTable& table) {
  for (size_t mnemonic = 0; mnemonic < table.size(); ++mnemonic) {
    if (rows()[mnemonic] != nullptr) table[mnemonic] = vector_instruction;
  }
}

}  // namespace transom::opdispatcher
