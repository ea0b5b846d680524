#pragma once

#include <string>

#include "ir/function.h"

namespace transom::ir {

// The function as text, in the form that docs/ir.md explains.
std::string print(const Function& function);

// Its control-flow graph for Graphviz, with each block's text as the label.
std::string print_graph(const Function& function);

}  // namespace transom::ir
