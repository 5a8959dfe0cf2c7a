#pragma once

#include <protozero/pbf_writer.hpp>

#include <array>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

namespace odegraft {

/// Builds an ONNX model of float tensors, whose values are known by name. The numbers of the fields
/// are those in onnx.proto.
class OnnxGraph {
 public:
  using Name = std::string;
  using Shape = std::vector<std::variant<std::int64_t, std::string>>;  ///< A name is a free size.
  using Integers = std::vector<std::int64_t>;

  Name input(const Name& name, const Shape& shape, const std::string& meaning) {
    declare(11, name, shape, meaning);
    return name;
  }
  void output(const Name& value, const Name& name, const Shape& shape, const std::string& meaning) {
    add_node("Identity", {value}, name, {});
    declare(12, name, shape, meaning);
  }

  Name constant(const Integers& shape, std::span<const float> values) {
    return add_tensor(shape, float_type, std::as_bytes(values));
  }
  Name constant(double value) { return constant({}, std::array{static_cast<float>(value)}); }
  Name integers(const Integers& values) {
    return add_tensor({std::ssize(values)}, integer_type, std::as_bytes(std::span(values)));
  }

  Name apply(const std::string& op, const std::vector<Name>& operands,
             std::optional<std::int64_t> axis = {}) {
    Name result = fresh_name();
    add_node(op, operands, result, axis);
    return result;
  }

  [[nodiscard]] std::string model(const std::string& description,
                                  const std::map<std::string, std::string>& metadata) const {
    constexpr int ir_version = 7;
    constexpr int opset = 13;
    std::string graph = graph_;
    protozero::pbf_writer(graph).add_string(2, "surrogate");
    std::string bytes;
    protozero::pbf_writer model(bytes);
    model.add_int64(1, ir_version);
    model.add_string(2, "odegraft");
    model.add_string(6, description);
    model.add_message(7, graph);
    protozero::pbf_writer(model, 8).add_int64(2, opset);
    for (const auto& [key, value] : metadata) {
      protozero::pbf_writer entry(model, 14);
      entry.add_string(1, key);
      entry.add_string(2, value);
    }
    return bytes;
  }

 private:
  static constexpr int float_type = 1;
  static constexpr int integer_type = 7;

  Name fresh_name() { return std::to_string(++count_) + "'"; }

  Name add_tensor(const Integers& shape, int type, std::span<const std::byte> bytes) {
    protozero::pbf_writer graph(graph_);
    protozero::pbf_writer tensor(graph, 5);
    for (const std::int64_t size : shape) tensor.add_int64(1, size);
    Name name = fresh_name();
    tensor.add_int32(2, type);
    tensor.add_string(8, name);
    tensor.add_bytes(9, reinterpret_cast<const char*>(bytes.data()), bytes.size());
    return name;
  }

  void add_node(const std::string& op, const std::vector<Name>& operands, const Name& result,
                std::optional<std::int64_t> axis) {
    constexpr int integer_attribute = 2;
    protozero::pbf_writer graph(graph_);
    protozero::pbf_writer node(graph, 1);
    for (const Name& operand : operands) node.add_string(1, operand);
    node.add_string(2, result);
    node.add_string(4, op);
    if (!axis) return;
    protozero::pbf_writer attribute(node, 5);
    attribute.add_string(1, "axis");
    attribute.add_int64(3, *axis);
    attribute.add_enum(20, integer_attribute);
  }

  void declare(protozero::pbf_tag_type field, const Name& name, const Shape& shape,
               const std::string& meaning) {
    protozero::pbf_writer graph(graph_);
    protozero::pbf_writer value(graph, field);
    value.add_string(1, name);
    value.add_string(3, meaning);
    protozero::pbf_writer type(value, 2);
    protozero::pbf_writer tensor(type, 1);
    tensor.add_int32(1, float_type);
    protozero::pbf_writer sizes(tensor, 2);
    for (const auto& size : shape) {
      protozero::pbf_writer dimension(sizes, 1);
      size.index() == 0 ? dimension.add_int64(1, std::get<0>(size))
                        : dimension.add_string(2, std::get<1>(size));
    }
  }

  std::string graph_;
  std::size_t count_ = 0;
};

}  // namespace odegraft
