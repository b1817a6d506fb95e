// Ctrl-Z reaches Tally as well as the program, and a program cannot run while its tracer is stopped. An editor could
// then not restore the terminal, and would stop itself only after `fg`, unseen by the shell. So while this object
// lasts, Tally stops when the launched process has.
#pragma once

#include <csignal>
#include <cstdint>
#include <optional>

namespace tally::replay {

class Suspension {
 public:
  Suspension();
  Suspension(const Suspension&) = delete;
  Suspension& operator=(const Suspension&) = delete;
  ~Suspension();

  // To be called now and then. `signal` is the one that has stopped the launched process, or 0. The other processes get
  // a moment to tidy up too, unless `is_idle` says that none can go on. If Tally stops, this returns after SIGCONT.
  void follow(int signal, bool is_idle);

 private:
  struct sigaction previous_{};
  std::optional<uint64_t> due_;
  bool has_followed_ = false;  // the present stop
};

}  // namespace tally::replay
