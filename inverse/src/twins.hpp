#pragma once

#include "search.hpp"
#include "uncertainty.hpp"

namespace odegraft {

/// Looks among a search's other results for optima that fit within the intervals' threshold, and
/// yet lie beyond the best one's linearisation. They become the calibration's twins. Those that the
/// summary's intervals leave out also become its alternatives and branches.
void add_twins(LocalFit& local, const FitProblem& problem, const SearchResult& found,
               const Optimum& best, const Uncertainty& uncertainty, FitSummary& summary);

}  // namespace odegraft
