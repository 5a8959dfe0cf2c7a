#include <odegraft/core/random.hpp>

#include <boost/random/normal_distribution.hpp>

namespace odegraft {

// Boost's, since the standard leaves the algorithm, and so the numbers, to each library.
double Random::normal() { return boost::random::normal_distribution<double>()(*this); }

}  // namespace odegraft
