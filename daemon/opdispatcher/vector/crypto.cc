// AES-NI, PCLMULQDQ and SHA-NI.
#include "daemon/opdispatcher/vector/vectors.h"

namespace transom::opdispatcher::vector {
namespace {

constexpr uint8_t kInverse = 1;

abi::Helper helper_for(Op op) {
  switch (op) {
    case kAesSubstitute: return abi::Helper::kAesSubstitute;
    case kAesMix: return abi::Helper::kAesMix;
    case kSha1Rounds: return abi::Helper::kSha1Rounds;
    case kSha256Rounds: return abi::Helper::kSha256Rounds;
    case kSha256BeginSchedule: return abi::Helper::kSha256BeginSchedule;
    case kSha256EndSchedule: return abi::Helper::kSha256EndSchedule;
    default: return abi::Helper::kMultiplyCarryless;
  }
}

// The op, or its helper on a host without the instructions.
Value crypto_op(Vectors& v, Op op, std::array<Value, 3> args, unsigned aux = 0, uint64_t imm = 0) {
  if (v.d.variant().level >= abi::FeatureLevel::kCrypto) return v.emit(op, v.size, args, aux, imm);
  for (unsigned i = 0; i < args.size() && args[i] != kNoValue; ++i) {
    v.emit(kStoreStateVector, kVectorBytes, {args[i]}, 0, Dispatcher::helper_word(2 * i));
  }
  v.d.call_helper(helper_for(op), aux);
  return v.emit(kLoadStateVector, kVectorBytes, {}, 0, Dispatcher::helper_word(0));
}

Value aes_last_round(Vectors& v, Value state, Value key) {
  return v(kVXor, {crypto_op(v, kAesSubstitute, {state}, v.row.options), key});
}

Value aes_round(Vectors& v, Value state, Value key) {
  const Value substituted = crypto_op(v, kAesSubstitute, {state}, v.row.options);
  return v(kVXor, {crypto_op(v, kAesMix, {substituted}, v.row.options), key});
}

Value aes_unmix(Vectors& v, Value a, Value /*b*/) { return crypto_op(v, kAesMix, {a}, kInverse); }

Value aes_key_words(Vectors& v, Value a, Value /*b*/) {
  // Words 1 and 3, plain and rotated, from where ShiftRows has put their bytes.
  constexpr ir::Bytes kPattern = {4, 1, 14, 11, 1, 14, 11, 4, 12, 9, 6, 3, 9, 6, 3, 12};
  const Value words = v.shuffle({crypto_op(v, kAesSubstitute, {a})}, kPattern);
  return v(kVXor, {words, v.splat(8, uint64_t{v.immediate()} << 32)});
}

Value multiply_carryless(Vectors& v, Value a, Value b) {
  const bool upper_a = (v.immediate() & 0x01) != 0;
  const bool upper_b = (v.immediate() & 0x10) != 0;
  return crypto_op(v, kVMulCarryless, {a, upper_a == upper_b ? b : v.window({b, b}, 8)},
                   upper_a ? ir::kUpper : 0);
}

// SHA-NI keeps the first word of a state, or of SHA-1's schedule, in the highest lane.
Value reversed(Vectors& v, Value words) {
  return v.shuffle(4, {words}, [](unsigned i) { return 3 - i; });
}

Value rotated_left(Vectors& v, Value words, unsigned count) {
  return v(kVOr, {v(kVShl, {words}, count), v(kVShr, {words}, 32 - count)});
}

Value sha1_rounds(Vectors& v, Value a, Value b) {
  constexpr uint32_t kConstants[] = {0x5a82'7999, 0x6ed9'eba1, 0x8f1b'bcdc, 0xca62'c1d6};
  const unsigned quarter = v.immediate() & 3;
  const Value words = v(kVAdd, {reversed(v, b), v.splat(4, kConstants[quarter])});
  return reversed(v, crypto_op(v, kSha1Rounds, {reversed(v, a), words}, quarter));
}

Value sha1_next_e(Vectors& v, Value a, Value b) {
  return v.blend(4, {b, v(kVAdd, {b, rotated_left(v, a, 30)})}, 0b1000);
}

Value sha1_begin_schedule(Vectors& v, Value a, Value b) { return v(kVXor, {a, v.window({b, a}, 8)}); }

Value sha1_end_schedule(Vectors& v, Value a, Value b) {
  const Value zero = v.zero();
  const Value words = rotated_left(v, v(kVXor, {a, v.window({zero, b}, 12)}), 1);
  return v(kVXor, {words, v.window({rotated_left(v, words, 1), zero}, 12)});
}

// Pairs of words, each pair reversed, from the low or high halves of two vectors.
Value regroup(Vectors& v, Pair sources, unsigned upper) {
  return v.shuffle(4, {v.zip(8, sources, upper)}, [](unsigned i) { return i ^ 1; });
}

// The Sha256Rounds whose results a register holds, as regroup() left them: efgh's, then abcd's.
std::optional<Pair> rounds_in(const Vectors& v, const Operand& source, unsigned upper) {
  const Dispatcher& d = v.d;
  if (source.is_memory()) return std::nullopt;
  const ir::Instruction& swapped = d[d.last_stored(ir::vector_slot(source.number))];
  if (swapped.op != kShuffle || d[swapped.args[1]].op != kShuffle) return std::nullopt;
  // Nothing but regroup() reads that op.
  const ir::Instruction& zipped = d[swapped.args[1]];
  if (d[zipped.args[1]].op != kSha256Rounds || ir::pattern_of(d, zipped)[0] != 8 * upper) return std::nullopt;
  return Pair{zipped.args[1], zipped.args[2]};
}

// The host takes four rounds at a time. After them c, d, g and h are what a, b, e and f were after two,
// whatever the last two words. Guests alternate between two registers, so the second of a pair can redo the
// first with all four words, and the next pair can start from that.
void sha256_two_rounds(Vectors& v) {
  Dispatcher& d = v.d;
  const Operand& cdgh = v.first();
  const Operand& abef = v.second();
  // The imm of a pair's first op is the slot that it took abef from.
  const auto four_rounds = [&](std::array<Value, 3> args, ir::Slot from) {
    return Pair{crypto_op(v, kSha256Rounds, args, ir::kUpper, from),
                crypto_op(v, kSha256Rounds, args, 0, from)};
  };
  const ir::Slot cdgh_slot = ir::vector_slot(cdgh.number);
  const auto halfway = rounds_in(v, abef, 1);
  if (halfway && d[halfway->back()].imm == cdgh_slot && d.last_store(cdgh_slot) < halfway->back()) {
    const auto [abcd, efgh, words] = d[halfway->back()].args;
    const Pair state = four_rounds({abcd, efgh, v.zip(8, {words, v.xmm(0)})}, 0);
    v.write(abef, {regroup(v, state, 1)});
    return v.write({regroup(v, state, 0)});
  }
  auto state = rounds_in(v, abef, 0);
  if (!state || state != rounds_in(v, cdgh, 1)) {
    const Pair sources = {v.read(abef), v.read(cdgh)};
    state = {regroup(v, sources, 0), regroup(v, sources, 1)};
  }
  const ir::Slot from = abef.is_memory() ? 0 : ir::vector_slot(abef.number);
  v.write({regroup(v, four_rounds({state->back(), state->front(), v.xmm(0)}, from), 1)});
}

Value sha256_begin_schedule(Vectors& v, Value a, Value b) { return crypto_op(v, kSha256BeginSchedule, {a, b}); }

// The guest has already added words 9 to 12.
Value sha256_end_schedule(Vectors& v, Value a, Value b) {
  const Value zero = v.zero();
  return crypto_op(v, kSha256EndSchedule, {a, zero, v.zip(8, {zero, b}, 1)});
}

constexpr Row kRows[] = {
    {BOTH(AESENC), binary<aes_round>, 1},
    {BOTH(AESDEC), binary<aes_round>, 1, kNop, kInverse},
    {BOTH(AESENCLAST), binary<aes_last_round>, 1},
    {BOTH(AESDECLAST), binary<aes_last_round>, 1, kNop, kInverse},
    {BOTH(AESIMC), unary<aes_unmix>, 1},
    {BOTH(AESKEYGENASSIST), unary<aes_key_words>, 1},
    {BOTH(PCLMULQDQ), binary<multiply_carryless>, 8},
    {ONLY(SHA1RNDS4), binary<sha1_rounds>, 4},
    {ONLY(SHA1NEXTE), binary<sha1_next_e>, 4},
    {ONLY(SHA1MSG1), binary<sha1_begin_schedule>, 4},
    {ONLY(SHA1MSG2), binary<sha1_end_schedule>, 4},
    {ONLY(SHA256RNDS2), sha256_two_rounds, 4},
    {ONLY(SHA256MSG1), binary<sha256_begin_schedule>, 4},
    {ONLY(SHA256MSG2), binary<sha256_end_schedule>, 4},
};

}  // namespace

std::span<const Row> crypto_rows() { return kRows; }

}  // namespace transom::opdispatcher::vector
