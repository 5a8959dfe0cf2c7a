#include "run.hpp"

#include <odegraft/core/error.hpp>
#include <odegraft/core/file.hpp>

#include <algorithm>

#include "json.hpp"
#include "progress_bar.hpp"

namespace odegraft::cli {
namespace {

using commands::Arguments;
using commands::Exit;
using commands::Result;

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw OutputError(
        "Standard output cannot be written: " + std::generic_category().message(errno) + ".");
  }
}

void note(std::string_view text) { fmt::print(stderr, "{}\n", text); }

// Before the work, so that none is lost. Only a fitted model may take the place of its source.
void check_outputs(const Arguments& x) {
  std::vector<std::filesystem::path> written;
  for (const std::string* output : {&x.output, &x.rejected, &x.extra, &x.report}) {
    if (output->empty()) continue;
    check_writable(*output);
    const std::string model = x.command == commands::fit && output == &x.output ? "" : x.model;
    for (const std::string& input : {model, x.table, x.surrogate, x.held_out, x.direct}) {
      if (std::error_code missing; std::filesystem::equivalent(input, *output, missing))
        throw InputError(input + ": Writing here would destroy an input. Name another file.");
    }
    const auto path = std::filesystem::absolute(*output).lexically_normal();
    if (std::ranges::count(written, path) > 0 && path.parent_path() != "/dev")
      throw InputError(*output + ": Two results would be written here. Name a file for each.");
    written.push_back(path);
  }
}

// Results go to standard output, and all else to standard error.
void print_summary(const Arguments& x, const Result& result) {
  const bool summary_is_result = !result.table && !result.surrogate && result.onnx.empty();
  if (!summary_is_result && !result.summary.empty()) note(result.summary);
  if (!result.table && x.json) print(result.json);
  if (summary_is_result && !x.json) print(result.verdict + "\n\n" + result.summary + "\n");
  for (const std::string& warning : result.warnings) note("warning: " + warning);
  for (const std::string& error : result.errors) note("error: " + error);
}

void write_outputs(const Arguments& x, const Result& result) {
  if (result.table) {
    const std::string text = x.json ? to_json(*result.table) : result.table->csv(x.solver.threads);
    if (x.output.empty()) print(text);
    if (!x.output.empty() && result.status == Exit::done) write_file(x.output, text);
  } else if (!result.onnx.empty()) {
    write_file(x.output, result.onnx);
  } else if (result.surrogate) {
    result.surrogate->save(x.output);
  } else if (!x.output.empty()) {
    if (result.fitted_model.empty()) note(x.output + " was not written.");
    if (!result.fitted_model.empty()) write_file(x.output, result.fitted_model);
  }
  if (!x.rejected.empty()) write_file(x.rejected, result.rejected);
  if (!x.extra.empty() && result.extra) write_file(x.extra, result.extra->csv(x.solver.threads));
  if (!x.report.empty()) write_file(x.report, commands::html_report(result));
}

// All processes have the same result, so one delivers it.
Exit deliver(Arguments arguments) {
  const bool speaks = arguments.processes->rank() == 0;
  check_outputs(arguments);
  ProgressBar bar(speaks);
  if (speaks) arguments.note = note;
  arguments.progress = [&](double fraction, std::string_view text) {
    return bar.update(fraction, text);
  };
  const Result result = commands::perform(arguments);
  bar.finish();
  if (speaks) {
    print_summary(arguments, result);
    write_outputs(arguments, result);
  }
  return result.status;
}

}  // namespace

int run(int count, const char* const* words, const Processes& processes) {
  const auto complain = [](const char* message, Exit status) {
    std::fprintf(stderr, "error: %s\n", message);
    return static_cast<int>(status);
  };
  try {
    const auto parsed = commands::parse_arguments({words + 1, words + count}, processes);
    if (const auto* arguments = std::get_if<Arguments>(&parsed))
      return static_cast<int>(deliver(*arguments));
    const auto& [text, status] = std::get<commands::Help>(parsed);
    std::fputs(text.c_str(), status == Exit::done ? stdout : stderr);
    return static_cast<int>(status);
  } catch (const InputError& error) {
    return complain(error.what(), Exit::bad_input);
  } catch (const OutputError& error) {
    return complain(error.what(), Exit::bad_input);
  } catch (const std::bad_alloc&) {
    return complain("There is not enough memory. Ask for fewer times or cases.",
                    Exit::numerical_failure);
  } catch (const std::exception& error) {
    return complain(error.what(), Exit::numerical_failure);
  }
}

}  // namespace odegraft::cli
