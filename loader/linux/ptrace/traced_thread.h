// A tracer's record of one tracee, which turns the host's stops into those of an x86-64 kernel: see protocol.h.
#pragma once

#include <cstdint>
#include <optional>

#include "loader/linux/ptrace/remote_loader.h"

namespace transom::os::ptrace {

class TracedThread {
 public:
  explicit TracedThread(int id) : host_(id) {}

  [[nodiscard]] const HostThread& host() const { return host_; }
  [[nodiscard]] int id() const { return host_.id(); }
  // In a stop that the guest may see.
  [[nodiscard]] bool is_stopped() const { return place_ == kAtTrap || place_ == kInPlace; }
  // And that is the host's stop with this status.
  [[nodiscard]] bool is_in_host_stop(int status) const { return is_stopped() && status == host_status_; }
  // Only there can its registers be changed.
  [[nodiscard]] bool is_at_trap() const { return place_ == kAtTrap; }
  [[nodiscard]] bool is_running() const { return place_ == kRunning; }
  // On an x86-64 kernel it would have stopped already, or had its orders.
  [[nodiscard]] bool is_overdue() const { return is_running() && (has_business() || expects_stop_); }

  // The caller has just attached to it.
  void start(const Orders& orders);
  // It was attached as the child of this thread.
  void inherit(const TracedThread& parent);
  // It has executed a program, and so got its leader's id.
  void rename(int id) {
    host_ = HostThread(id);
    place_ = kRunning;
  }
  // The guest does not know that it traces this one, and is shown none of its stops.
  void leave_after_visit() { is_passing_ = true; }
  [[nodiscard]] bool has_left() const { return is_passing_ && place_ == kEnded; }
  void note_end() { place_ = kEnded; }

  // The host has stopped it with this status. Afterwards it either is_stopped(), or runs again. Returns false,
  // having done nothing, if only another thread can tell.
  bool handle_host_stop(int status);

  // While it is stopped.
  [[nodiscard]] Mailbox& mailbox() { return mailbox_; }
  // Only at the trap.
  void store_mailbox() const;
  [[nodiscard]] bool read_vectors(abi::XsaveArea& area) const;
  [[nodiscard]] bool write_vectors(const abi::XsaveArea& area);

  // The requests of those names.
  void set_options(uint32_t options);
  long resume(Resumption how, int signal);
  long detach(int signal);
  long listen();
  long interrupt();

  // Its memory has been written. If it runs, it is fetched.
  void note_write(Range range);

  int tracer_process = 0;
  int tracer_thread = 0;
  int taken_status = 0;                 // of a host stop that another of the tracer's threads has waited for
  uint64_t debug_status = 0xffff'0ff0;  // DR6, which nothing but the tracer changes

 private:
  enum Place : uint8_t {
    kRunning,
    kAtTrap,
    kInPlace,  // in a host stop from which it cannot be fetched
    kEnded,
  };

  // How far the fetching has got. The thread first gets a KICK, a plain SIGTRAP that never reaches it. If that
  // finds it in a call, the call is made again under the host's system-call stops, which show the kernel's own
  // result.
  enum Phase : uint8_t { kFree, kEntering, kLeaving, kComing };

  // A stop that waits for the thread to come to the trap.
  struct News {
    Reason reason;
    uint16_t status;
    uint32_t message = 0;
    SignalInfo info = {};
  };
  static constexpr size_t kMostNews = 8;

  [[nodiscard]] bool has_business() const {
    return news_count_ != 0 || wants_interrupt_ || needs_orders_ || !unnoted_write_.empty();
  }
  void set_host_options();
  void kick();
  void run_on(int signal = 0);
  void divert(HostRegisters& registers, long result);

  void sort_host_stop(int status, HostRegisters& registers);
  void handle_exec(const HostRegisters& registers, int former_id);
  void handle_call_stop(HostRegisters& registers);
  void handle_kick(HostRegisters& registers);
  void handle_signal(HostRegisters& registers, const siginfo_t& info);
  void handle_arrival(const HostRegisters& registers);

  bool hold(const News& news);
  std::optional<News> take_news();
  bool is_wanted(News& news) const;
  void show(const News& news);
  void show_in_place(const News& news, const HostRegisters& registers);

  int prepare_signal(int signal);
  void step_over_trap();
  int leave_trap(int signal, bool stays_traced);

  HostThread host_;
  RemoteLoader loader_;
  Place place_ = kRunning;
  Phase phase_ = kFree;
  int host_status_ = 0;
  // The host's registers at the trap, other than those that hold the mailbox.
  struct {
    uint64_t sp;
    uint64_t pc;
    uint64_t pstate;
  } trap_ = {};
  Mailbox mailbox_ = {};

  Orders orders_ = {};
  bool has_orders_ = false;  // or else the thread knows them better
  bool has_host_options_ = false;
  bool is_kicked_ = false;
  bool awaits_call_exit_ = false;  // the guest has seen the call's entry
  bool expects_stop_ = false;
  bool hides_interrupt_ = false;
  bool is_passing_ = false;

  // Its business at the trap.
  News news_[kMostNews] = {};
  size_t news_count_ = 0;
  bool wants_interrupt_ = false;
  bool needs_orders_ = false;
  Range unnoted_write_;
};

}  // namespace transom::os::ptrace
