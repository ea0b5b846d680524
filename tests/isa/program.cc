#include "tests/isa/program.h"

#include <utility>

#include "tests/isa/chains.h"
#include "tests/isa/departures.h"
#include "tests/isa/statements.h"
#include "tests/isa/vector_idioms.h"

namespace transom::isa {
namespace {

using Label = Assembler::Label;

constexpr int kMaxDepth = 3;
constexpr std::array kConditionalJumps = {MNEMONIC(JO), MNEMONIC(JNO), MNEMONIC(JB),  MNEMONIC(JNB),
                                          MNEMONIC(JZ), MNEMONIC(JNZ), MNEMONIC(JBE), MNEMONIC(JNBE),
                                          MNEMONIC(JS), MNEMONIC(JNS), MNEMONIC(JP),  MNEMONIC(JNP),
                                          MNEMONIC(JL), MNEMONIC(JNL), MNEMONIC(JLE), MNEMONIC(JNLE)};

class Writer : StatementWriter {
 public:
  Writer(const Vocabulary& vocabulary, uint64_t seed, const Hazards& hazards, const std::set<uint64_t>& omitted)
      : StatementWriter(seed, vocabulary.forms.front().mode, hazards),
        vocabulary_(vocabulary),
        omitted_(omitted) {
    hazards_.unmasked_x87 = false;
    context_.pointer = is_64_bit() ? random_.pick({kRbx, kRbp, kRsi, kRdi, kR12, kR13})
                                   : random_.pick({kRbx, kRbp, kRsi, kRdi});
    context_.counter = is_64_bit() ? random_.pick({kRcx, kR9, kR14}) : kRcx;
    context_.uses_lazy_page = random_.one_in(6) && hazards_.page_faults;
    context_.hot = {kRax};
    for (const size_t wanted = random_.pick({2, 3, 5, 12}); context_.hot.size() < wanted;) {
      const int number = static_cast<int>(random_.below(is_64_bit() ? 16 : 8));
      if (number != kRsp && number != context_.pointer && number != context_.counter)
        context_.hot.push_back(number);
    }
  }

  Program write(uint64_t address, size_t cases) {
    Snippet snippet = {.name = vocabulary_.name,
                       .address = address,
                       .mode = code_.mode(),
                       .parts = vocabulary_.parts,
                       .memory_size = kMaxMemory};
    is_straight_ = random_.one_in(4);
    block(3, is_straight_ ? 60 : 12);
    code_.emit(exit_code(0));
    code_.link(snippet);
    snippet.undefined_flags = context_.undefined_flags;
    while (snippet.inputs.size() < cases) {
      State& state = snippet.inputs.emplace_back(random_state(random_, hazards_));
      avoid_departures(state);
      if (random_.one_in(4)) state.gpr[context_.hot[1]] = state.gpr[kRax];
      state.gpr[context_.pointer] = kDataAddress;
      state.gpr[kRsp] = kDataAddress - kDataReach;
      state.fit(code_.mode());
    }
    return {std::move(snippet), std::move(statements_)};
  }

 private:
  struct Function {
    Label entry;
    int depth;
    uint64_t undefined_before;
    uint64_t undefined_after;
  };

  [[nodiscard]] bool has_vectors() const { return (vocabulary_.parts & PART_VECTOR) != 0; }

  void block(int least = 0, int most = 4) {
    ++depth_;
    for (int64_t count = random_.between(least, most); count > 0; --count) {
      const uint64_t seed = random_.bits();
      if (omitted_.contains(seed)) continue;
      statements_.push_back(seed);
      const Random outer = std::exchange(random_, Random(seed));
      statement();
      random_ = outer;
    }
    --depth_;
  }

  // A block that must leave the top of the stack alone.
  void guarded_block(int64_t frame_size = 0) {
    const int64_t outer = std::exchange(context_.frame_size, frame_size);
    block(1);
    context_.frame_size = outer;
  }

  void statement() {
    switch (random_.below(depth_ > kMaxDepth || is_straight_ ? 20 : 32)) {
      case 0: return neighbouring_accesses();
      case 1: return random_.one_in(2) ? division() : string_operation();
      case 2: return is_straight_ ? constant() : indirect_jump();
      case 3: return random_.one_in(8) && hazards_.page_faults ? fault() : pushed_flags();
      case 4: return has_vectors() ? vector_chain() : emit_from(vocabulary_.forms);
      case 5: return !is_64_bit() && random_.one_in(2) ? own_address() : constant();
      case 6:
        if (!has_vectors() || !random_.one_in(4)) return emit_from(vocabulary_.forms);
        return emit_sha_rounds(vocabulary_.forms, random_, hazards_, context_, code_);
      case 7:
      case 8:
        return (vocabulary_.parts & PART_X87) != 0 ? emit_x87_chain(random_, context_, code_)
                                                   : emit_from(vocabulary_.forms);
      case 9:
      case 10:
        return has_vectors() ? emit_vector_expression(random_, context_, code_) : emit_from(vocabulary_.forms);
      case 11:
        if (!has_vectors() || random_.one_in(2)) return emit_from(vocabulary_.forms);
        return emit_aligned_moves(random_, hazards_.unaligned && hazards_.page_faults, context_, code_);
      case 20:
      case 21:
      case 22:
      case 23: return alternatives();
      case 24:
      case 25: return loop();
      case 26:
      case 27: return call();
      case 28: return saved_registers();
      case 29: return frame();
      case 30: return jump_table();
      case 31: return abandoned_call();
      default: return random_.one_in(2) ? emit_from(vocabulary_.forms) : emit_everyday();
    }
  }

  // Vector instructions of one shape with little between, which the translator takes as a whole.
  void vector_chain() {
    const std::vector<std::vector<Form>>& shapes = vector_shapes(code_.mode());
    const std::vector<Form>& shape = random_.pick_from(shapes);
    for (int64_t count = random_.between(2, 16); count > 0; --count) {
      switch (random_.below(12)) {
        case 0: emit_everyday(); break;
        case 1: emit_from(random_.pick_from(shapes)); break;
        case 2: random_.one_in(16) && hazards_.page_faults ? fault() : emit_from(vocabulary_.forms); break;
        default: emit_from(shape);
      }
    }
  }

  void branch_sometimes(Label target) {
    if (random_.one_in(2)) emit_from(everyday(code_.mode())[random_.below(3)]);
    const ZydisMnemonic jump = random_.pick_from(kConditionalJumps);
    if (code_.encoded(jump, {imm(0)}).cpu_flags->tested & context_.undefined_flags) define_flags();
    code_.branch(jump, target);
  }

  void define_flags() { emit(MNEMONIC(CMP), {reg(kRax), reg(context_.hot[1])}); }

  void alternatives() {
    const Label otherwise = code_.label();
    const Label join = code_.label();
    branch_sometimes(otherwise);
    uint64_t undefined = context_.undefined_flags;
    if (random_.one_in(4)) {
      branch_sometimes(otherwise);
      undefined |= context_.undefined_flags;
    }
    block();
    const bool has_else = random_.one_in(2);
    if (has_else) code_.branch(MNEMONIC(JMP), join);
    code_.bind(otherwise);
    std::swap(undefined, context_.undefined_flags);
    if (has_else) block();
    code_.bind(join);
    context_.undefined_flags |= undefined;
  }

  void loop() {
    const int counter = context_.counter;
    const Label head = code_.label();
    const Label done = code_.label();
    emit(MNEMONIC(PUSH), {reg(counter)});
    emit(MNEMONIC(MOV), {reg(counter, 32), imm(random_.between(1, 4))});
    const uint64_t undefined_at_head = context_.undefined_flags;
    uint64_t undefined_at_break = 0;
    code_.bind(head);
    guarded_block();
    if (random_.one_in(3)) {
      branch_sometimes(done);
      undefined_at_break = context_.undefined_flags;
      guarded_block();
    }
    if (context_.undefined_flags & ~undefined_at_head) define_flags();
    if (random_.one_in(2) && counter == kRcx) {
      // Every flag lives round this loop. `loop` has a short reach, so it hops to a long jump.
      constexpr std::array<uint8_t, 4> kLoopOverExit = {0xe2, 0x02, 0xeb, 0x05};
      code_.emit(kLoopOverExit);
      code_.branch(MNEMONIC(JMP), head);
    } else {
      random_.one_in(2) ? emit(MNEMONIC(DEC), {reg(counter, 32)}) : emit(MNEMONIC(SUB), {reg(counter), imm(1)});
      code_.branch(MNEMONIC(JNZ), head);
    }
    code_.bind(done);
    context_.undefined_flags |= undefined_at_break;
    emit(MNEMONIC(POP), {reg(counter)});
  }

  // An earlier function, if one can stand this depth and these flags, or else a new one.
  Function callee() {
    const uint64_t choice = random_.bits();
    if (!functions_.empty() && choice % 2 == 0) {
      const Function old = functions_[choice / 2 % functions_.size()];
      if (old.depth >= depth_ && (context_.undefined_flags & ~old.undefined_before) == 0) return old;
    }
    Function function = {code_.label(), depth_, context_.undefined_flags, 0};
    code_.out_of_line([&] {
      code_.bind(function.entry);
      random_.one_in(3) ? leaf_body() : guarded_block();
      if (!random_.one_in(6)) return emit(MNEMONIC(RET));
      const Function tail = callee();
      code_.branch(MNEMONIC(JMP), tail.entry);
      context_.undefined_flags = tail.undefined_after;
    });
    function.undefined_after = context_.undefined_flags;
    functions_.push_back(function);
    return function;
  }

  void call() {
    const int through = random_.one_in(3) ? hot() : -1;
    const Function function = callee();
    if (through < 0 && random_.one_in(3)) {
      call_through_got(function.entry);
    } else if (through < 0) {
      code_.branch(MNEMONIC(CALL), function.entry);
    } else {
      code_.load_address(through, function.entry);
      emit(MNEMONIC(CALL), {reg(through)});
    }
    context_.undefined_flags = function.undefined_after;
  }

  // Sometimes another function has been put in the place of the one that the linker meant.
  void call_through_got(Label entry) {
    const Label expected = random_.one_in(3) ? random_.pick_from(functions_).entry : entry;
    const int base = !is_64_bit() && random_.one_in(2) ? hot() : -1;
    if (base >= 0) emit(MNEMONIC(MOV), {reg(base), imm(kGlobalOffsetTable)});
    if (random_.one_in(2)) return code_.branch_through_slot(MNEMONIC(CALL), entry, expected, base);
    const Label stub = code_.label();
    code_.branch(MNEMONIC(CALL), stub);
    code_.out_of_line([&] {
      code_.bind(stub);
      code_.branch_through_slot(MNEMONIC(JMP), entry, expected, base);
    });
  }

  // Loads and arithmetic, as in a function that can be inlined. One of the loads may fault.
  void leaf_body() {
    const Label done = code_.label();
    for (int64_t count = random_.between(1, 4); count > 0; --count) {
      const int64_t offset =
          random_.one_in(16) && hazards_.page_faults ? kDataReach : 8 * random_.between(0, 3);
      const ZydisEncoderOperand source = random_.one_in(2) ? mem(context_.pointer, offset) : reg(hot());
      emit(random_.pick({MNEMONIC(ADD), MNEMONIC(SUB), MNEMONIC(CMP)}), {reg(hot()), source});
      if (random_.one_in(2)) code_.branch(random_.pick_from(kConditionalJumps), done);
    }
    code_.bind(done);
  }

  // As position-independent 32-bit code learns it.
  void own_address() {
    const Label callee = code_.label();
    const int target = hot();
    code_.branch(MNEMONIC(CALL), callee);
    if (random_.one_in(2)) {
      code_.bind(callee);
      return emit(MNEMONIC(POP), {reg(target)});
    }
    code_.out_of_line([&] {
      code_.bind(callee);
      emit(MNEMONIC(MOV), {reg(target), mem(kRsp, 0)});
      emit(MNEMONIC(RET));
    });
  }

  // The callee drops or rewrites its return address.
  void abandoned_call() {
    const Label entry = code_.label();
    const Label resume = code_.label();
    code_.branch(MNEMONIC(CALL), entry);
    emit(MNEMONIC(UD2));
    code_.bind(resume);
    code_.out_of_line([&] {
      code_.bind(entry);
      guarded_block();
      if (random_.one_in(2)) {
        emit(MNEMONIC(POP), {reg(hot())});
        code_.branch(MNEMONIC(JMP), resume);
      } else {
        code_.emit(MNEMONIC(MOV), {mem(kRsp, 0), imm(Assembler::kPlaceholder)}, resume);
        emit(MNEMONIC(RET));
      }
    });
  }

  void indirect_jump() {
    const Label target = code_.label();
    if (random_.one_in(3)) {
      code_.emit(MNEMONIC(PUSH), {imm(Assembler::kPlaceholder)}, target);
      emit(MNEMONIC(RET));
    } else {
      const int through = hot();
      code_.load_address(through, target);
      emit(MNEMONIC(JMP), {reg(through)});
    }
    code_.bind(target);
  }

  void jump_table() {
    const std::vector<Label> cases = {code_.label(), code_.label(), code_.label(), code_.label()};
    const Label join = code_.label();
    const int index = hot();
    const int base = hot();
    if (random_.one_in(2)) {
      emit(MNEMONIC(AND), {reg(index, 32), imm(7)});
      emit(MNEMONIC(CMP), {reg(index, 32), imm(3)});
      code_.branch(MNEMONIC(JNBE), cases[3]);
    } else {
      emit(MNEMONIC(AND), {reg(index, 32), imm(3)});
    }
    if (base == index) {
      code_.emit(MNEMONIC(JMP), {mem(-1, Assembler::kPlaceholder, word(), index, word())},
                 code_.table(cases, false));
    } else {
      code_.load_address(base, code_.table(cases, true));
      emit(is_64_bit() ? MNEMONIC(MOVSXD) : MNEMONIC(MOV), {reg(index), mem(base, 0, 4, index, 4)});
      emit(MNEMONIC(ADD), {reg(index), reg(base)});
      emit(MNEMONIC(JMP), {reg(index)});
    }
    const uint64_t undefined_at_jump = context_.undefined_flags;
    uint64_t undefined_at_join = 0;
    for (const Label each : cases) {
      code_.bind(each);
      context_.undefined_flags |= undefined_at_jump;
      block(0, 2);
      undefined_at_join |= context_.undefined_flags;
      if (!random_.one_in(4)) code_.branch(MNEMONIC(JMP), join);
    }
    code_.bind(join);
    context_.undefined_flags = undefined_at_join;
  }

  void saved_registers() {
    const int64_t count = random_.between(1, 4);
    for (int64_t i = 0; i < count; ++i) emit(MNEMONIC(PUSH), {reg(hot())});
    guarded_block(context_.frame_size + word() * count);
    for (int64_t i = 0; i < count; ++i) emit(MNEMONIC(POP), {reg(hot())});
  }

  void frame() {
    const int64_t size = 8 * random_.between(1, 6);
    const auto move_stack = [&](int64_t by) {
      if (random_.one_in(2)) return emit(MNEMONIC(LEA), {reg(kRsp), mem(kRsp, by)});
      emit(by < 0 ? MNEMONIC(SUB) : MNEMONIC(ADD), {reg(kRsp), imm(std::abs(by))});
    };
    move_stack(-size);
    guarded_block(context_.frame_size + size);
    move_stack(size);
  }

  // The second of two neighbouring accesses faults, in the midst of whatever the optimiser has moved.
  void fault() {
    const Label safe = code_.label();
    branch_sometimes(safe);
    if (!is_64_bit() && random_.one_in(2)) {
      // The address wraps, upwards or downwards.
      const int base = hot();
      const int64_t direction = random_.pick({-1, 1});
      emit(MNEMONIC(MOV), {reg(base), imm(-8 * direction)});
      emit(MNEMONIC(MOV), {mem(base, 16 * direction), reg(hot())});
    }
    const bool stores = random_.one_in(2);
    for (const int64_t offset : {kDataReach - word(), kDataReach}) {
      const ZydisEncoderOperand value = reg(hot());
      const ZydisEncoderOperand place = mem(context_.pointer, offset);
      stores ? emit(MNEMONIC(MOV), {place, value}) : emit(MNEMONIC(MOV), {value, place});
    }
    code_.bind(safe);
  }

  const Vocabulary& vocabulary_;
  const std::set<uint64_t>& omitted_;
  bool is_straight_ = false;
  int depth_ = 0;
  std::vector<Function> functions_;
  std::vector<uint64_t> statements_;
};

}  // namespace

std::vector<Vocabulary> vocabularies(const std::vector<Form>& forms) {
  std::vector<Vocabulary> all = {{"program:integer", {}, 0},
                                 {"program:vector", {}, PART_VECTOR},
                                 {"program:x87", {}, PART_VECTOR | PART_X87}};
  for (const Form& form : forms) all[std::min(form.parts, 2U)].forms.push_back(form);
  std::erase_if(all, [](const Vocabulary& each) { return each.forms.empty(); });
  return all;
}

Program random_program(const Vocabulary& vocabulary, uint64_t seed, uint64_t address, size_t cases,
                       const Hazards& hazards, const std::set<uint64_t>& omitted) {
  return Writer(vocabulary, seed, hazards, omitted).write(address, cases);
}

}  // namespace transom::isa
