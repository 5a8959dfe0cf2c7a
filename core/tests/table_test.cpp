#include <odegraft/core/csv_writer.hpp>
#include <odegraft/core/experiment.hpp>

#include <numeric>

#include "test_support.hpp"

namespace odegraft {
namespace {

using testing::ElementsAre;
using testing::IsNan;

Dataset read(const std::string& text, const TableOptions& options = {}) {
  const System system = scalar_model("k*u", 0, "[parameters]\nk = 1\n[inputs]\nu = {}").system;
  return read_experiments(Table(text, "d.csv"), system, system.default_case(), options);
}

std::string mistake(const std::string& text) {
  return refusal([&] { read(text); });
}

TEST(Table, ReadsTheSameNumbersHoweverItWasSaved) {
  for (const char* text : {
           "t,u,x\n0,1,\n0.5,2,3.25\n",
           "\xEF\xBB\xBFTime;U;X;\r\n0;1;NA;\r\n0,5;2;3,25;\r\n;;;\r\n",
           "# logged; by hand\rRun 7\r\r\"t\"\t u \tx\tn\r0.5\t2\t3.25\t\"a\"\"\rc\"\r0\t1",
           "t,u,x\ns,W,K\n0,1,\n0.5,2,3.25\n",
           "# made by NumPy\n# t,u,x\n0,1,nan\n0.5,2,3.25\n",
           "Pipe 2\" test, bench 4\nT;U;X\n0;1\n0,5;2;3,25\n",
           "t,u,x,note\n0,1,,\"\n0.5,2,3.25,\"\n",
           "t,\tu,\tx,\tK\n0,\t1\n0.5,\t2,\t3.25,\t293\n",
           "t, u, x\n0, +1\n\"0,5\", 2e0, \"3,25\"",
       }) {
    SCOPED_TRACE(text);
    const Experiment run = read(text).experiments.at(0);
    EXPECT_THAT(run.times, ElementsAre(0, 0.5));
    EXPECT_THAT(run.measurements.at(0).values, ElementsAre(IsNan(), 3.25));
    EXPECT_EQ(run.conditions.inputs[0](0.25), 1.5);
  }
}

TEST(Table, SeparatesExperimentsAndSetsTheirParameters) {
  const Dataset data = read("run,t,u,y,k,spare\nb,0,1,1,5,?\na,0,1,2,7,?\nb,1,1,3,,?\n",
                            {.columns = {{"experiment", "run"}, {"x", "y"}}});
  ASSERT_EQ(data.experiments.size(), 2);
  EXPECT_EQ(data.experiments[0].name, "b");
  EXPECT_THAT(data.experiments[0].measurements[0].values, ElementsAre(1, 3));
  EXPECT_THAT(data.experiments[0].conditions.parameters, ElementsAre(5));
  EXPECT_THAT(data.experiments[1].conditions.parameters, ElementsAre(7));
  EXPECT_THAT(data.ignored_columns, ElementsAre("spare"));
}

TEST(Table, KeepsAJumpWhenTheLatestRowComesFirst) {
  const Input u = read("t,u,x\n9,0\n5,0\n5,1\n0,1,2").experiments[0].conditions.inputs[0];
  EXPECT_EQ(u(4), 1);
  EXPECT_EQ(u(6), 0);
}

TEST(Table, RefusesRunsThatAreStackedWithoutNamesUnlessTheirInputsAgree) {
  for (const char* second : {"0,1,2\n1,2,2\n2,1,2", "0.5,3,2\n1.5,3,2\n2.5,3,2"}) {
    EXPECT_THAT(mistake(std::string("t,u,x\n0,1,2\n1,1,2\n2,1,2\n") + second),
                mentions("d.csv:5:", "'u'", "experiment="));
  }
  EXPECT_THAT(mistake("t,u,x\n0,0,1\n1,5,1\n2,0,1\n3,5,1\n0.5,0,1\n1.5,0,1\n2.5,0,1"),
              mentions("d.csv:6:"));
  EXPECT_NO_THROW(read("t,u,x\n0,0,1\n1,5,1\n2,0,1\n3,5,1\n1.5,9,1"));  // One row came late.
  const std::string replicate = "0,0,2\n1,0,2\n1,5,2\n2,5,2\n";
  const Experiment both = read("t,u,x\n" + replicate + replicate).experiments.at(0);
  EXPECT_EQ(both.conditions.inputs[0](0.5), 0);
  EXPECT_EQ(both.conditions.inputs[0](1.5), 5);
}

TEST(Table, CountsRowsAndLinesThroughALongText) {
  constexpr int rows = 100'000;
  std::string text = "t,x\r\n";
  for (int i = 0; i < rows; ++i)
    text += std::to_string(i) + (i % 2 == 0 ? ",1\r\n" : ",b\r\n,\r\n");
  const Table table(text, "d.csv");
  std::vector<double> times(rows);
  std::iota(times.begin(), times.end(), 0);
  EXPECT_EQ(table.numbers(0), times);
  EXPECT_EQ(table.where(rows - 1), "d.csv:150000");
  EXPECT_THAT(refusal([&] { return table.numbers(1); }), mentions("d.csv:3:"));
}

TEST(Table, ReadsThousandsWhereTheMarksLeaveNoDoubt) {
  const Dataset data = read(
      "t\tu\tx\n0\t1\t-1,234.5\n1\t1\t1.234,5\n2\t1\t1\xC2\xA0"
      "234\n3\t1\t1,234,567");
  EXPECT_THAT(data.experiments[0].measurements[0].values,
              ElementsAre(-1234.5, 1234.5, 1234, 1234567));
  EXPECT_THAT(mistake("t;u;x\n0;1;1,23.5"), mentions("not a number"));
}

TEST(Table, CountsTimeStampsFromEachExperimentsFirst) {
  const Dataset data = read(
      "EXPERIMENT,T,U (W),X "
      "[K]\na,2024-03-31T03:00:00.5+02:00,1,2\na,2024-03-31T01:59:00+01:00,1,3\n"
      "b,2025-01-01 00:00Z,1,4\n");
  EXPECT_THAT(data.experiments[0].times, ElementsAre(0, 60.5));
  EXPECT_THAT(data.experiments[1].times, ElementsAre(0));
  EXPECT_THAT(read("date,u,x\n2024-02-28,1,2\n2024-03-01,1,2").experiments[0].times,
              ElementsAre(0, 2));
  EXPECT_THAT(mistake("t,u,x\n01/03/2024,1,2"), mentions("d.csv:2:", "2024-03-01"));
  EXPECT_THAT(mistake("t,u,x\n2024-02-28,1,2\n2024-02-30,1,2"), mentions("d.csv:3:"));
}

TEST(Table, AnExperimentMayBeCalledNumberOne) {
  EXPECT_EQ(read("experiment,t,u,x\n# a note, 1\n#1,0,1,2\nb,0,1,2").experiments.at(0).name, "#1");
}

TEST(Table, SuggestsAColumnThatNearlyMatches) {
  const System system = scalar_model("gain*x", 0, "[parameters]\ngain = 1").system;
  EXPECT_THAT(
      read_experiments(Table("t,x,gian\n0,1,2", "d.csv"), system, system.default_case()).hints,
      ElementsAre(testing::HasSubstr("gain=gian")));
}

TEST(Table, DoesNotReadAnUnknownInput) {
  const Dataset data = read("t,u,x\n0,secret,1\n", {.unknown_inputs = {0}});
  EXPECT_THAT(data.ignored_columns, ElementsAre("u"));
}

TEST(Table, MistakesNameTheLineAndTheRemedy) {
  EXPECT_THAT(mistake("t,u,x\n0,1,2\n\n1,oops,3"), mentions("d.csv:4:", "'oops'", "'u'", "empty"));
  EXPECT_THAT(mistake("t,x\n0,1"), mentions("d.csv:1:", "input 'u'", "--column u="));
  EXPECT_THAT(mistake("t,u,y\n0,1,2"), mentions("d.csv:1:", "measures any of x"));
  EXPECT_THAT(mistake("t,u,x,x\n0,1,2,3"), mentions("d.csv:1:", "Two columns"));
  EXPECT_THAT(mistake("t,u,x\n0,1,2,5"), mentions("d.csv:2:", "4 cells"));
  EXPECT_THAT(mistake("t,u,x\n0,1,2\n1,5,49,\n2,4.1,"), mentions("d.csv:3:", "4 cells"));
  EXPECT_THAT(mistake("t,u,x\n0,1,\"1,250\""), mentions("d.csv:2:", "ambiguous"));
  EXPECT_THAT(mistake("t;u;x\n0,5;1;2.500"), mentions("d.csv:2:", "ambiguous"));
  EXPECT_THAT(mistake("t;u;x\n0.5;1;2,500"), mentions("d.csv:2:", "ambiguous"));
  EXPECT_THAT(mistake("minutes,T,u,x\n0,1,2,3"), mentions("d.csv:1:", "the time 't'"));
  EXPECT_THAT(mistake("experiment,t,u,x,k\na,0,1,2,3\nb,0,1,2,"),
              mentions("d.csv:3:", "'k' has no value"));
  EXPECT_THAT(mistake("t,u,x\n,1,2"), mentions("d.csv:2:", "no time"));
  EXPECT_THAT(mistake("t,u,x\n0,1,inf"), mentions("d.csv:2:", "not a number"));
  EXPECT_THAT(mistake("t,u,x,k\n0,1,2,1\n1,1,2,3"), mentions("d.csv:3:", "from 1 to 3"));
  EXPECT_THAT(mistake("t,u,x\n0,\"1,2"), mentions("d.csv:2:", "quote"));
  EXPECT_THAT(mistake("t,u,x\n"), mentions("no rows"));
}

TEST(CsvWriter, KeepsNumbersExactAndTextAsText) {
  CsvWriter writer;
  writer.cell(0.1 + 0.2).cell(not_a_number).cell("=1+1").cell("-3").cell("a,\"b\"").end_row();
  EXPECT_EQ(writer.text(), "0.30000000000000004,,'=1+1,-3,\"a,\"\"b\"\"\"\n");
}

}  // namespace
}  // namespace odegraft
