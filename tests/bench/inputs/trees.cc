// Virtual calls, shared pointers, containers and streams: builds, prints and evaluates expression trees.
#include <cstdlib>
#include <iostream>
#include <map>
#include <memory>
#include <random>
#include <sstream>
#include <string>

using Scope = std::map<std::string, unsigned>;

struct Node {
  virtual ~Node() = default;
  [[nodiscard]] virtual unsigned value(const Scope& scope) const = 0;
  virtual void print(std::ostream& out) const = 0;
};
using Tree = std::shared_ptr<const Node>;

struct Number : Node {
  explicit Number(unsigned number) : number(number) {}
  [[nodiscard]] unsigned value(const Scope&) const override { return number; }
  void print(std::ostream& out) const override { out << number; }
  unsigned number;
};

struct Variable : Node {
  explicit Variable(std::string name) : name(std::move(name)) {}
  [[nodiscard]] unsigned value(const Scope& scope) const override { return scope.at(name); }
  void print(std::ostream& out) const override { out << name; }
  std::string name;
};

template <typename Operation, char kSign>
struct Binary : Node {
  Binary(Tree left, Tree right) : left(std::move(left)), right(std::move(right)) {}
  [[nodiscard]] unsigned value(const Scope& scope) const override {
    return Operation()(left->value(scope), right->value(scope));
  }
  void print(std::ostream& out) const override {
    left->print(out << '(');
    right->print(out << kSign);
    out << ')';
  }
  Tree left, right;
};

Tree grow(std::minstd_rand& random, int depth) {
  if (depth == 0 && random() % 4 != 0) return std::make_shared<Number>(random() % 1000);
  if (depth == 0) return std::make_shared<Variable>("x" + std::to_string(random() % 8));
  const Tree left = grow(random, depth - 1);
  const Tree right = grow(random, depth - 1);
  switch (random() % 3) {
    case 0: return std::make_shared<Binary<std::plus<>, '+'>>(left, right);
    case 1: return std::make_shared<Binary<std::multiplies<>, '*'>>(left, right);
    default: return std::make_shared<Binary<std::bit_xor<>, '^'>>(left, right);
  }
}

int main(int, char** argv) {
  std::minstd_rand random(1);
  size_t total = 0;
  for (int round = 40 * std::stoi(argv[1]); round > 0; --round) {
    const Tree tree = grow(random, 10);
    Scope scope;
    for (int trial = 0; trial < 10; ++trial) {
      for (int i = 0; i < 8; ++i) scope["x" + std::to_string(i)] = random();
      total += tree->value(scope);
    }
    std::ostringstream text;
    tree->print(text);
    total += text.str().size();
  }
  std::cout << total << '\n';
}
