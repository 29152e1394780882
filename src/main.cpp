#include "mcpsidecar/cli/commands.hpp"

int main(int argc, char** argv) { return mcpsidecar::cli::main(argc, argv); }
