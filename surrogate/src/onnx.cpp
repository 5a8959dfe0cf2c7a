#include <odegraft/core/text.hpp>
#include <odegraft/surrogate/surrogate.hpp>

#include <fmt/format.h>

#include <numbers>

#include "flow_map.hpp"
#include "linear_algebra.hpp"
#include "onnx_graph.hpp"

namespace odegraft {
namespace {

using Name = OnnxGraph::Name;

std::int64_t size_of(std::size_t count) { return static_cast<std::int64_t>(count); }

// The same steps as WindowBlock's and Trunk's, as ONNX operators.
class Exporter {
 public:
  Exporter(const FlowMap& map, const System& system) : map_(map), signature_(system.signature()) {}

  std::string model() {
    const std::int64_t states = std::ssize(signature_.states);
    const Name initial = g_.input("initial", {"batch", states}, "The states at the window's start");
    const Name coefficients =
        g_.apply("Reshape", {product(network(map_.branch, features(initial)), map_.mixing),
                             g_.integers({-1, size_of(map_.trunk.size), size_of(map_.modes())})});
    const Name change = product(g_.apply("MatMul", {trunk(), coefficients}), map_.basis);
    g_.output(g_.apply("Add", {as_axis(initial, 1), change}), "states", {"batch", "times", states},
              "The states at those times");

    std::vector<std::string> parameters = names_of(signature_.parameters);
    parameters.resize(signature_.named_parameters());
    return g_.model(
        "A DeepONet for one window. Its guard is not included, so it extrapolates without warning.",
        {{"window", fmt::format("{}", map_.window())},
         {"states", fmt::to_string(fmt::join(names_of(signature_.states), ","))},
         {"parameters", fmt::to_string(fmt::join(parameters, ","))}});
  }

 private:
  Name as_axis(const Name& x, std::int64_t axis) {
    return g_.apply("Unsqueeze", {x, g_.integers({axis})});
  }
  Name scaled(const Name& x, double centre, double scale) {
    return g_.apply("Div", {g_.apply("Sub", {x, g_.constant(centre)}), g_.constant(scale)});
  }

  // x m', with all but the last `skipped` columns of m.
  template <class T>
  Name product(const Name& x, const BasicMatrix<T>& m, std::size_t skipped = 0) {
    std::vector<float> values;
    for (std::size_t j = 0; j + skipped < m.columns(); ++j) {
      for (std::size_t i = 0; i < m.rows(); ++i) values.push_back(static_cast<float>(m[i][j]));
    }
    return g_.apply("MatMul",
                    {x, g_.constant({size_of(m.columns() - skipped), size_of(m.rows())}, values)});
  }

  Name layer(const Name& x, const Matrix& weights) {
    std::vector<float> biases(weights.rows());
    for (std::size_t i = 0; i < biases.size(); ++i) biases[i] = weights[i][weights.columns() - 1];
    return g_.apply("Add", {product(x, weights, 1), g_.constant({std::ssize(biases)}, biases)});
  }

  Name network(const Network& network, const Name& x) {
    Name hidden = x;
    for (std::size_t l = 0; l < network.depth(); ++l)
      hidden = g_.apply("Tanh", {layer(hidden, network.layers[l])});
    return layer(network.depth() > 0 ? g_.apply("Concat", {hidden, x}, 1) : x,
                 network.layers.back());
  }

  // The column of a variable. The tensor that holds it becomes an input when it is first needed.
  Name column(std::size_t variable, const Name& initial) {
    const std::size_t states = signature_.states.size();
    if (variable == Layout::time) {
      if (start_.empty()) start_ = g_.input("t0", {"batch", 1}, "The window's start");
      return start_;
    }
    if (variable > states && parameters_.empty()) {
      parameters_ = g_.input("parameters", {"batch", size_of(signature_.named_parameters())},
                             "Those that had no range in training are ignored");
    }
    return g_.apply("Gather",
                    {variable > states ? parameters_ : initial,
                     g_.integers({size_of(variable - 1 - (variable > states ? states : 0))})},
                    1);
  }

  Name quantity(const Encoder::Quantity& q, Name x) {
    if (q.shift) {
      const Name shifted = g_.apply("Add", {x, g_.constant(*q.shift)});
      const Name inside = g_.apply("Max", {shifted, g_.constant(std::abs(*q.shift) / 2)});
      x = g_.apply("Add", {g_.apply("Log", {inside}),
                           g_.apply("Div", {g_.apply("Sub", {shifted, inside}), inside})});
    }
    return scaled(x, q.centre, q.scale);
  }

  Name features(const Name& initial) {
    const Encoder& encoder = map_.encoder;
    std::vector<Name> parts;
    parts.reserve(encoder.quantities.size());
    for (const Encoder::Quantity& q : encoder.quantities)
      parts.push_back(quantity(q, column(q.variable, initial)));
    if (!parts.empty()) parts = {product(g_.apply("Concat", parts, 1), encoder.projection)};
    for (std::size_t i = 0; const Encoder::Sensors& sensors : encoder.inputs) {
      const Name values =
          g_.input("input." + signature_.inputs[i++].name, {"batch", size_of(sensors.count())},
                   "At evenly spaced times from the window's start to its end");
      parts.push_back(product(scaled(values, sensors.centre, sensors.scale), sensors.modes));
    }
    // With nothing to read, the branch still needs the batch's size.
    return parts.empty() ? g_.apply("Gather", {initial, g_.integers({})}, 1)
                         : g_.apply("Concat", parts, 1);
  }

  // Chebyshev's polynomials are cos(k acos x), which is three operators for any degree.
  Name polynomials(const Name& tau) {
    const std::size_t count = map_.trunk.size + 1;
    const auto angle = [&](std::size_t i) {
      return std::numbers::pi * (static_cast<double>(i) + 0.5) / static_cast<double>(count);
    };
    std::vector<double> taus(count);
    std::vector<float> degrees(count);
    for (std::size_t i = 0; i < count; ++i) {
      taus[i] = (1 + std::cos(angle(i))) / 2;
      degrees[i] = static_cast<float>(i);
    }
    const auto chebyshev = tabulate<double>(
        count, count, [&](auto i, auto k) { return std::cos(degrees[k] * angle(i)); });
    const Name x = g_.apply("Clip", {scaled(tau, 0.5, 0.5), g_.constant(-1), g_.constant(1)});
    return product(
        g_.apply("Cos", {g_.apply("Mul", {g_.apply("Acos", {x}),
                                          g_.constant({size_of(count)}, degrees)})}),
        transposed(least_squares(chebyshev, integrated_legendre(taus, map_.trunk.size))));
  }

  Name trunk() {
    const auto [window, knee] = map_.trunk.clock;
    const Name times =
        as_axis(g_.input("times", {"times"}, "From the window's start, and within it"), 1);
    const Name tau =
        map_.trunk.clock.is_logarithmic()
            ? scaled(g_.apply("Log", {scaled(times, -knee, knee)}), 0, std::log1p(window / knee))
            : scaled(times, 0, window);
    if (!map_.trunk.network) return polynomials(tau);
    return g_.apply("Mul",
                    {tau, network(*map_.trunk.network, scaled(tau, 0.5, 1.0 / trunk_input_span))});
  }

  const FlowMap& map_;
  const Signature& signature_;
  OnnxGraph g_;
  Name start_, parameters_;
};

}  // namespace

std::string Surrogate::to_onnx(const System& system) const {
  check_made_for(system);
  return Exporter(*map_, system).model();
}

}  // namespace odegraft
