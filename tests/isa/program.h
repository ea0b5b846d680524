// Random programs with branches, loops, calls and jump tables, for the faults that only an optimiser makes.
#pragma once

#include <set>
#include <vector>

#include "tests/isa/forms.h"
#include "tests/isa/snippet.h"
#include "tests/isa/values.h"

namespace transom::isa {

// The forms that programs of one kind mix with everyday integer instructions.
struct Vocabulary {
  std::string name;
  std::vector<Form> forms;
  unsigned parts = 0;
};

// One for each part of the state that `forms` use.
std::vector<Vocabulary> vocabularies(const std::vector<Form>& forms);

// A program is a tree of statements, each made from a seed of its own. Leaving some out changes the others only
// where they would read an undefined flag.
struct Program {
  Snippet snippet;
  std::vector<uint64_t> statements;
};

Program random_program(const Vocabulary& vocabulary, uint64_t seed, uint64_t address, size_t cases,
                       const Hazards& hazards, const std::set<uint64_t>& omitted = {});

}  // namespace transom::isa
