#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace odegraft {

inline constexpr std::size_t largest_file = std::size_t{1} << 31;

/// The file's bytes. Throws InputError.
std::string read_file(const std::filesystem::path& path);

/// Writes the file whole or not at all: after a kill or a full disk an earlier one is intact.
/// Throws OutputError.
void write_file(const std::filesystem::path& path, std::string_view bytes);

/// Throws InputError if write_file() is bound to fail, so that long work need not be lost.
void check_writable(const std::filesystem::path& path);

}  // namespace odegraft
