#include <fcntl.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <ranges>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/embedded.hpp"
#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/cli/agent.hpp"
#include "mcpsidecar/spec/import.hpp"
#include "mcpsidecar/spec/keys.hpp"

namespace mcpsidecar::cli {

Strings template_names() {
  Strings names = spec::preset_names();
  for (const auto& [path, content] : embedded_folder("examples/")) {
    if (const auto [name, file] = split_once(path, '/'); file == kDefaultSpec) names.emplace_back(name);
  }
  return names;
}

int init_template(const std::string& name, const std::string& output) {
  FileSet given = embedded_folder("examples/" + name + "/");
  const bool is_agent = given.empty() && std::ranges::count(spec::preset_names(), name) != 0;
  if (is_agent) given[kDefaultSpec] = agent_spec_text(name, fs::absolute(output).parent_path());
  if (!given.contains(kDefaultSpec))
    throw Error("", name, "there is no such template", suggest(name, template_names()));
  if (output == "-") {
    write_all(STDOUT_FILENO, given.at(kDefaultSpec), "to stdout");
    return 0;
  }
  FileSet files;
  for (const auto& [path, content] : given) {
    const fs::path target = path == kDefaultSpec ? fs::path(output) : fs::path(output).parent_path() / path;
    if (fs::exists(fs::symlink_status(target)))
      throw Error(
          "write", target.string(), "it already exists",
          "nothing was written; name a spec in another folder with --output, or print it with --output -");
    files[target] = content;
  }
  write_files(".", files);
  log::status("wrote {0}; `mcpsidecar check{1}` shows what it allows, and `mcpsidecar {2}{1}` runs it",
              fmt::join(std::views::keys(files), ", "),
              output == kDefaultSpec ? "" : " " + shell_quote(output), is_agent ? "agent " + name : "run");
  return 0;
}

int print_schema() {
  write_all(STDOUT_FILENO, to_document(spec::spec_json_schema()), "to stdout");
  return 0;
}

int init(const std::string& mcp_json, const std::string& output) {
  if (output != "-" && fs::exists(fs::symlink_status(output)))
    throw Error("write", output, "it already exists",
                "name another with --output, or print the spec with --output -");
  const spec::Imported imported = spec::import_mcp_json(read_file(mcp_json, 16 * kMiB), mcp_json);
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
