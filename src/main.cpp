#include <cstdio>
#include <cstdlib>

#include "mcpsidecar/cli/commands.hpp"

int main(int argc, char** argv) {
  const int code = mcpsidecar::cli::main(argc, argv);
  std::fflush(nullptr);
  std::_Exit(code);
}
