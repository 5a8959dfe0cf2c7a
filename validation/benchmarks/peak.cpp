#include "peak.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "peak.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace odegraft::bench::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

float spin(std::size_t count) {
  constexpr std::size_t chains = 12;
  const hn::ScalableTag<float> d;
  const auto step = hn::Set(d, 1 / static_cast<float>(count));
  hn::Vec<decltype(d)> sums[chains];
  for (std::size_t c = 0; c < chains; ++c) sums[c] = hn::Set(d, static_cast<float>(c));
  for (std::size_t i = 0; i < count; i += chains * hn::Lanes(d)) {
    for (auto& sum : sums) sum = hn::MulAdd(sum, step, step);
  }
  auto total = hn::Zero(d);
  for (const auto& sum : sums) total = total + sum;
  return hn::GetLane(total);
}

}  // namespace odegraft::bench::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace odegraft::bench {

HWY_EXPORT(spin);

float multiply_adds_at_peak(std::size_t count) { return HWY_DYNAMIC_DISPATCH(spin)(count); }

}  // namespace odegraft::bench
#endif
