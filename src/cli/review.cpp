#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>

#include "mcpsidecar/archive/tar.hpp"
#include "mcpsidecar/base/interrupt.hpp"
#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/cli/commands.hpp"
#include "mcpsidecar/cli/run_lookup.hpp"
#include "mcpsidecar/record/outcome.hpp"
#include "mcpsidecar/record/stored_run.hpp"
#include "mcpsidecar/workspace/applied.hpp"
#include "mcpsidecar/workspace/branch.hpp"
#include "mcpsidecar/workspace/commit_diff.hpp"
#include "mcpsidecar/workspace/transaction.hpp"

namespace mcpsidecar::cli {
namespace {

using workspace::Change;
using workspace::Changes;

Changes changes_of(const RunsArguments& arguments, const fs::path& record) {
  Changes changes = Changes::load(record);
  if (!arguments.into.empty()) changes.root = real_path(arguments.into);
  return changes;
}

// A path is taken from the working directory if that is in the workspace, and otherwise from the workspace's
// top.
Strings paths_in(const RunsArguments& arguments, const Changes& changes) {
  const fs::path here = real_path(".");
  Strings paths;
  for (const std::string& given : arguments.paths) {
    const fs::path whole = ((is_within(here, changes.root) ? here : changes.root) / given).lexically_normal();
    if (!is_within(whole, changes.root))
      throw Error("", given, "it is outside the workspace, " + changes.root.string());
    paths.push_back(clean_path(whole.lexically_relative(changes.root).string()));
  }
  return paths;
}

Strings headlines(const Changes& changes, const std::vector<const Change*>& list) {
  Strings lines;
  for (const Change* change : list) {
    if (changes.is_shown(*change)) lines.push_back(workspace::headline(*change, changes));
  }
  return lines;
}

// What the run did with git, which only --branch brings.
Strings history_lines(const Changes& changes, const std::set<std::string>& branched) {
  Strings lines;
  for (const workspace::RepositoryChanges& repository : changes.repositories) {
    const std::string place =
        repository.folder.empty() ? "" : " in " + workspace::shown_path(repository.folder);
    for (const auto& [id, subject] : repository.commits) {
      if (!branched.contains(repository.head))
        lines.push_back(fmt::format("commit    {} {}{}", id.substr(0, 12), subject, place));
    }
    for (const auto& [name, id] : repository.other_work()) {
      if (!branched.contains(id))
        lines.push_back(
            fmt::format("{:<9} {} {}{}", name.starts_with("stash@") ? "stash" : "ref", id.substr(0, 12), name,
                        place.empty() ? "  (needs --from)" : place + "  (only --continue has it)"));
    }
  }
  return lines;
}

void summarise(const Changes& changes, const std::set<std::string>& only_in_commits) {
  Strings lines;
  for (const Change& change : changes.list) {
    if (changes.is_shown(change) && !changes.flag_of(change).empty())
      lines.push_back(workspace::headline(change, changes));
  }
  for (const auto& [path, reason] : changes.left)
    lines.push_back(fmt::format("not kept  {} ({})", workspace::shown_path(path), reason));
  for (const std::string& path : only_in_commits)
    lines.push_back(fmt::format("committed {}  (--branch brings more of it than apply does)",
                                workspace::shown_path(path)));
  std::ranges::move(history_lines(changes, {}), std::back_inserter(lines));
  log::status("{}{}", workspace::tally(changes), lines.empty() ? "" : workspace::first_lines(lines));
}

void print_applied(const Changes& changes, const workspace::Applied& applied) {
  const Strings written = headlines(changes, applied.written);
  const size_t present = headlines(changes, applied.present).size();
  for (const std::string& line : written) print(line + "\n");
  log::status("applied {} to {}{}", count_of(written.size(), "change"), changes.root.string(),
              present == 0 ? "" : fmt::format("; it had {} already", present));
  const auto say = [](const std::string& heading, const Strings& lines) {
    if (!lines.empty()) log::status("{}:{}", heading, workspace::first_lines(lines));
  };
  Strings merged;
  Strings marked;
  Strings resolved;
  for (const auto& [path, step] : applied.plan.merge.steps) {
    if (step.merged) (step.marked ? marked : merged).push_back(workspace::shown_path(path));
  }
  std::ranges::transform(applied.plan.merge.resolved, std::back_inserter(resolved), workspace::shown_path);
  say("merged with your own edits", merged);
  say("these have conflict markers, for you to resolve", marked);
  say("--conflicts chose the side in", resolved);
  workspace::warn_of_undone(applied.plan);
  say("applied before, and yours now differ; if you have undone the changes, --again brings them once more",
      headlines(changes, applied.changed_since));
  say("not applied, since the host would execute them; read them, and add --allow-flagged",
      headlines(changes, applied.held));
  say(fmt::format("only files were applied; {} brings these", changes.command("apply", "--branch NAME")),
      history_lines(changes, workspace::AppliedLog(changes.run_directory()).commits()));
}

}  // namespace

workspace::OnConflict on_conflict(const std::string& flag) {
  if (flag == "markers") return workspace::OnConflict::kMarkers;
  if (flag == "host") return workspace::OnConflict::kHost;
  return flag == "sandbox" ? workspace::OnConflict::kSandbox : workspace::OnConflict::kStop;
}

int runs_diff(const RunsArguments& arguments, const HostArguments& host) {
  const Review review = record_to_review(arguments.run, host);
  Changes changes = changes_of(arguments, review.record);
  const Strings paths = paths_in(arguments, changes);
  if (arguments.json) {
    std::vector<Change> list;
    for (const Change* change : changes.select(paths)) list.push_back(*change);
    changes.list = std::move(list);
    Json index = changes.to_json();
    index["root"] = changes.root.string();
    print_json(index);
    review.shown(paths.empty());
    return 0;
  }

  const workspace::Style style = workspace::style_for(STDOUT_FILENO);
  std::string commits;
  std::set<std::string> only_in_commits;
  try {
    only_in_commits = workspace::write_commit_diff(changes, arguments.from, paths, style,
                                                   [&](std::string_view lines) { commits += lines; });
  } catch (const Error& error) {
    if (!arguments.from.empty()) throw;
    log::warning("this doesn't show what the commits hold: {}", error.what());
  }
  // A path may be named for what only the commits do to it.
  Strings of_files = paths;
  std::erase_if(of_files, [&](const std::string& path) {
    return only_in_commits.contains(path) && changes.find(path) == nullptr;
  });
  const auto chosen =
      paths.empty() || !of_files.empty() ? changes.select(of_files) : std::vector<const Change*>();
  if (arguments.stat) {
    for (const std::string& line : headlines(changes, chosen)) print(line + "\n");
  } else {
    workspace::write_diff(changes, chosen, style, print);
    if (fs::exists(changes.root)) workspace::write_moved_diff(changes, chosen, style, print);
    print(commits);
  }
  summarise(changes, only_in_commits);
  review.shown(paths.empty());
  return 0;
}

int runs_apply(const RunsArguments& arguments, const HostArguments& host) {
  const Changes changes = changes_of(arguments, record_to_apply(arguments.run, host));
  const auto flagged = arguments.allow_flagged ? workspace::Flagged::kApply : workspace::Flagged::kLeave;
  if (!arguments.branch.empty() && !arguments.paths.empty())
    throw Error("", "--branch", "it brings whole commits, so it takes no paths");
  const Fd lock = workspace::lock_checkout(changes.root);
  // A signal now would leave the work half done.
  interrupt::install();
  if (!arguments.branch.empty()) {
    for (const std::string& line : workspace::apply_as_branch(
             changes, {arguments.branch, arguments.from, arguments.commit_message, flagged}))
      log::status("{}", line);
    const std::string left = workspace::unapplied_work(changes);
    log::status("your checkout is as it was{}",
                left.empty() ? ""
                             : fmt::format(", and the run still holds {}; {} lists that", left,
                                           changes.command("diff", "--stat")));
    return 0;
  }
  const workspace::Applied applied =
      workspace::apply(changes, changes.select(paths_in(arguments, changes)),
                       {flagged, on_conflict(arguments.conflicts), arguments.again});
  print_applied(changes, applied);
  // Where the user named only flagged paths, nothing that was asked for has happened.
  const bool did_nothing =
      headlines(changes, applied.written).empty() && headlines(changes, applied.present).empty();
  return !arguments.paths.empty() && !applied.held.empty() && did_nothing ? record::kOwnFailure : 0;
}

}  // namespace mcpsidecar::cli
