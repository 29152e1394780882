#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include "mcpsidecar/base/interrupt.hpp"
#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/base/tar.hpp"
#include "mcpsidecar/cli/commands.hpp"
#include "mcpsidecar/record/outcome.hpp"
#include "mcpsidecar/record/stored_run.hpp"
#include "mcpsidecar/workspace/apply.hpp"
#include "mcpsidecar/workspace/diff.hpp"

namespace mcpsidecar::cli {
namespace {

using workspace::Change;
using workspace::Changes;

Changes changes_of(const RunsArguments& arguments, const HostArguments& host) {
  Changes changes = Changes::load(record::find_run(host.base(), arguments.run));
  if (!arguments.into.empty()) changes.root = real_path(arguments.into);
  return changes;
}

// A path is taken from the working directory if that is in the workspace, and otherwise from the workspace's
// top.
std::vector<const Change*> chosen_by(const RunsArguments& arguments, const Changes& changes) {
  const fs::path here = real_path(".");
  Strings paths;
  for (const std::string& given : arguments.paths) {
    const fs::path whole = ((is_within(here, changes.root) ? here : changes.root) / given).lexically_normal();
    if (!is_within(whole, changes.root))
      throw Error("", given, "it is outside the workspace, " + changes.root.string());
    paths.push_back(clean_path(whole.lexically_relative(changes.root).string()));
  }
  return changes.select(paths);
}

Strings headlines(const Changes& changes, const std::vector<const Change*>& list) {
  Strings lines;
  for (const Change* change : list) {
    if (changes.is_shown(*change)) lines.push_back(workspace::headline(*change, changes));
  }
  return lines;
}

void summarise(const Changes& changes) {
  constexpr size_t kMost = 20;
  Strings lines{workspace::tally(changes)};
  const auto add = [&](const std::string& line) {
    if (lines.size() <= kMost)
      lines.push_back(line);
    else if (lines.size() == kMost + 1)
      lines.emplace_back("and more; --json has it all");
  };
  for (const Change& change : changes.list) {
    if (changes.is_shown(change) && !changes.flag_of(change).empty())
      add(workspace::headline(change, changes));
  }
  for (const auto& [path, reason] : changes.left)
    add(fmt::format("not kept  {} ({})", workspace::shown_path(path), reason));
  for (const auto& [id, subject] : changes.commits)
    add(fmt::format("commit    {} {}", id.substr(0, 12), subject));
  log::status("{}", fmt::join(lines, "\n"));
}

}  // namespace

int runs_diff(const RunsArguments& arguments, const HostArguments& host) {
  Changes changes = changes_of(arguments, host);
  const auto chosen = chosen_by(arguments, changes);
  if (arguments.json) {
    std::vector<Change> list;
    list.reserve(chosen.size());
    for (const Change* change : chosen) list.push_back(*change);
    changes.list = std::move(list);
    Json index = changes.to_json();
    index["root"] = changes.root.string();
    print(to_document(index));
    return 0;
  }

  if (arguments.stat) {
    for (const std::string& line : headlines(changes, chosen)) print(line + "\n");
  } else {
    workspace::write_diff(changes, chosen, workspace::style_for(STDOUT_FILENO), print);
  }
  summarise(changes);
  return 0;
}

int runs_apply(const RunsArguments& arguments, const HostArguments& host) {
  const Changes changes = changes_of(arguments, host);
  const auto flagged = arguments.allow_flagged ? workspace::Flagged::kApply : workspace::Flagged::kLeave;
  if (!arguments.branch.empty()) {
    if (!arguments.paths.empty())
      throw Error("", "--branch", "it brings whole commits, so it takes no paths");
    workspace::apply_as_branch(changes, arguments.branch, flagged);
    log::status(
        "made the branch {} with {}; your checkout is as it was, and what the workload didn't commit is not "
        "in it",
        arguments.branch, count_of(changes.commits.size(), "commit"));
    return 0;
  }
  // A signal now would leave the folder half changed.
  interrupt::install();
  const workspace::Applied applied = workspace::apply(changes, chosen_by(arguments, changes), flagged);
  const Strings written = headlines(changes, applied.written);
  const Strings held = headlines(changes, applied.held);
  const size_t present = headlines(changes, applied.present).size();
  for (const std::string& line : written) print(line + "\n");
  log::status("applied {} to {}{}", count_of(written.size(), "change"), changes.root.string(),
              present == 0 ? "" : fmt::format("; it had {} already", present));
  if (held.empty()) return 0;
  log::status("not applied, since the host would execute them; read them, and add --allow-flagged:\n{}",
              fmt::join(held, "\n"));
  // Where the user named only these, nothing that was asked for has happened.
  return !arguments.paths.empty() && written.empty() && present == 0 ? record::kOwnFailure : 0;
}

}  // namespace mcpsidecar::cli
