#include "loader/linux/ptrace/traced_thread.h"

#include <linux/ptrace.h>
#include <sys/wait.h>

#include <algorithm>
#include <bit>

#include "loader/code/host_code.h"
#include "loader/linux/signals.h"
#include "loader/linux/syscall_table.h"
#include "loader/runtime/pause.h"

namespace transom::os::ptrace {
namespace {

constexpr int kCallStop = SIGTRAP | 0x80;
constexpr int kInterruptStop = status_of_event(PTRACE_EVENT_STOP);
constexpr int kExecStop = status_of_event(PTRACE_EVENT_EXEC);

// The host's registers for the number of a call, and for which of its two stops this is.
constexpr unsigned kNumberRegister = 8;
constexpr unsigned kIsExitRegister = 7;

// These would hand on the mask that the tracer sets. None of them sleeps until a signal comes.
bool host_call_passes_mask_on(uint64_t number) {
  return number == SYS_clone || number == SYS_clone3 || number == SYS_execve || number == SYS_execveat;
}

bool guest_call_passes_mask_on(int64_t number) {
  return (number >= number_of("clone") && number <= number_of("execve")) || number == number_of("clone3") ||
         number == number_of("execveat");
}

SignalInfo info_from(int process, int signal, int code) {
  siginfo_t info = {};
  info.si_signo = signal;
  info.si_code = code;
  info.si_pid = process;
  info.si_uid = sys(SYS_getuid);
  return pack(info);
}

bool is_reserved(int signal) { return (set_of(signal) & kReserved) != 0; }

// The loader reports the guest's faults itself, once it has told them from its own.
bool is_for_loader(const siginfo_t& info) {
  return (is_reserved(info.si_signo) && info.si_code > 0) || runtime::is_loaders_own(info);
}

}  // namespace

void TracedThread::start(const Orders& orders) {
  orders_ = orders;
  has_orders_ = true;
  expects_stop_ = !orders.seized;
  needs_orders_ = hides_interrupt_ = orders.seized;
  if (orders.seized) host_.request(PTRACE_INTERRUPT);
}

void TracedThread::inherit(const TracedThread& parent) {
  if (std::exchange(has_orders_, true)) return;
  orders_.options = parent.orders_.options;
  orders_.seized = parent.orders_.seized;
  has_host_options_ = false;
  if (is_stopped()) set_host_options();
}

void TracedThread::set_host_options() {
  constexpr uint32_t kForGuests =
      PTRACE_O_TRACEVFORK | PTRACE_O_TRACEVFORKDONE | PTRACE_O_TRACEEXIT | PTRACE_O_EXITKILL;
  const uint32_t passed =
      kForGuests | (loader_.state() == RemoteLoader::kAbsent ? PTRACE_O_TRACEFORK | PTRACE_O_TRACECLONE : 0);
  host_.request(PTRACE_SETOPTIONS, 0, (orders_.options & passed) | PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC);
  has_host_options_ = true;
}

void TracedThread::set_options(uint32_t options) {
  orders_.options = options;
  has_orders_ = true;
  set_host_options();
}

void TracedThread::kick() {
  host_.send(SIGTRAP);
  is_kicked_ = true;
}

// From a host stop that the guest does not see.
void TracedThread::run_on(int signal) {
  const bool is_ready = loader_.state() == RemoteLoader::kReady;
  // Again at each stop, since a kick is lost in a SIGTRAP that is pending already.
  if (is_ready && phase_ == kFree && has_business()) kick();
  const bool watches_calls =
      loader_.state() == RemoteLoader::kStarting || phase_ == kEntering || phase_ == kLeaving;
  place_ = kRunning;
  host_.request(watches_calls ? PTRACE_SYSCALL : PTRACE_CONT, 0, signal);
}

// No handler runs on this way, so the kernel still knows how long a sleep has left.
void TracedThread::divert(HostRegisters& registers, long result) {
  // A visit that the guest's tracer has not asked for must not make a call fail.
  if (result == -EINTR && news_count_ == 0 && !wants_interrupt_) result = kRestartIfUnhandled;
  registers.regs[0] = result + kDiversion;
  host_.set_registers(registers);
  host_.forget_call();
  host_.set_mask(kAllSignals);
  phase_ = kComing;
}

bool TracedThread::handle_host_stop(int status) {
  std::optional<HostRegisters> registers = host_.registers();
  if (!registers) return false;
  host_status_ = status;
  sort_host_stop(status, *registers);
  if (is_passing_ && is_stopped()) {
    detach(mailbox_.reason == Reason::kSignal || mailbox_.reason == Reason::kFault ? mailbox_.status : 0);
    place_ = kEnded;
  }
  return true;
}

void TracedThread::sort_host_stop(int status, HostRegisters& registers) {
  siginfo_t info = {};
  const bool is_group_stop = host_.request(PTRACE_GETSIGINFO, 0, &info) == -EINVAL;
  const int event = status >> 8;
  // After PTRACE_TRACEME, the first stop may be the SIGTRAP of an execve.
  if (event == PTRACE_EVENT_EXEC ||
      (!has_host_options_ && status == SIGTRAP && info.si_code == SI_USER && host_.thread_pointer() == 0)) {
    return handle_exec(registers, event != 0 ? static_cast<int>(host_.event_message()) : id());
  }
  if (loader_.state() == RemoteLoader::kUnknown || loader_.state() == RemoteLoader::kStarting)
    loader_.find(host_, registers);
  const bool is_fetchable = loader_.state() != RemoteLoader::kAbsent;
  // An AArch64 program's child must keep those that it has inherited.
  if (!has_host_options_ && (has_orders_ || is_fetchable)) set_host_options();

  const bool is_hidden = std::exchange(hides_interrupt_, false) && status == kInterruptStop;
  if (!is_fetchable) {
    needs_orders_ = false;
    unnoted_write_ = {};
  }
  if (status == kCallStop) {
    handle_call_stop(registers);
  } else if (is_hidden && (is_fetchable || !(wants_interrupt_ || is_passing_))) {
    run_on();
  } else if (status == kInterruptStop && is_fetchable) {
    wants_interrupt_ = true;
    run_on();
  } else if (event == PTRACE_EVENT_STOP || is_group_stop) {
    const News news = {is_group_stop ? Reason::kGroupStop : Reason::kEvent, static_cast<uint16_t>(status)};
    const bool is_held = is_fetchable && hold(news);
    is_held ? run_on() : show_in_place(news, registers);
  } else if (event != 0) {
    show_in_place({Reason::kEvent, static_cast<uint16_t>(status), static_cast<uint32_t>(host_.event_message())},
                  registers);
  } else {
    handle_signal(registers, info);
  }
}

void TracedThread::handle_exec(const HostRegisters& registers, int former_id) {
  if (mailbox_.registers.call != number_of("execveat")) mailbox_.registers.call = number_of("execve");
  loader_ = {};
  loader_.find(host_, registers);
  set_host_options();
  phase_ = kFree;
  awaits_call_exit_ = false;
  unnoted_write_ = {};
  // These go before any signal that is held.
  const News first[] = {{Reason::kEvent, kExecStop, static_cast<uint32_t>(former_id)},
                        {Reason::kCallExit, SIGTRAP, PTRACE_EVENTMSG_SYSCALL_EXIT}};
  const size_t kept = std::min(news_count_, kMostNews - std::size(first));
  std::move_backward(news_, news_ + kept, news_ + kept + std::size(first));
  std::ranges::copy(first, news_);
  news_count_ = kept + std::size(first);
  if ((orders_.options & PTRACE_O_TRACEEXEC) == 0 && !orders_.seized)
    hold({Reason::kSignal, SIGTRAP, 0, info_from(id(), SIGTRAP, SI_USER)});
  if (loader_.state() != RemoteLoader::kAbsent) return run_on();

  needs_orders_ = false;
  orders_.how = Resumption::kContinue;
  const std::optional<News> news = take_news();
  news_count_ = 0;
  news ? show_in_place(*news, registers) : run_on();
}

void TracedThread::handle_call_stop(HostRegisters& registers) {
  if (phase_ == kEntering && loader_.is_after_call(registers) && registers.regs[kIsExitRegister] == 0) {
    kick();
    phase_ = kLeaving;
  } else if (phase_ == kLeaving) {
    const auto result = static_cast<long>(registers.regs[0]);
    phase_ = kFree;
    if (is_restart_code(result) || result == -EINTR) divert(registers, result);
  }
  run_on();
}

void TracedThread::handle_kick(HostRegisters& registers) {
  is_kicked_ = false;
  if (loader_.state() != RemoteLoader::kReady || phase_ != kFree || !has_business()) return run_on();
  if (loader_.is_after_call(registers) && static_cast<long>(registers.regs[0]) == -EINTR) {
    divert(registers, -EINTR);
  } else if (awaits_call_exit_ || (loader_.is_before_call(registers) &&
                                   !host_call_passes_mask_on(registers.regs[kNumberRegister]))) {
    // Like the loader's handler, take one signal at a time.
    host_.set_mask(kAllSignals);
    phase_ = kEntering;
  } else {
    const siginfo_t summons = runtime::loaders_own_signal(SIGTRAP, runtime::Sender::kTracer);
    host_.request(PTRACE_SETSIGINFO, 0, &summons);
    phase_ = kComing;
    return run_on(SIGTRAP);
  }
  run_on();
}

void TracedThread::handle_signal(HostRegisters& registers, const siginfo_t& info) {
  const int signal = info.si_signo;
  // The tracer has no id in a PID namespace below its own.
  if (signal == SIGTRAP && is_kicked_ && info.si_code == SI_TKILL &&
      (info.si_pid == tracer_process || info.si_pid == 0)) {
    return handle_kick(registers);
  }
  const News news = {Reason::kSignal, static_cast<uint16_t>(signal), 0, pack(info)};
  if (loader_.state() == RemoteLoader::kAbsent) return show_in_place(news, registers);
  if (signal == SIGTRAP && info.si_code == TRAP_BRKPT && loader_.recognise_trap(registers))
    return handle_arrival(registers);
  run_on(is_for_loader(info) || !hold(news) ? signal : 0);
}

void TracedThread::handle_arrival(const HostRegisters& registers) {
  const int64_t last_call = mailbox_.registers.call;
  mailbox_ = std::bit_cast<Mailbox>(registers.regs);
  trap_ = {registers.sp, registers.pc, registers.pstate};
  place_ = kAtTrap;
  if (!std::exchange(has_orders_, true)) {
    orders_ = mailbox_.orders;
    set_host_options();
  }
  if (!unnoted_write_.empty()) note_write(std::exchange(unnoted_write_, {}));
  if (mailbox_.reason == Reason::kEnding) {
    step_over_trap();
    mailbox_.registers.gpr[abi::kRax] = -ENOSYS;
    return run_on();
  }
  if (mailbox_.reason != Reason::kFetched) {
    // The tracer may have blocked its signals, and only a visit undoes that.
    needs_orders_ = needs_orders_ || phase_ != kFree;
    return show({mailbox_.reason, mailbox_.status, mailbox_.message, mailbox_.info});
  }
  needs_orders_ = false;
  if (news_count_ != 0 && news_[0].status == kExecStop) mailbox_.registers.call = last_call;
  const std::optional<News> news = take_news();
  if (!news) {
    // handle_host_stop detaches from one that is only visited.
    if (!is_passing_) run_on(leave_trap(0, true));
    return;
  }
  if (news->status == kExecStop) mailbox_.registers.gpr[abi::kRax] = -ENOSYS;
  show(*news);
}

bool TracedThread::hold(const News& news) {
  constexpr int kFirstQueuedSignal = 32;
  const auto is_same = [&](const News& held) {
    return held.reason == news.reason && held.status == news.status;
  };
  if (news.status < kFirstQueuedSignal && std::any_of(news_, news_ + news_count_, is_same)) return true;
  if (news_count_ == kMostNews) return false;
  news_[news_count_++] = news;
  return true;
}

// What follows an execve depends on orders that may come later than it.
bool TracedThread::is_wanted(News& news) const {
  if (news.status == kExecStop) return (orders_.options & PTRACE_O_TRACEEXEC) != 0;
  if (news.reason != Reason::kCallExit) return true;
  if ((orders_.options & PTRACE_O_TRACESYSGOOD) != 0) news.status = kCallStop;
  if (orders_.how != Resumption::kStep) return orders_.how == Resumption::kSystemCall;
  news = {Reason::kSignal, SIGTRAP, 0, info_from(0, SIGTRAP, TRAP_BRKPT)};
  return true;
}

std::optional<TracedThread::News> TracedThread::take_news() {
  while (news_count_ != 0 && !(wants_interrupt_ && news_[0].reason == Reason::kSignal)) {
    News news = news_[0];
    std::move(news_ + 1, news_ + news_count_--, news_);
    if (is_wanted(news)) return news;
  }
  return wants_interrupt_ ? std::optional(News{Reason::kEvent, kInterruptStop}) : std::nullopt;
}

void TracedThread::show(const News& news) {
  // As in the kernel, any stop serves for PTRACE_INTERRUPT.
  wants_interrupt_ = expects_stop_ = false;
  mailbox_.reason = news.reason;
  mailbox_.status = news.status;
  mailbox_.message = news.message;
  const bool has_info = news.reason == Reason::kFault || news.reason == Reason::kSignal;
  mailbox_.info = has_info ? news.info : info_from(id(), news.status & 0x7f, news.status);
}

void TracedThread::show_in_place(const News& news, const HostRegisters& registers) {
  place_ = kInPlace;
  if (loader_.state() == RemoteLoader::kReady) {
    if (mailbox_.reason != Reason::kEnding) RemoteLoader::read_thread(host_, mailbox_);
  } else {
    mailbox_.registers = {{}, registers.pc, abi::kAlwaysSetFlags, -1, 0, 0};
    mailbox_.registers.gpr[abi::kRsp] = registers.sp;
  }
  show(news);
}

void TracedThread::store_mailbox() const {
  HostRegisters registers = {{}, trap_.sp, trap_.pc, trap_.pstate};
  std::memcpy(registers.regs, &mailbox_, sizeof mailbox_);
  host_.set_registers(registers);
}

bool TracedThread::read_vectors(abi::XsaveArea& area) const {
  if (!is_at_trap()) {
    // Only the thread itself can tell, so this is the state in which a program starts.
    area = {};
    area.legacy.x87.control = abi::kX87InitialControl;
    area.legacy.x87.mxcsr = abi::ThreadState().mxcsr;
    area.legacy.x87.mxcsr_mask = abi::kMxcsrMask;
    return true;
  }
  const std::optional<uint64_t> record = host_.peek(trap_.sp);
  return record && host_.read(&area, *record + offsetof(StopRecord, vectors), sizeof area);
}

bool TracedThread::write_vectors(const abi::XsaveArea& area) {
  const std::optional<uint64_t> record = is_at_trap() ? host_.peek(trap_.sp) : std::nullopt;
  if (!record || !host_.write(*record + offsetof(StopRecord, vectors), &area, sizeof area)) return false;
  mailbox_.vectors_changed = true;
  store_mailbox();
  return true;
}

// Gives the signal that the host must deliver as the thread goes on.
int TracedThread::prepare_signal(int signal) {
  if (signal == 0) return 0;
  const Reason reason = mailbox_.reason;
  if (reason == Reason::kCallEntry || reason == Reason::kCallExit) host_.send(signal);
  if (reason != Reason::kFault && reason != Reason::kSignal) return 0;
  if (signal != unpack(mailbox_.info).si_signo) mailbox_.info = info_from(tracer_process, signal, SI_USER);
  if (is_at_trap() && (is_reserved(signal) || (reason == Reason::kFault && signal == mailbox_.status))) {
    mailbox_.signal = signal;
    return 0;
  }
  const siginfo_t info = unpack(mailbox_.info);
  host_.request(PTRACE_SETSIGINFO, 0, &info);
  return signal;
}

void TracedThread::step_over_trap() {
  trap_.pc += code::kInstructionSize;
  store_mailbox();
}

int TracedThread::leave_trap(int signal, bool stays_traced) {
  mailbox_.signal = 0;
  signal = prepare_signal(signal);
  const bool takes_signals = mailbox_.reason != Reason::kCallEntry && mailbox_.reason != Reason::kCallExit;
  if (!mailbox_.holds_signal && (takes_signals || !stays_traced)) host_.set_mask(mailbox_.mask);
  if (mailbox_.status == kExecStop) mailbox_.registers.gpr[abi::kRax] = 0;
  mailbox_.orders = orders_;
  mailbox_.stays_traced = stays_traced;
  mailbox_.comes_again = stays_traced && has_business();
  step_over_trap();
  phase_ = mailbox_.comes_again ? kComing : kFree;
  awaits_call_exit_ = mailbox_.reason == Reason::kCallEntry && orders_.how == Resumption::kSystemCall &&
                      !guest_call_passes_mask_on(mailbox_.registers.call);
  return signal;
}

long TracedThread::resume(Resumption how, int signal) {
  const bool is_guest = loader_.state() == RemoteLoader::kReady;
  if (!is_guest && how != Resumption::kContinue && how != Resumption::kSystemCall) return -EIO;
  orders_.how = how;
  if (!is_at_trap() && is_guest) RemoteLoader::write_orders(host_, orders_);
  run_on(is_at_trap() ? leave_trap(signal, true) : prepare_signal(signal));
  return 0;
}

long TracedThread::detach(int signal) {
  if (!is_at_trap() && loader_.state() == RemoteLoader::kReady) RemoteLoader::write_orders(host_, {});
  const long result =
      host_.request(PTRACE_DETACH, 0, is_at_trap() ? leave_trap(signal, false) : prepare_signal(signal));
  for (const News& news : std::span(news_, news_count_)) {
    if (news.reason == Reason::kSignal) host_.send(news.status);
  }
  return result;
}

// The kernel allows this only in its own kind of stop, so the thread is first put in one.
long TracedThread::listen() {
  const int shown = mailbox_.status;
  if (!orders_.seized || shown >> 8 != PTRACE_EVENT_STOP) return -EIO;
  if (is_at_trap()) {
    host_.request(PTRACE_INTERRUPT);
    run_on(leave_trap(0, true));
    siginfo_t stop = {};
    sys_retry(SYS_waitid, P_PID, id(), &stop, WEXITED | WSTOPPED | WNOWAIT | __WALL);
    // If a SIGCONT has come meanwhile, this is the stop that reports it.
    if (stop.si_code != CLD_TRAPPED || stop.si_status != shown) return 0;
  }
  place_ = kRunning;
  return host_.request(PTRACE_LISTEN);
}

long TracedThread::interrupt() {
  const long result = host_.request(PTRACE_INTERRUPT);
  // The kernel would forget it at the next stop, which may be a hidden one.
  if (result == 0 && is_running()) wants_interrupt_ = true;
  return result;
}

void TracedThread::note_write(Range range) {
  if (is_stopped()) return loader_.note_write(host_, range);
  if (loader_.state() == RemoteLoader::kAbsent) return;
  unnoted_write_ = unnoted_write_.empty() ? range
                                          : Range{std::min(range.begin, unnoted_write_.begin),
                                                  std::max(range.end, unnoted_write_.end)};
  if (loader_.state() == RemoteLoader::kReady && phase_ == kFree) kick();
}

}  // namespace transom::os::ptrace
