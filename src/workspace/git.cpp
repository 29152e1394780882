#include "mcpsidecar/workspace/git.hpp"

#include <fmt/format.h>

#include "mcpsidecar/base/error.hpp"
#include "mcpsidecar/base/pattern.hpp"

namespace mcpsidecar::workspace {
namespace {

const Strings kHarmless{"core.repositoryformatversion",
                        "core.filemode",
                        "core.ignorecase",
                        "core.symlinks",
                        "core.autocrlf",
                        "core.eol",
                        "core.sparsecheckout*",
                        "index.sparse",
                        "extensions.objectformat",
                        "extensions.refstorage",
                        "extensions.partialclone",
                        "remote.**.url",
                        "remote.**.fetch",
                        "remote.**.promisor",
                        "remote.**.partialclonefilter",
                        "branch.**.remote",
                        "branch.**.merge",
                        "submodule.**.url",
                        "submodule.**.active",
                        "pull.rebase"};
const Strings kCredentials{"http.*", "credential.*", "url.*", "remote.**.pushurl"};

CommandResult try_git(const fs::path& folder, const Strings& arguments, const fs::path& input = "/dev/null") {
  if (!find_program("git"))
    throw Error("run", "git", "it is not on PATH", "a workspace in a repository needs git on the host");
  // A hook that calls mcpsidecar has these set for its own repository.
  Strings argv{"sh",
               "-c",
               R"(unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE; exec git "$@" <"$0")",
               input,
               "-C",
               folder,
               "-c",
               "core.fsmonitor=",
               "-c",
               "core.hooksPath=/dev/null"};
  argv.insert(argv.end(), arguments.begin(), arguments.end());
  return run_command({.argv = argv, .interruptible = true});
}

Setting setting_in(std::string_view entry) {
  const auto [key, value] = split_once(entry, '\n');
  return {std::string(key), std::string(contains(entry, "\n") ? value : "true")};
}

// An ssh URL keeps its user.
std::string without_credentials(std::string value) {
  const size_t scheme = value.find("://");
  if (scheme == std::string::npos) return value;
  const size_t start = scheme + 3;
  const size_t at = value.rfind('@');
  const bool has_user = at != std::string::npos && at >= start;
  if (has_user && (!value.starts_with("ssh") || value.find(':', start) < at))
    value.erase(start, at + 1 - start);
  return value.substr(0, value.find_first_of("?#", start));
}

std::string quoted(std::string_view text) {
  std::string result = "\"";
  for (const char c : text)
    result += c == '\n' ? "\\n" : std::string(c == '"' || c == '\\' ? 1 : 0, '\\') + c;
  return result + '"';
}

fs::path with_home(const std::string& path) {
  return path.starts_with("~/") ? host_variable("HOME").value_or("") + path.substr(1) : path;
}

void read_configuration(const fs::path& folder, bool with_credentials, Repository& repository) {
  fs::path excludes =
      fs::path(host_variable("XDG_CONFIG_HOME").value_or(with_home("~/.config"))) / "git/ignore";
  const std::string listed = git(folder, {"config", "--list", "--show-scope", "-z"}, "read the git config");
  const auto fields = split(listed, '\0');
  for (size_t i = 0; i + 1 < fields.size(); i += 2) {
    if (fields[i] == "command" && fields[i + 1].ends_with("\n/dev/null")) continue;
    const auto [key, value] = setting_in(fields[i + 1]);
    const bool local = fields[i] == "local" || fields[i] == "worktree";
    if (key == "user.name" || key == "user.email") repository.identity.push_back({key, value});
    if (key == "core.excludesfile") excludes = repository.top / with_home(value);
    if (key == "core.hookspath" || key == "core.fsmonitor")
      repository.executed.push_back(repository.top / with_home(value));
    if (key.starts_with("include") && key.ends_with(".path"))
      repository.executed.push_back(repository.common_folder / with_home(value));
    if (local &&
        (any_pattern_matches(kHarmless, key) || (with_credentials && any_pattern_matches(kCredentials, key))))
      repository.settings.push_back({key, with_credentials ? value : without_credentials(value)});
  }
  repository.excludes = try_read_file(excludes).value_or("") + "\n";
}

bool may_be_in_repository(const fs::path& folder) {
  std::error_code unreadable;
  return fs::exists(folder / ".git", unreadable) ||
         (folder != folder.root_path() && may_be_in_repository(folder.parent_path()));
}

}  // namespace

std::string git(const fs::path& folder, const Strings& arguments, std::string_view operation,
                const fs::path& input) {
  CommandResult result = try_git(folder, arguments, input);
  if (result.code != 0) throw Error(operation, "in " + folder.string(), last_lines(result.errors, 6));
  return std::move(result.output);
}

Settings read_settings(const fs::path& file) {
  const std::string listed =
      git("/", {"config", "--file", file, "--no-includes", "--list", "-z"}, "read the sandbox's git config");
  Settings settings;
  std::ranges::transform(split(listed, '\0'), std::back_inserter(settings), setting_in);
  return settings;
}

std::string settings_text(const Settings& settings) {
  std::string text;
  std::string open;
  for (const auto& [key, value] : settings) {
    const size_t first = key.find('.');
    const size_t last = key.rfind('.');
    const std::string header =
        key.substr(0, first) +
        (first == last ? "" : " " + workspace::quoted(key.substr(first + 1, last - first - 1)));
    if (std::exchange(open, header) != header) text += fmt::format("[{}]\n", header);
    text += fmt::format("\t{} = {}\n", key.substr(last + 1),
                        is_word(value, "/:.@+*_-") ? value : workspace::quoted(value));
  }
  return text;
}

Repository Repository::at(const fs::path& folder, bool with_credentials) {
  Repository repository;
  const bool likely = may_be_in_repository(folder);
  if (likely) {
    const std::string found =
        git(folder, {"rev-parse", "--show-toplevel", "--absolute-git-dir", "--git-common-dir"},
            "read the repository");
    const auto lines = split(found, '\n');
    if (lines.size() != 3)
      throw Error("read the repository", "in " + folder.string(), "its path has a line break");
    repository = {lines[0], lines[1], real_path(folder / lines[2]),
                  std::string(trim(try_git(folder, {"rev-parse", "-q", "--verify", "HEAD"}).output))};
    const std::string tracked = git(folder, {"ls-files", "-z"}, "list the repository");
    for (const std::string_view path : split(tracked, '\0')) repository.tracked.emplace_back(path);
  }
  if (likely || find_program("git")) read_configuration(folder, with_credentials, repository);
  if (!likely) return repository;
  repository.excludes += try_read_file(repository.common_folder / "info/exclude").value_or("");
  std::error_code none;
  for (const auto& hook : fs::directory_iterator(repository.common_folder / "hooks", none))
    repository.executed.push_back(hook);
  return repository;
}

}  // namespace mcpsidecar::workspace
