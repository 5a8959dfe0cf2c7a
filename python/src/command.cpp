#include <odegraft/core/error.hpp>

#include <chrono>

#include "arguments.hpp"
#include "bindings.hpp"
#include "json.hpp"
#include "native_work.hpp"

namespace odegraft::python {
namespace {

using commands::Result;
using commands::ResultTable;

// One of the command line's commands, done on texts and surrogates in place of files. Its result's
// charts point back to it, so it does not move.
class Command : public Result {
 public:
  Command(std::vector<std::string> words, std::map<std::string, std::string> texts,
          std::map<std::string, Surrogate> surrogates, const Dense<1>& times,
          const nb::callable& progress) {
    auto parsed = commands::parse_arguments(std::move(words));
    if (const auto* help = std::get_if<commands::Help>(&parsed))
      throw InputError(help->text.substr(0, help->text.find('\n')));
    auto& arguments = std::get<commands::Arguments>(parsed);
    arguments.texts = std::move(texts);
    arguments.surrogates = std::move(surrogates);
    if (times.size() > 0) arguments.times = std::vector(times.data(), times.data() + times.size());
    arguments.solver.interruption = &interrupted_;
    arguments.note = [this](std::string_view text) { notes.emplace_back(text); };
    arguments.progress = [this, &progress](double fraction, std::string_view text) {
      show(progress, fraction, text);
      return !interrupted_;
    };
    const NativeWork work(interrupted_);
    Result::operator=(commands::perform(arguments));
    was_interrupted = interrupted_;
  }

  // The charts as JSON, and the HTML report. They come together since charts may need many solves.
  std::tuple<std::string, std::string> draw() {
    const NativeWork work(interrupted_);
    const commands::Charts drawn = charts(*this);
    Result page = *this;
    page.charts = [&](const Result&) { return commands::Charts(drawn); };
    return {commands::to_json(drawn), commands::html_report(page)};
  }

  std::vector<std::string> notes;
  bool was_interrupted = false;

 private:
  using Clock = std::chrono::steady_clock;

  // Seldom, since taking the GIL may have to wait.
  void show(const nb::callable& progress, double fraction, std::string_view text) {
    if (Clock::now() < next_update_.load()) return;
    next_update_ = Clock::now() + std::chrono::milliseconds(100);
    const nb::gil_scoped_acquire gil;
    progress(fraction, std::string(text));
  }

  std::atomic<bool> interrupted_ = false;
  std::atomic<Clock::time_point> next_update_ = Clock::now() + std::chrono::seconds(1);
};

// Each experiment's name and rows.
nb::list parts_of(const ResultTable& table) {
  nb::list parts;
  for (const auto& [name, values] : table.parts)
    parts.append(nb::make_tuple(name, array_of(values)));
  return parts;
}

}  // namespace

void bind_command(nb::module_& module) {
  module.def("csv", [](std::vector<std::string> header, const Dense<2>& rows) {
    return ResultTable{std::move(header), {{"", {rows.data(), rows.data() + rows.size()}}}}.csv();
  });
  nb::class_<ResultTable>(module, "Table")
      .def_ro("header", &ResultTable::header)
      .def("parts", parts_of);
  nb::class_<Result>(module, "Result")
      .def_ro("verdict", &Result::verdict)
      .def_ro("summary", &Result::summary)
      .def_ro("warnings", &Result::warnings)
      .def_ro("errors", &Result::errors)
      .def_prop_ro("ok", [](const Result& x) { return x.status == commands::Exit::done; })
      .def_ro("table", &Result::table)
      .def_ro("json", &Result::json)
      .def_ro("extra", &Result::extra)
      .def_ro("surrogate", &Result::surrogate)
      .def_ro("fitted_model", &Result::fitted_model)
      .def_ro("rejected", &Result::rejected);
  nb::class_<Command, Result>(module, "Command")
      .def(nb::init<std::vector<std::string>, std::map<std::string, std::string>,
                    std::map<std::string, Surrogate>, const Dense<1>&, const nb::callable&>())
      .def_ro("notes", &Command::notes)
      .def_ro("was_interrupted", &Command::was_interrupted)
      .def("draw", &Command::draw);
}

}  // namespace odegraft::python
