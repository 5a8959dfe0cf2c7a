#include <odegraft/core/error.hpp>
#include <odegraft/core/file.hpp>
#include <odegraft/surrogate/surrogate.hpp>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "flow_map.hpp"
#include "safetensors.hpp"

// The format is described in docs/formats.md. A change to it needs a new version and a migration.

template <class T>
struct nlohmann::adl_serializer<std::optional<T>> {
  static void to_json(json& j, const std::optional<T>& x) { j = x ? json(*x) : json(); }
  static void from_json(const json& j, std::optional<T>& x) {
    x = j.is_null() ? std::nullopt : std::optional(j.get<T>());
  }
};

namespace odegraft {

NLOHMANN_JSON_SERIALIZE_ENUM(Interpolation,
                             {{Interpolation::linear, "linear"}, {Interpolation::hold, "hold"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Range, low, high)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(InputProcess, mean, deviation, length_scale, sensors)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Case, t0, initial, parameters)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FieldProcess, variables, mean, deviation, length_scale, periodic,
                                   decay)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Domain, window, states, parameters, inputs, base, start, fields)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Encoder::Limit, variable, low, high, fixed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Encoder::Quantity, variable, centre, scale, shift)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Encoder::Sensors, centre, scale, low, high, interpolation,
                                   deviations)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Encoder, limits, quantities, inputs)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Clock, window, knee)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Trunk, clock, size)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Accuracy, mean, median, percentile_99, worst, rmse)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FlowMap, model, domain, encoder, trunk, sizes, accuracy,
                                   guard_factor, training_cost)

namespace {

constexpr const char* format_name = "odegraft-surrogate";
constexpr int format_version = 1;

// Calls visit(name, matrix) for each float tensor of a map, which may be const.
template <class Map, class Visit>
void for_each_matrix(Map& map, const Visit& visit) {
  visit("projection", map.encoder.projection);
  visit("mixing", map.mixing);
  for (std::size_t i = 0; i < map.encoder.inputs.size(); ++i) {
    visit(fmt::format("input.{}", i), map.encoder.inputs[i].modes);
  }
  for (std::size_t l = 0; l < map.branch.layers.size(); ++l) {
    visit(fmt::format("branch.{}", l), map.branch.layers[l]);
  }
  for (std::size_t l = 0; map.trunk.network && l < map.trunk.network->layers.size(); ++l) {
    visit(fmt::format("trunk.{}", l), map.trunk.network->layers[l]);
  }
}

Network blank_network(const TensorFile& file, std::string_view name) {
  Network network;
  while (file.floats.contains(fmt::format("{}.{}", name, network.layers.size()))) {
    network.layers.emplace_back();
  }
  return network;
}

FlowMap unpack(TensorFile file) {
  auto map = parse_json(file.metadata.at("description")).get<FlowMap>();
  map.fingerprint = std::stoull(file.metadata.at("fingerprint"), nullptr, 16);
  map.basis = std::move(file.doubles.at("basis"));
  map.branch = blank_network(file, "branch");
  if (file.floats.contains("trunk.0")) map.trunk.network = blank_network(file, "trunk");
  for_each_matrix(map,
                  [&](const std::string& name, Matrix& x) { x = std::move(file.floats.at(name)); });
  return map;
}

bool is_shaped(const Network& network, std::size_t inputs, std::size_t outputs) {
  if (network.layers.empty() || network.outputs() != outputs) return false;
  const std::size_t width = network.width();
  for (std::size_t l = 0; l < network.depth(); ++l) {
    const Matrix& layer = network.layers[l];
    if (layer.rows() != width || layer.columns() != (l == 0 ? inputs : width) + 1) return false;
  }
  return network.layers.back().columns() == width + inputs + 1;
}

// A checksum guards against accidents only, and the kernels trust these sizes.
bool is_consistent(const FlowMap& map, const Layout& layout) {
  const Encoder& encoder = map.encoder;
  const auto known = [&](const auto& x) { return x.variable < layout.input(0); };
  const auto sensed = [](const Encoder::Sensors& x) {
    return x.count() >= 2 && x.modes.rows() > 0 && x.deviations.size() == x.modes.rows();
  };
  return map.window() > 0 && map.window() == map.domain.window && map.modes() > 0 &&
         map.sizes.size() == layout.states && map.basis.rows() == layout.states &&
         encoder.inputs.size() == layout.inputs && std::ranges::all_of(encoder.inputs, sensed) &&
         std::ranges::all_of(encoder.limits, known) &&
         std::ranges::all_of(encoder.quantities, known) &&
         encoder.projection.columns() == encoder.quantities.size() && map.mixing.columns() > 0 &&
         map.trunk.size > 0 && map.trunk.size <= map.mixing.rows() &&
         map.mixing.rows() == map.trunk.size * map.modes() &&
         is_shaped(map.branch, encoder.features(), map.mixing.columns()) &&
         (!map.trunk.network || is_shaped(*map.trunk.network, 1, map.trunk.size));
}

}  // namespace

void Surrogate::save(const std::filesystem::path& path) const { write_file(path, to_bytes()); }

Surrogate Surrogate::load(const std::filesystem::path& path, const System& system) {
  return from_bytes(read_file(path), system, path.string());
}

std::string Surrogate::to_bytes() const {
  TensorFile file{{{"format", format_name},
                   {"version", std::to_string(format_version)},
                   {"fingerprint", fmt::format("{:016x}", map_->fingerprint)},
                   {"description", nlohmann::json(*map_).dump(
                                       -1, ' ', false, nlohmann::json::error_handler_t::replace)}}};
  file.doubles["basis"] = map_->basis;
  for_each_matrix(*map_, [&](const std::string& name, const Matrix& x) { file.floats[name] = x; });
  return encode_tensors(file);
}

Surrogate Surrogate::from_bytes(std::string_view bytes, const System& system,
                                const std::string& origin) {
  try {
    TensorFile file = decode_tensors(bytes);
    if (file.metadata["format"] != format_name) throw std::runtime_error("it is of another format");
    if (std::stoi(file.metadata["version"]) > format_version) {
      throw InputError(fmt::format(
          "{}: A later release of odegraft wrote this file. Upgrade to read it.", origin));
    }
    auto map = std::make_shared<FlowMap>(unpack(std::move(file)));
    if (map->fingerprint != system.fingerprint()) {
      throw InputError(
          fmt::format("{}: This surrogate was trained for other equations than these, "
                      "in a model called '{}'. Train one for this model.",
                      origin, map->model));
    }
    if (!is_consistent(*map, system.layout())) {
      throw std::runtime_error("its parts do not fit together");
    }
    check(map->domain, system);
    return Surrogate(std::move(map));
  } catch (const InputError&) {
    throw;
  } catch (const std::exception& error) {
    throw InputError(
        fmt::format("{}: This is not a surrogate file, or it is damaged: {}. Copy it "
                    "again, or train again.",
                    origin, error.what()));
  }
}

}  // namespace odegraft
