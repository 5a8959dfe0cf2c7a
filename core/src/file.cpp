#include <odegraft/core/error.hpp>
#include <odegraft/core/file.hpp>
#include <odegraft/core/huge_pages.hpp>

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <random>
#include <system_error>

namespace odegraft {
namespace {

namespace fs = std::filesystem;

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

std::string last_error() { return std::generic_category().message(errno); }

bool put(const File& file, std::string_view bytes) {
  return file && std::fwrite(bytes.data(), 1, bytes.size(), file.get()) == bytes.size() &&
         std::fflush(file.get()) == 0;
}

}  // namespace

std::string read_file(const fs::path& path) {
  const auto refuse = [&](std::string_view cause) {
    return InputError(fmt::format("{}: cannot be read: {}.", path.string(), cause));
  };
  const File file(std::fopen(path.c_str(), "rb"), std::fclose);
  if (!file) throw refuse(last_error());
  std::error_code no_size;  // A pipe has none.
  const auto size = fs::file_size(path, no_size);
  std::string bytes;
  if (!no_size && size <= largest_file) reserve_large(bytes, size);
  std::array<char, 1 << 16> block{};
  while (const std::size_t count = std::fread(block.data(), 1, block.size(), file.get())) {
    if ((no_size ? bytes.size() : size) > largest_file) throw refuse("it is larger than 2 GiB");
    bytes.append(block.data(), count);
  }
  if (std::ferror(file.get()) != 0) throw refuse(last_error());
  return bytes;
}

void write_file(const fs::path& path, std::string_view bytes) {
  const auto failure = [&](const std::string& cause) {
    return OutputError(fmt::format("{}: cannot be written: {}.", path.string(), cause));
  };
  std::error_code ignored;
  const fs::file_status old = fs::status(path, ignored);
  // A device or a pipe must not be replaced, nor the file that /dev/stdout happens to lead to.
  const fs::path folder = path.parent_path();
  if (fs::exists(old) &&
      (!fs::is_regular_file(old) || folder == "/dev" || folder.filename() == "fd")) {
    if (!put(File(std::fopen(path.c_str(), "ab"), std::fclose), bytes)) throw failure(last_error());
    return;
  }
  const fs::path target = fs::exists(old) ? fs::canonical(path) : path;  // Through any link.
  const std::string draft = fmt::format("{}.{:08x}.part", target.string(), std::random_device()());
  const File file(std::fopen(draft.c_str(), "wbx"), std::fclose);
  if (file && fs::exists(old)) fs::permissions(draft, old.permissions(), ignored);
  if (!put(file, bytes) || fsync(fileno(file.get())) != 0 ||
      std::rename(draft.c_str(), target.c_str()) != 0) {
    const std::string cause = last_error();
    if (file) fs::remove(draft, ignored);
    throw failure(cause);
  }
}

void check_writable(const fs::path& path) {
  std::error_code ignored;
  if (path.empty() || fs::is_directory(path, ignored)) {
    throw InputError(
        fmt::format("'{}' is not a file's name. Name the file to write.", path.string()));
  }
  const fs::path folder = path.has_parent_path() ? path.parent_path() : ".";
  if (access((fs::exists(path, ignored) ? path : folder).c_str(), W_OK) != 0) {
    throw InputError(fmt::format("{}: cannot be written: {}.", path.string(), last_error()));
  }
}

}  // namespace odegraft
