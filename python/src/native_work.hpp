#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

namespace odegraft::python {

/// While one of these lives, other Python threads run, and on the main thread Ctrl-C raises a flag.
/// Python's own handler would wait until the work was over.
class NativeWork {
 public:
  explicit NativeWork(std::atomic<bool>& interrupted) {
    interrupted = false;
    if (!on_main_thread()) return;
    flag_ = &interrupted;
    struct sigaction ours{};
    ours.sa_handler = [](int) { *flag_ = true; };
    sigaction(SIGINT, &ours, &pythons_);
    if (pythons_.sa_handler == SIG_IGN) sigaction(SIGINT, &pythons_, nullptr);
  }
  NativeWork(const NativeWork&) = delete;
  NativeWork& operator=(const NativeWork&) = delete;

  ~NativeWork() {
    if (on_main_thread()) sigaction(SIGINT, &pythons_, nullptr);
  }

 private:
  static bool on_main_thread() {
    thread_local const bool is_main = gettid() == getpid();
    return is_main;
  }

  static inline std::atomic<std::atomic<bool>*> flag_;
  struct sigaction pythons_{};
  nanobind::gil_scoped_release without_gil_;
};

}  // namespace odegraft::python
