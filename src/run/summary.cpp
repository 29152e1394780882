#include "mcpsidecar/run/summary.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "mcpsidecar/base/log.hpp"

namespace mcpsidecar::run {
namespace {

using record::Outcome;

std::string headline(const Summary& summary) {
  const record::Ending& ending = summary.ending;
  const std::string after = summary.duration ? " after " + format_duration(*summary.duration) : "";
  if (!summary.failed_on.empty()) return fmt::format("failed{}: {}", after, ending.detail);
  if (!summary.has_workload && ending.exit_code == 0) return "the MCP servers have stopped";
  if (ending.outcome == Outcome::kExited && summary.probes)
    return ending.exit_code == 0 ? "the probes passed" : "the probes failed";
  if (ending.outcome == Outcome::kExited)
    return fmt::format("exited with code {}{}", ending.exit_code.value_or(0), after);
  if (ending.outcome == Outcome::kSetupFailed) return "error: " + ending.detail;
  std::string name(record::name_of(ending.outcome));
  std::ranges::replace(name, '_', ' ');
  return fmt::format("{}{}: {}", name, after, ending.detail);
}

std::string checked(const link::CheckReport& report) {
  std::vector<std::string_view> missing;
  for (const link::LayerCheck& check : report.checks) {
    if (!check.in_force) missing.push_back(spec::info_of(check.layer).name);
  }
  const std::string in_force = count_of(report.checks.size() - missing.size(), "layer") + " in force";
  return missing.empty() ? in_force : fmt::format("{}; NOT in force: {}", in_force, fmt::join(missing, ", "));
}

Bytes size_of_folder(const fs::path& folder) {
  Bytes size = 0;
  std::error_code gone;
  for (fs::recursive_directory_iterator entry(folder, gone), end; entry != end; entry.increment(gone)) {
    if (!entry->is_symlink(gone) && entry->is_regular_file(gone)) size += entry->file_size(gone);
  }
  return size;
}

}  // namespace

void print_summary(const Summary& summary, const record::RunRecord& record) {
  Strings lines{headline(summary)};
  const auto row = [&](std::string_view label, const std::string& text) {
    lines.push_back(fmt::format("{:<12} {}", label, text));
  };
  const auto list = [&](std::string_view label, const Strings& entries) {
    for (const std::string& entry : entries) row(std::exchange(label, ""), entry);
  };
  if (!summary.ending.hint.empty()) row("hint:", summary.ending.hint);
  if (summary.demo) row("demo:", "the model was a script and the documentation server a stand-in");

  if (summary.check && summary.duration) row("checked:", checked(*summary.check));
  list("waived:", summary.waived);

  Strings refused;
  Strings spent;
  for (const auto& [service, log] : record.calls()) {
    if (summary.duration) row(service == "mcp" ? "MCP:" : service + ":", log.totals().text(service));
    list(summary.replays ? "not sent:" : "pushed:", log.totals().pushed.lines(log.file_name()));
    list("unconfirmed:", log.totals().unconfirmed.lines(log.file_name()));
    std::ranges::move(log.totals().refused.lines(log.file_name()), std::back_inserter(refused));
    std::ranges::move(log.totals().over_budget.lines(log.file_name()), std::back_inserter(spent));
  }
  if (const auto& egress = record.egress()) {
    const auto& totals = egress->totals();
    if (summary.duration)
      row("egress:", fmt::format("{} allowed, {} refused", totals.allowed, totals.refused.total()));
    for (const std::string& target : totals.expected.lines("egress.jsonl"))
      row("blocked:", target + ", which the agent tries as it starts");
    std::ranges::move(totals.refused.lines("egress.jsonl"), std::back_inserter(refused));
  }
  std::ranges::move(record.refused_lookups().lines("events.jsonl"), std::back_inserter(refused));
  list("refused:", refused);
  list("killed:", record.memory_kills().lines("events.jsonl"));
  list("budget:", spent);
  list("lock drift:", record.drift().lines("events.jsonl"));
  if (const auto& egress = record.egress())
    list("unreachable:", egress->totals().failed.lines("egress.jsonl"));
  if (!summary.replay_line.first.empty()) row(summary.replay_line.first, summary.replay_line.second);
  if (summary.output_files > 0) row("output:", count_of(summary.output_files, "file"));
  const auto not_kept = [&](const std::vector<link::OutputReport::Skipped>& skipped, size_t count,
                            const char* file) {
    if (skipped.empty()) return;
    row("not kept:", fmt::format("{} ({}){}", printable(text_prefix(skipped[0].path, 100)),
                                 printable(text_prefix(skipped[0].reason, 100)),
                                 count < 2 ? "" : fmt::format(" and {} more, in {}", count - 1, file)));
  };
  not_kept(summary.output.skipped, summary.output.skipped_count, "events.jsonl");
  if (!summary.workspace.empty()) row("workspace:", summary.workspace);
  not_kept(summary.workspace_left, summary.workspace_left.size(), "workspace/changes.json");
  const auto next_lines = split(summary.next_step, '\n');
  list("next:", {next_lines.begin(), next_lines.end()});
  list("timings:", summary.timings);
  if (!summary.kept_container.empty()) row("container:", summary.kept_container);
  if (const Bytes size = size_of_folder(record.directory()); size >= 10 * kMiB)
    row("size:", format_size(size) + "; `mcpsidecar runs prune` removes old records");
  row("record:", near_path(record.directory()).string());
  log::status("{}", record.redactor().text(fmt::format("{}", fmt::join(lines, "\n"))));
}

}  // namespace mcpsidecar::run
