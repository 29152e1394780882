// Declares `runs` and its subcommands.

#include "command_line.hpp"

namespace mcpsidecar::cli {

void CommandLine::declare_runs() {
  auto* runs = app_.add_subcommand("runs", "Work with past runs")->require_subcommand(1);
  const auto verb = [&](const char* name, const char* description, auto* action, const char* examples) {
    auto* sub = command(*runs, name, description, [this, action] {
                  return action(runs_, host_);
                })->footer(fmt::format("Examples:\n{}", examples));
    sub->add_option("RUN", runs_.run,
                    "A run's folder or its name, or a sandbox's name (default: the latest run)");
    return sub;
  };
  auto* list = command(*runs, "list", "List runs, oldest first", [this] { return runs_list(runs_, host_); });
  auto* show = verb("show", "Say what a run did", runs_show,
                    "  mcpsidecar runs show\n  mcpsidecar runs show --markdown >> \"$GITHUB_STEP_SUMMARY\"");
  auto* page = verb("report", "Write a run's report as one HTML page, and print its path", runs_report,
                    "  xdg-open \"$(mcpsidecar runs report)\"");
  page->add_option("-o,--output", runs_.output,
                   "Where it goes; - for stdout (default: in reports/, beside the runs)")
      ->type_name("FILE");
  auto* verify = verb("verify",
                      "Check a run, or the audit log of serve. Exits with 0 if it is intact, 1 if not, 2 "
                      "if it is incomplete",
                      runs_verify,
                      "  mcpsidecar runs verify\n  mcpsidecar runs verify --key ci.pem "
                      "downloads/run-2026-01-31-09-05-00\n  mcpsidecar runs verify audit.jsonl");
  for (CLI::App* sub : {show, page, verify})
    sub->add_option("--key", runs_.key, "The signer's public key (default: yours)")
        ->check([](const std::string& key) { return key.empty() ? "it is empty" : ""; })
        ->type_name("FILE");
  command(*runs, "key", "Print the public key that verifies your runs", runs_key);
  auto* prune =
      command(*runs, "prune", "Remove old runs. With --older-than and --keep, a run stays if either keeps it",
              [this] { return runs_prune(runs_, host_); });
  prune->add_option("--older-than", runs_.older_than, "Only runs older than this, such as 30d")
      ->type_name("TIME");
  prune->add_option("--keep", runs_.keep, "Keep this many of the newest")->type_name("COUNT");
  prune->add_flag("--keep-unapplied", runs_.keep_unapplied,
                  "Keep runs whose work is in no checkout and on no branch");
  prune->add_flag("--dry-run", runs_.dry_run, "Only print their names");
  auto* diff = verb("diff", "Show what the workload changed in its workspace", runs_diff,
                    "  mcpsidecar runs diff --stat\n  mcpsidecar runs diff -- src README.md");
  diff->add_flag("--stat", runs_.stat, "One line for each change");
  auto* apply = verb("apply", "Merge its changes into your folder: all of them, or none", runs_apply,
                     "  mcpsidecar runs apply\n  mcpsidecar runs apply -- src/main.py\n  mcpsidecar runs "
                     "apply --branch agent/fix");
  apply->add_option("--branch", runs_.branch, "Make a branch of its commits, and leave the checkout alone")
      ->type_name("NAME");
  apply->add_option("--commit", runs_.commit_message, "With --branch: also commit what it left uncommitted")
      ->type_name("MESSAGE")
      ->needs("--branch")
      ->check([](const std::string& message) { return trim(message).empty() ? "it is empty" : ""; });
  for (CLI::App* sub : {diff, apply})
    sub->add_option("--from", runs_.from, "Another of its branches, or stash@{N}, in place of its HEAD")
        ->type_name("NAME");
  apply->get_option("--from")->needs("--branch")->excludes("--commit");
  declare_conflicts(apply, runs_.conflicts)->excludes("--branch");
  apply
      ->add_flag("--again", runs_.again, "Also bring what was applied here before, and has been undone since")
      ->excludes("--branch");
  apply->add_flag("--allow-flagged", runs_.allow_flagged,
                  "Also apply what the host would execute, such as hooks and CI files");
  apply->add_option("--into", runs_.into, "Apply to this checkout, not the one that was copied")
      ->check(CLI::ExistingDirectory);
  for (CLI::App* sub : {diff, apply}) sub->add_option("PATH", runs_.paths, "Only these files and folders");
  auto* suggest = verb("suggest", "Show the smallest change of the spec that allows what was refused",
                       runs_suggest, "  mcpsidecar runs suggest --write");
  suggest->add_flag("--write", runs_.write, "Make that change");
  suggest->add_option("--only", runs_.only, "Only these of the suggested entries")
      ->type_name("ENTRY")
      ->delimiter(',')
      ->allow_extra_args(false);
  suggest->add_option("--spec", runs_.into, "Another spec than the run's")->type_name("FILE");
  for (CLI::App* sub : {list, show, verify, prune, diff, suggest})
    sub->add_flag("--json", runs_.json, "Print JSON");
  show->add_flag("--markdown", runs_.markdown, "Print Markdown, for a CI job's summary")->excludes("--json");
}

}  // namespace mcpsidecar::cli
