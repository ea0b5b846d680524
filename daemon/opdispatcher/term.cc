#include "daemon/opdispatcher/term.h"

namespace transom::opdispatcher {

using ir::Op;
using ir::Value;

struct Term::Node {
  Op op = Op::kNop;  // kTest compares its two arguments
  std::array<Term, 3> arguments = {};
  uint64_t number = 0;
  Value value = ir::kNoValue;
};

Term::Term(Value value) : node_(std::make_shared<Node>(Node{.value = value})) {}

Term::Term(uint64_t number) : node_(std::make_shared<Node>(Node{.op = Op::kConstant, .number = number})) {}

Term::Term(Op op, const Term& a, const Term& b, const Term& c)
    : node_(std::make_shared<Node>(Node{.op = op, .arguments = {a, b, c}})) {}

Value Term::emit(ir::Builder& builder) const {
  if (node_ == nullptr) return ir::kNoValue;
  Node& node = *node_;
  if (node.value != ir::kNoValue) return node.value;
  std::array<Value, 3> values = {};
  for (size_t i = 0; i < values.size(); ++i) values[i] = node.arguments[i].emit(builder);
  return node.value = node.op == Op::kTest ? builder.compare(ir::Condition::kBelow, 8, values[0], values[1])
                                           : builder.emit(node.op, 8, values, 0, node.number);
}

}  // namespace transom::opdispatcher
