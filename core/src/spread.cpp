#include <odegraft/core/error.hpp>
#include <odegraft/core/spread.hpp>

#include <algorithm>

namespace odegraft {
namespace {

enum class Fault : char { none, input, other };

}  // namespace

void Parcel::carry_bytes(void* data, std::size_t size) {
  if (size == 0) return;
  if (sent_ != nullptr) {
    sent_->append(static_cast<const char*>(data), size);
  } else {
    received_.remove_prefix(received_.copy(static_cast<char*>(data), size));
  }
}

void detail::spread(const Processes& processes, std::size_t count, std::size_t least,
                    const std::function<void(std::size_t, std::size_t)>& work,
                    const std::function<void(std::size_t, Parcel&)>& result) {
  const std::size_t workers = std::clamp<std::size_t>(count / least, 1, processes.size());
  const auto first_of = [&](std::size_t rank) { return count * std::min(rank, workers) / workers; };
  Fault fault = Fault::none;
  std::string message;
  const auto carry_share = [&](std::size_t rank, Parcel& parcel) {
    parcel(fault, message);
    for (std::size_t i = first_of(rank); fault == Fault::none && i < first_of(rank + 1); ++i) {
      result(i, parcel);
    }
  };

  const std::size_t own = processes.rank();
  try {
    if (own < workers) work(first_of(own), first_of(own + 1) - first_of(own));
  } catch (const std::exception& error) {
    fault = dynamic_cast<const InputError*>(&error) != nullptr ? Fault::input : Fault::other;
    message = error.what();
  }
  std::string bytes;
  Parcel outgoing(bytes);
  carry_share(own, outgoing);

  bytes = processes.gather(bytes);
  Parcel incoming{std::string_view(bytes)};
  for (std::size_t rank = 0; rank < processes.size(); ++rank) {
    carry_share(rank, incoming);
    if (fault == Fault::input) throw InputError(message);
    if (fault == Fault::other) throw std::runtime_error(message);
  }
}

}  // namespace odegraft
