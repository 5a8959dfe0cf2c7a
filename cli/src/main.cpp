#include "run.hpp"

int main(int argc, char** argv) { return odegraft::cli::run(argc, argv); }
