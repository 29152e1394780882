#include <unistd.h>

#include "mcpsidecar/base/embedded.hpp"
#include "mcpsidecar/base/fd.hpp"
#include "mcpsidecar/cli/commands.hpp"

namespace mcpsidecar::cli {

int print_completion(const std::string& shell) {
  write_all(STDOUT_FILENO, embedded_file("src/cli/assets/completion." + shell), "to stdout");
  return 0;
}

}  // namespace mcpsidecar::cli
