#include "safetensors.hpp"

#include <fmt/format.h>
#include <boost/crc.hpp>
#include <nlohmann/json.hpp>

#include <bit>
#include <cstring>

namespace odegraft {
namespace {

using nlohmann::json;

static_assert(std::endian::native == std::endian::little, "safetensors is little-endian");

constexpr std::size_t length_bytes = sizeof(std::uint64_t);
constexpr std::size_t largest_header = 100'000'000;  // The format's own limit.

template <class T>
std::string packed(const BasicMatrix<T>& matrix) {
  std::string bytes;
  for (std::size_t i = 0; matrix.columns() > 0 && i < matrix.rows(); ++i) {
    bytes.append(reinterpret_cast<const char*>(matrix[i]), matrix.columns() * sizeof(T));
  }
  return bytes;
}

template <class T>
BasicMatrix<T> unpacked(const json& entry, std::string_view data) {
  const auto [rows, columns] = entry.at("shape").get<std::array<std::uint32_t, 2>>();
  const auto [begin, end] = entry.at("data_offsets").get<std::array<std::size_t, 2>>();
  if (begin > end || end > data.size() ||
      (end - begin) / sizeof(T) != std::size_t{rows} * columns) {
    throw std::runtime_error("it is shorter than its header says");
  }
  BasicMatrix<T> matrix(rows, columns);
  for (std::size_t i = 0; columns > 0 && i < rows; ++i) {
    std::memcpy(matrix[i], &data[begin + i * columns * sizeof(T)], columns * sizeof(T));
  }
  return matrix;
}

// Doubles first, so that every tensor is aligned.
template <class Visit>
void for_each_tensor(const TensorFile& file, const Visit& visit) {
  for (const auto& [name, matrix] : file.doubles) visit(name, "F64", matrix);
  for (const auto& [name, matrix] : file.floats) visit(name, "F32", matrix);
}

std::string checksum(const TensorFile& file) {
  boost::crc_32_type crc;
  const auto add = [&](const std::string& text) {
    crc.process_bytes(text.c_str(), text.size() + 1);
  };
  for (const auto& [key, value] : file.metadata) {
    if (key != "checksum") add(fmt::format("{}={}", key, value));
  }
  for_each_tensor(file, [&](const std::string& name, const char*, const auto& matrix) {
    add(fmt::format("{}[{},{}]", name, matrix.rows(), matrix.columns()));
    add(packed(matrix));
  });
  return fmt::format("{:08x}", crc.checksum());
}

}  // namespace

std::string encode_tensors(const TensorFile& file) {
  json header{{"__metadata__", file.metadata}};
  header["__metadata__"]["checksum"] = checksum(file);
  std::string data;
  for_each_tensor(file, [&](const std::string& name, const char* type, const auto& matrix) {
    const std::size_t begin = data.size();
    data += packed(matrix);
    header[name] = {{"dtype", type},
                    {"shape", {matrix.rows(), matrix.columns()}},
                    {"data_offsets", {begin, data.size()}}};
  });
  std::string text = header.dump();
  text.resize(round_up(text.size(), length_bytes), ' ');
  const auto length = std::bit_cast<std::array<char, length_bytes>>(std::uint64_t{text.size()});
  return std::string(length.begin(), length.end()) + text + data;
}

json parse_json(std::string_view text) {
  constexpr int deepest = 16;
  json parsed = json::parse(
      text,
      [](int depth, auto, auto&) {
        if (depth > deepest) throw std::runtime_error("its header is nested too deeply");
        return true;
      },
      false);
  if (parsed.is_discarded()) throw std::runtime_error("its header is not JSON");
  return parsed;
}

TensorFile decode_tensors(std::string_view bytes) {
  std::uint64_t length = 0;
  std::memcpy(&length, bytes.data(), std::min(length_bytes, bytes.size()));
  if (bytes.size() <= length_bytes ||
      length > std::min(largest_header, bytes.size() - length_bytes)) {
    throw std::runtime_error("it has no whole safetensors header");
  }
  const json header = parse_json(bytes.substr(length_bytes, length));
  if (!header.is_object() || !header.contains("__metadata__")) {
    throw std::runtime_error("its header is not one of odegraft's");
  }
  const std::string_view data = bytes.substr(length_bytes + length);
  TensorFile file;
  std::size_t used = 0;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") {
      entry.get_to(file.metadata);
      continue;
    }
    used += entry.at("data_offsets").at(1).get<std::size_t>() -
            entry["data_offsets"][0].get<std::size_t>();
    if (used > data.size()) throw std::runtime_error("it is shorter than its header says");
    if (entry.at("dtype") == "F64") {
      file.doubles[name] = unpacked<double>(entry, data);
    } else if (entry["dtype"] == "F32") {
      file.floats[name] = unpacked<float>(entry, data);
    }
  }
  if (used != data.size() || file.metadata["checksum"] != checksum(file)) {
    throw std::runtime_error("its checksum does not match");
  }
  return file;
}

}  // namespace odegraft
