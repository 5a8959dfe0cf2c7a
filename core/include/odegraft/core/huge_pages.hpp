#pragma once

#include <cstddef>

namespace odegraft {

/// Asks for huge pages under memory that is not yet in use, if there is room for any.
void prefer_huge_pages(void* data, std::size_t bytes);

/// reserve(), for what may be many megabytes. Faulting those in by small pages takes longer than
/// filling them.
template <class Container>
void reserve_large(Container& items, std::size_t count) {
  items.reserve(count);
  prefer_huge_pages(items.data(), count * sizeof(*items.data()));
}

}  // namespace odegraft
