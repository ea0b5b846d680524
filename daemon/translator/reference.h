// The IR ops and the machine opcodes, from the tables that the translator itself uses.
#pragma once

#include <string>
#include <vector>

namespace transom::translator {

struct ReferenceTable {
  std::string key;
  std::string title;
  std::vector<std::string> columns;
  std::vector<std::vector<std::string>> rows;
};

std::vector<ReferenceTable> reference_tables();
// As Markdown: the text of docs/ops.md.
std::string reference_text();
std::vector<std::string> pass_names();

}  // namespace transom::translator
