#pragma once

#include <odegraft/core/processes.hpp>

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace odegraft {

/// Carries values between processes of one program. The same call packs them on the sender and
/// overwrites them on the receivers.
class Parcel {
 public:
  explicit Parcel(std::string& sent) : sent_(&sent) {}
  explicit Parcel(std::string_view received) : received_(received) {}

  /// Takes plain values, spans of them, and vectors or strings of them, which are resized.
  template <class... Values>
  void operator()(Values&&... values) {
    (carry(values), ...);
  }

 private:
  template <class T>
  void carry(T& value) {
    if constexpr (requires { value.resize(0); }) {
      std::size_t size = value.size();
      carry(size);
      value.resize(size);
    }
    if constexpr (requires { value.data(); }) {
      static_assert(std::is_trivially_copyable_v<typename T::value_type>);
      carry_bytes(value.data(), value.size() * sizeof(*value.data()));
    } else {
      static_assert(std::is_trivially_copyable_v<T>);
      carry_bytes(&value, sizeof(value));
    }
  }
  void carry_bytes(void* data, std::size_t size);

  std::string* sent_ = nullptr;
  std::string_view received_;
};

namespace detail {
void spread(const Processes& processes, std::size_t count, std::size_t least,
            const std::function<void(std::size_t, std::size_t)>& work,
            const std::function<void(std::size_t, Parcel&)>& result);
}

/// Shares out `count` items. Each process calls work(first, count) for its own, which are at least
/// `least` unless there are fewer in all; then result(i, parcel) carries item i to all the others.
/// If any process's work throws, all of them throw.
template <class Work, class Result>
void spread(const Processes& processes, std::size_t count, std::size_t least, const Work& work,
            const Result& result) {
  if (processes.size() == 1) return work(std::size_t{0}, count);
  detail::spread(processes, count, least, std::cref(work), std::cref(result));
}

}  // namespace odegraft
