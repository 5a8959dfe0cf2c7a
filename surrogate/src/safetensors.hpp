#pragma once

#include <nlohmann/json_fwd.hpp>

#include <map>
#include <string>
#include <string_view>

#include "matrix.hpp"

namespace odegraft {

/// The contents of a safetensors file of matrices.
struct TensorFile {
  std::map<std::string, std::string> metadata;
  std::map<std::string, Matrix> floats;
  std::map<std::string, DoubleMatrix> doubles;
};

/// The metadata gains "checksum": the CRC-32 of the other metadata, and of each tensor's name,
/// shape and bytes.
std::string encode_tensors(const TensorFile& file);

/// Throws std::exception if it is not JSON, or is nested beyond reason.
nlohmann::json parse_json(std::string_view text);

/// Throws std::exception, saying what is wrong, unless the file is whole.
TensorFile decode_tensors(std::string_view bytes);

}  // namespace odegraft
