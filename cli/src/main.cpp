#include "arguments.hpp"

int main(int argc, char** argv) { return static_cast<int>(odegraft::cli::run(argc, argv)); }
