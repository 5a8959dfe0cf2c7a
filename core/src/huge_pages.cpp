#include <odegraft/core/huge_pages.hpp>

#include <sys/mman.h>

#include <memory>

namespace odegraft {

void prefer_huge_pages(void* data, std::size_t bytes) {
  constexpr std::size_t page = 1 << 21;
  if (std::align(page, page, data, bytes) != nullptr)
    madvise(data, bytes - bytes % page, MADV_HUGEPAGE);
}

}  // namespace odegraft
