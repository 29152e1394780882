#include <unistd.h>

#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/cli/commands.hpp"
#include "mcpsidecar/record/run_record.hpp"
#include "mcpsidecar/record/stored_run.hpp"
#include "mcpsidecar/report/page.hpp"
#include "mcpsidecar/workspace/changes.hpp"

namespace mcpsidecar::cli {
namespace {

// A run is named for its start, so names compare as times do.
std::string first_name_kept(const std::string& older_than) {
  if (older_than.empty()) return "~";
  const auto age = parse_duration(older_than);
  if (!age)
    throw Error("", "--older-than " + older_than, "expected a time with its unit, such as 30d or 12h");
  return record::run_name(std::chrono::system_clock::now() -
                          std::min<Milliseconds>(*age, std::chrono::years(50)));
}

}  // namespace

int runs_prune(const RunsArguments& arguments, const HostArguments& host) {
  if (arguments.older_than.empty() && !arguments.keep)
    throw Error("", "runs prune", "say which runs go", "add --older-than 30d, or --keep 20, or both");
  const std::string first_kept = first_name_kept(arguments.older_than);
  std::vector<fs::path> runs = record::run_directories(host.base());
  runs.resize(runs.size() - std::min<size_t>(runs.size(), arguments.keep.value_or(0)));
  Strings removed;
  for (const fs::path& directory : runs) {
    const std::string name = directory.filename();
    if (name >= first_kept || record::is_going_on(directory)) continue;
    removed.push_back(name);
    if (!arguments.json) write_all(STDOUT_FILENO, printable(name) + "\n", "to stdout");
    if (arguments.dry_run) continue;
    fs::remove_all(directory);
    fs::remove(report::page_beside(directory));
    fs::remove(workspace::Changes{directory / "workspace"}.applied_file());
  }
  if (arguments.json)
    write_all(STDOUT_FILENO, to_document({{"removed", removed}, {"dry_run", arguments.dry_run}}),
              "to stdout");
  log::status("{} {}", arguments.dry_run ? "would remove" : "removed", count_of(removed.size(), "run"));
  return 0;
}

}  // namespace mcpsidecar::cli
