#include <odegraft/core/csv_writer.hpp>
#include <odegraft/core/file.hpp>
#include <odegraft/core/table.hpp>

#include <sys/wait.h>
#include <nlohmann/json.hpp>

#include "test_support.hpp"

namespace odegraft {
namespace {

using nlohmann::json;
using testing::DoubleNear;
using testing::Each;
using testing::ElementsAre;

// Runs the program in a folder of its own, which holds affine.toml and a ramp in u.csv.
class Cli : public testing::Test {
 protected:
  struct Result {
    int status;
    std::string out, err;
  };

  void SetUp() override {
    put("affine.toml", example_model("affine").source);
    put("u.csv", "t,u\n0,0\n1,2\n");
  }

  void put(const std::string& name, const std::string& text) { write_file(folder_ / name, text); }
  std::string get(const std::string& name) { return read_file(folder_ / name); }

  Result run(const std::string& arguments, const std::string& prefix = "") {
    const std::string command = "cd '" + folder_ / "" + "' && " + prefix +
                                " '" ODEGRAFT_PROGRAM "' " + arguments + " >stdout 2>stderr";
    const int status = std::system(command.c_str());
    return {WEXITSTATUS(status), get("stdout"), get("stderr")};
  }

  std::string output(const std::string& arguments) {
    const Result result = run(arguments);
    EXPECT_EQ(result.status, 0) << arguments << "\n" << result.err;
    return result.out;
  }

  std::string complaint(const std::string& arguments) {
    const Result result = run(arguments);
    EXPECT_EQ(result.status, 2) << arguments;
    EXPECT_EQ(result.out, "");
    return result.err;
  }

 private:
  ScratchFolder folder_;
};

TEST_F(Cli, SolvesExperimentsIntoCsv) {
  put("runs.csv", "run,time,u,b\n=x,0,0,1\n=x,1,2,\ny,0,4,0\ny,1,4,\n");
  const Table table(output(
      "solve --set s=1 affine.toml --times 0.1:0.1:0.3 --input runs.csv --column experiment=run"));
  EXPECT_THAT(table.header(), ElementsAre("experiment", "t", "s"));
  EXPECT_EQ(table.text(0, 0), "'=x");
  EXPECT_EQ(table.text(2, 1), "0.3");
  EXPECT_NEAR(table.numbers(2)[2], 1.345, 1e-12);
  EXPECT_NEAR(table.numbers(2)[5], 1.6, 1e-12);
  EXPECT_NEAR(json::parse(output("solve affine.toml --times 2 --set u=1 --json"))["s"][0], 2,
              1e-12);
}

TEST_F(Cli, FitsEachExperimentAndThenPredictsAndScoresThem) {
  put("m.toml",
      "[states]\nx = { initial = 0, rate = 'k' }\n[parameters]\nk = { value = 1, min = 0 }");
  put("d.csv", "experiment,t,x\na,1,3.01\na,2,4.98\na,3,7.01\nb,1,6.99\nb,2,9.02\nb,3,10.99\n");
  const json fit =
      json::parse(output("fit m.toml d.csv --fit k --each x --samples 100 --draws draws.csv --test "
                         "d.csv -o f.toml --json"));
  EXPECT_NEAR(fit["parameters"]["x[b]"]["value"], 5, 1e-6);
  EXPECT_NEAR(fit["parameters"]["k"]["posterior"]["mean"], 2, 0.01);
  EXPECT_LT(fit["correlations"]["k"]["x[a]"], -0.8);
  EXPECT_NEAR(fit["held_out"]["x"]["rmse"], std::sqrt(2e-4), 1e-6);
  EXPECT_THAT(Table(get("draws.csv")).header(), ElementsAre("step", "chain", "k", "x[a]", "x[b]"));

  put("plan.csv", "experiment,t\nb,4\nnew,4\n");
  const Table band(output("solve f.toml --input plan.csv --band curve"));
  EXPECT_THAT(band.numbers(2), ElementsAre(DoubleNear(13, 1e-6), DoubleNear(11, 1e-6)));
  EXPECT_THAT(band.numbers(3), ElementsAre(DoubleNear(12.93, 0.03), testing::Lt(7)));
  EXPECT_THAT(complaint("solve m.toml --times 1 --band curve"), mentions("fitted model"));
}

TEST_F(Cli, AFittedModelKeepsWhatTheTableSet) {
  put("m.toml",
      "[states]\nx = { initial = 0, rate = 'k*c' }\n[parameters]\nk = { value = 1, fit = true }\nc "
      "= 1");
  const auto at_one = [&](const std::string& options, bool warns) {
    const Result result = run("solve f.toml --times 1 --json " + options);
    EXPECT_EQ(result.err.find("'c' differed") != std::string::npos, warns) << options;
    return json::parse(result.out)["x"][0].get<double>();
  };
  put("same.csv", "t,x,c\n1,6,3\n2,12,\n");
  put("test.csv", "t,x\n3,18\n");
  const json fit = json::parse(output("fit m.toml same.csv --test test.csv -o f.toml --json"));
  EXPECT_LT(fit["held_out"]["x"]["rmse"], 1e-6);
  EXPECT_NEAR(at_one("", false), 6, 1e-6);

  put("each.csv", "experiment,t,x,c\na,1,6,3\nb,1,10,5\n");
  put("plan.csv", "experiment,t\nb,1\n");
  output("fit m.toml each.csv -o f.toml");
  EXPECT_NEAR(at_one("", true), 6, 1e-6);
  EXPECT_NEAR(at_one("--input plan.csv", false), 10, 1e-6);
  EXPECT_NEAR(at_one("--input plan.csv --set c=4", false), 8, 1e-6);
}

TEST_F(Cli, ShowsATwinAndKeepsItThroughASecondFit) {
  put("m.toml",
      "[states]\nx = { initial = 0, rate = 'k' }\n[parameters]\nk = { value = 1, fit = true "
      "}\n[outputs]\ny = '(k - 2)^2'");
  put("d.csv", "t,y\n1,1.01\n2,0.99\n3,1\n");
  EXPECT_THAT(output("fit m.toml d.csv -o f.toml"), mentions("\n  or "));
  const json fit = json::parse(output("fit f.toml d.csv -o f.toml --json"));
  EXPECT_NEAR(fit["parameters"]["k"]["or"][0]["value"], 3, 1e-3);
  const std::string solve = "solve f.toml --times 1 --band curve --json";
  EXPECT_NEAR(json::parse(output(solve))["x_upper"][0], 3.01, 0.01);
  EXPECT_NEAR(json::parse(output(solve + " --set k=0"))["x_upper"][0], 0, 0.02);
}

TEST_F(Cli, LearnsATermAndThenTabulatesAndUsesIt) {
  put("m.toml",
      "[states]\nx = { initial = 1, rate = 'f(x)' }\n[networks.f]\narguments.x = [0, 2]\nprior = "
      "'-x'");
  EXPECT_THAT(run("solve m.toml --times 1").err, mentions("'f' has not been fitted"));
  put("d.csv", "x,f\n0,0\n0.2,-0.3\n0.4,-0.6\n0.6,-0.9\n0.8,-1.2\n1,-1.5\n");
  const json fit = json::parse(output("fit m.toml d.csv -o f.toml --json"));
  EXPECT_EQ(fit["terms"]["f"]["covered"]["x"], json::array({0, 1}));
  EXPECT_TRUE(fit["parameters"].empty());

  const Table table(output("tabulate f.toml --points 5"));
  EXPECT_THAT(table.header(), ElementsAre("x", "f", "f_lower", "f_upper", "f_prior", "covered"));
  EXPECT_NEAR(table.numbers(1)[1], -0.75, 0.01);
  EXPECT_THAT(table.numbers(5), ElementsAre(1, 1, 1, 0, 0));
  EXPECT_NEAR(Table(output("solve f.toml --times 1")).numbers(1)[0], std::exp(-1.5), 0.01);
  EXPECT_THAT(run("solve f.toml --times 9 --set x=3").err,
              mentions("'f'", "to 3,", "outside its range"));
}

TEST_F(Cli, AJointFitGivesItsHistory) {
  put("d.csv", "t,u,s\n0,0,0\n0.25,0.5,0.15625\n0.5,1,0.375\n0.75,1.5,0.65625\n1,2,1\n");
  const json fit =
      json::parse(output("fit affine.toml d.csv --method joint --set a=1 --seconds 0.5 --json"));
  EXPECT_NEAR(fit["history"][0]["parameters"]["a"], 1, 0.01);
  EXPECT_NEAR(fit["parameters"]["a"]["value"], 0.5, 1e-3);
}

TEST_F(Cli, InvertsARecordOfOneInterval) {
  put("m.toml", R"([states]
    x = { initial = 0, rate = "u" }
    y = { initial = 0, rate = "2*u" }
    z = { initial = 0, rate = "3*u" }
    [inputs]
    u = { interpolation = "hold" })");
  put("d.csv", "t,x,y,z\n0,0,0,0\n1,1.001,1.999,3.002\n");
  // glibc then fills new memory with huge numbers, so that reading it shows.
  const Table table(run("invert m.toml d.csv --unknown u --sigma 0.01",
                        "MALLOC_PERTURB_=1 GLIBC_TUNABLES=glibc.malloc.tcache_count=0")
                        .out);
  EXPECT_NEAR(table.numbers(1)[0], 14.005 / 14, 1e-5);
  EXPECT_NEAR(table.numbers(3)[0] - table.numbers(1)[0], 1.96 * 0.01 / std::sqrt(14), 1e-3);
}

TEST_F(Cli, ANumericalFailureExitsWithOneAndWritesNoFile) {
  put("m.toml", "[states]\nx = { initial = 1, rate = \"x^2\" }");
  const Result result = run("solve m.toml --times 0.5,2");
  EXPECT_EQ(result.status, 1);
  EXPECT_EQ(Table(result.out).rows(), 1);
  EXPECT_THAT(result.err, mentions("t = 1", "x = "));
  put("out.csv", "earlier");
  EXPECT_EQ(run("solve m.toml --times 0.5,2 -o out.csv").status, 1);
  EXPECT_EQ(get("out.csv"), "earlier");
}

TEST_F(Cli, AResultThatIsNotFiniteIsANumericalFailure) {
  put("m.toml", "[states]\nx = { initial = 1, rate = '-1' }\n[outputs]\ny = 'log(x)'");
  put("out.csv", "earlier");
  const Result result = run("solve m.toml --times 0,2 -o out.csv");
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.err, mentions("'y'", "t = 2"));
  EXPECT_EQ(get("out.csv"), "earlier");
  put("m.toml",
      "[states]\nx = { initial = 1, rate = 'f(x)' }\n[networks.f]\narguments.x = [-1, 2]\nprior = "
      "'sqrt(x)'");
  EXPECT_EQ(run("tabulate m.toml").status, 1);
}

TEST_F(Cli, BadInputExitsWithTwoAndNamesThePlace) {
  put("typo.toml", "[states]\n\nx = { initial = 1, rate = \"-xx\" }");
  put("word.csv", "t,u,s\n0,1,0\n1,high,1\n");
  EXPECT_THAT(complaint("solve typo.toml --times 1"), mentions("typo.toml:3:", "'x'?"));
  EXPECT_THAT(complaint("fit affine.toml word.csv"), mentions("word.csv:3:", "'high'"));
  EXPECT_THAT(complaint("fit affine.toml u.csv"), mentions("u.csv:1:", "--column"));
  EXPECT_THAT(complaint("solve absent.toml --times 1"), mentions("absent.toml"));
  EXPECT_THAT(complaint("solve affine.toml --times 1"), mentions("--input"));
  EXPECT_THAT(complaint("solve affine.toml --times 2 --input u.csv"), mentions("t = 1", "t = 2"));
  EXPECT_THAT(complaint("solve affine.toml --times 0:1e-15:1 --set u=0"), mentions("limit"));
  EXPECT_THAT(complaint("solve affine.toml --input u.csv --set aa=1"), mentions("'a'?"));
  EXPECT_THAT(complaint("solve affine.toml --input u.csv -o u.csv"), mentions("destroy"));
  EXPECT_THAT(complaint("solve affine.toml --input u.csv --threads -1"), mentions("whole number"));
  EXPECT_THAT(complaint("solve affine.toml --input u.csv --surrogate u.csv"),
              mentions("not a surrogate"));
  EXPECT_THAT(complaint("invert affine.toml u.csv --unknown v"), mentions("no input called 'v'"));
  EXPECT_THAT(complaint("train affine.toml -o absent/file"), mentions("absent/file"));
  EXPECT_THAT(complaint("train affine.toml -o net --solver deeponet"), mentions("--resume"));
  EXPECT_THAT(complaint("fit affine.toml u.csv --surrogate net --step 0.1"), mentions("--step"));
  EXPECT_THAT(complaint("fly"), mentions("fly"));
}

// Users keep such files. If this fails, add a migration: the stored files never change.
TEST_F(Cli, OpensTheFilesOfEachFormatVersion) {
  for (const auto& file : std::filesystem::directory_iterator(ODEGRAFT_STORED))
    put(file.path().filename(), read_file(file));
  const std::string solve = "solve fitted.toml --input input.csv ";
  for (const auto& [command, file] : std::map<std::string, std::string>{
           {solve + "--band measurement", "band.csv"},
           {"solve fitted_2.toml --input input_2.csv --band measurement", "band_2.csv"},
           {"tabulate fitted.toml --points 4", "term.csv"},
           {solve + "--no-guard --surrogate surrogate.safetensors", "surrogate.csv"},
           {solve + "--no-guard --surrogate learned_trunk.safetensors", "learned_trunk.csv"}}) {
    const Table now(output(command));
    const Table then(get(file));
    ASSERT_EQ(now.header(), then.header());
    for (std::size_t column = 1; column < now.header().size(); ++column)
      EXPECT_THAT(now.numbers(column),
                  testing::Pointwise(testing::NanSensitiveDoubleNear(1e-5), then.numbers(column)))
          << file;
  }
}

TEST_F(Cli, InputPastALimitIsRefusedInLittleMemory) {
#ifdef __SANITIZE_ADDRESS__
  const std::string cap;  // Its shadow memory is far over any.
#else
  const std::string cap = "ulimit -v 1000000; ulimit -t 5;";
#endif
  const auto refused = [&](const std::string& arguments) {
    const Result result = run(arguments, cap);
    EXPECT_EQ(result.status, 2) << arguments;
    return result.err;
  };
  const auto many = [](const std::string& part) {
    std::string text;
    for (int i = 0; i < 100'000; ++i) text += part;
    return text;
  };
  for (const char* opening : {"(", "-", "x^", "sin("}) {
    put("m.toml", "states.x = { initial = 1, rate = '" + many(opening) + "x' }");
    EXPECT_THAT(refused("solve m.toml --times 1"), mentions("nested more than 200"));
  }
  put("m.toml", many("'a,'.") + "a = 1");
  EXPECT_THAT(refused("solve m.toml --times 1"), mentions("over 32 dots"));
  EXPECT_THAT(refused("solve affine.toml --set u=1 --times 0:1e-15:1"), mentions("over the limit"));
  EXPECT_THAT(refused("validate affine.toml --cases 99999999999"), mentions("Ask for fewer"));

  const auto with_length = [](std::uint64_t length, const std::string& header) {
    return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header;
  };
  const std::string tensor = R"({"__metadata__":{},"a":{"dtype":"F32","shape":)";
  for (const std::string& header :
       {tensor + R"([1000000,250000],"data_offsets":[0,1000000000000]}})",
        tensor + R"([4000000000,0],"data_offsets":[0,0]}})", many(std::string(300, '['))}) {
    for (const std::uint64_t length : {header.size(), std::uint64_t{1} << 40}) {
      put("net", with_length(length, header));
      EXPECT_THAT(refused("validate affine.toml --surrogate net"),
                  testing::AllOf(mentions("damaged"), testing::Not(mentions("alloc"))));
    }
  }
}

TEST_F(Cli, AKillDuringAWriteLeavesTheEarlierFileWhole) {
  put("path.csv", "earlier");
  const Result result =
      run("solve affine.toml --set u=1 --times 0:1e-4:1 -o path.csv", "ulimit -c 0; ulimit -f 8;");
  EXPECT_EQ(result.status, 128 + SIGXFSZ);
  EXPECT_EQ(get("path.csv"), "earlier");
}

TEST_F(Cli, EachCommandHasHelpWithAnExample) {
  for (const std::string command : {"solve", "train", "validate", "fit", "invert"}) {
    EXPECT_THAT(output(command + " --help"), mentions("--set", "odegraft " + command + " "));
  }
  EXPECT_THAT(output("fit --help"), mentions("1e-10", "20000"));
  EXPECT_THAT(output("train --help"), testing::Not(mentions("deeponet")));
}

TEST_F(Cli, TrainsValidatesAndSolvesWithASurrogate) {
  EXPECT_THAT(run("train affine.toml -o net --physics-only").err,
              mentions("held-out cases", "met its target"));
  const json report =
      json::parse(output("validate affine.toml --surrogate net --cases 200 --json"));
  EXPECT_LT(report["error"]["rmse"], 1e-5);
  EXPECT_EQ(report["guard"]["misses"], 0);
  EXPECT_LE(report["rival"]["error"]["mean"], report["error"]["mean"]);
  EXPECT_EQ(run("validate affine.toml --surrogate net --cases 50 --max-error 1e-9").status, 1);
  EXPECT_THAT(output("validate affine.toml --solver cvode --cases 50"), mentions("cvode", "99%"));

  for (const auto& [a, count] : {std::pair("0.5", "0 of 1"), std::pair("1.5", "1 of 1")}) {
    const Result result =
        run(std::string("solve affine.toml --input u.csv --surrogate net --set a=") + a);
    EXPECT_NEAR(Table(result.out).numbers(1)[1], std::stod(a) + 0.5, 1e-4);
    EXPECT_THAT(result.err, mentions(count));
  }
  put("s.csv", "t,s\n0,0\n0.2,0.1\n0.4,0.2\n0.6,0.3\n0.8,0.4\n1,0.5\n");
  output(
      "invert affine.toml s.csv --unknown u --surrogate net --no-guard --method lbfgs --report r");
  EXPECT_THAT(get("r"), mentions("gives no band"));
  put("other.toml", example_model("antiderivative").source);
  EXPECT_THAT(complaint("solve other.toml --input u.csv --surrogate net"),
              mentions("other equations"));
}

TEST_F(Cli, RejectedWindowsCanBeTrainedOn) {
  put("m.toml",
      "[states]\nx = { initial = 0, rate = \"u - x\" }\n[inputs]\nu = {}\n[surrogate]\nwindow = 1\n"
      "ranges.x = [-1, 1]\ninputs.u = { std = 1, length_scale = 0.5, sensors = 21 }");
  put("strong.csv", "t,u\n0,10\n4,30\n");
  const std::string solve =
      "solve m.toml --input strong.csv --surrogate net --rejected rejected.csv";
  output("train m.toml -o net --target 1e-4");
  EXPECT_THAT(run(solve).err, mentions("4 of 4"));
  output("train m.toml -o net --resume net --data rejected.csv --target 1e-4 --seconds 3");
  output("validate m.toml --surrogate net --data rejected.csv --no-guard --max-error 1e-4");
  EXPECT_THAT(run(solve + " --rtol 1e-2").err, mentions("0 of 4"));
}

TEST_F(Cli, CtrlCKeepsTheBestNetworkSoFar) {
  put("m.toml", example_model("damped_pendulum").source);
  // Once the bar shows, the signal comes twice, as it does through `timeout`.
  const Result result = run("train m.toml -o net --seconds 1000 --target 1e-9",
                            "sh -c '(until [ -s stderr ]; do sleep 0.05; done; kill -INT $$; "
                            "sleep 0.01; kill -INT $$) & exec \"$@\"' sh");
  EXPECT_EQ(result.status, 0);
  EXPECT_THAT(result.err, mentions("stopped early"));
  EXPECT_EQ(Table(output("solve m.toml --times 1 --surrogate net --no-guard")).rows(), 1);
}

TEST_F(Cli, FitsAModelAndInvertsWithIt) {
  CsvWriter data;  // s for a = 2, b = -1 and u = t.
  data.cell("t").cell("u").cell("s").end_row();
  for (const double t : even_times(0, 1, 21)) data.cell(t).cell(t).cell(t * t - t).end_row();
  put("data.csv", data.text());
  const json fitted = json::parse(output("fit affine.toml data.csv -o fitted.toml --json"));
  EXPECT_TRUE(fitted["converged"]);
  EXPECT_NEAR(fitted["parameters"]["a"]["value"], 2, 1e-8);
  EXPECT_LE(fitted["parameters"]["b"]["lower"], fitted["parameters"]["b"]["upper"]);

  put("record.csv", "t,u,s\n0,?,0\n1,?,5\n2,?,10\n3,?,15\n4,?,20\n5,?,25\n");
  const Table found(output("invert fitted.toml record.csv --unknown u"));
  EXPECT_THAT(found.header(), ElementsAre("t", "u", "u_lower", "u_upper"));
  EXPECT_THAT(found.numbers(1), Each(DoubleNear(3, 1e-5)));
}

}  // namespace
}  // namespace odegraft
