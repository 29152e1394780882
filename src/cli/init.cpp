#include <fcntl.h>
#include <unistd.h>

#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/cli/commands.hpp"
#include "mcpsidecar/policy/import.hpp"

namespace mcpsidecar::cli {

int init(const std::string& mcp_json, const std::string& output) {
  if (output != "-" && fs::exists(fs::symlink_status(output)))
    throw Error("write", output, "it already exists",
                "name another with --output, or print the spec with --output -");
  const policy::Imported imported = policy::import_mcp_json(read_file(mcp_json, 16 * kMiB), mcp_json);
  for (const std::string& note : imported.notes) log::status("{}", note);
  if (imported.servers == 0) throw Error("import", mcp_json, "none of its servers could be carried over");
  if (output == "-") {
    write_all(STDOUT_FILENO, imported.spec, "to stdout");
    return 0;
  }
  write_all(open_file(output, O_WRONLY | O_CREAT | O_EXCL).get(), imported.spec, output);
  log::status("wrote {} with {}; `mcpsidecar check` shows what it allows", output,
              count_of(imported.servers, "server"));
  return 0;
}

}  // namespace mcpsidecar::cli
