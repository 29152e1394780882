#include "mcpsidecar/workspace/changes.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/error.hpp"
#include "mcpsidecar/base/tar.hpp"
#include "mcpsidecar/base/url.hpp"
#include "mcpsidecar/workspace/walk.hpp"

namespace mcpsidecar::workspace {
namespace {

using Kind = TarEntry::Kind;

constexpr int kFormatVersion = 1;
constexpr const char* kIndex = "changes.json";
constexpr std::array<std::string_view, 3> kKinds{"file", "folder", "link"};

// A name is any bytes, and JSON holds only Unicode.
std::string written(std::string_view path) { return percent_encoded(path, "/ !#$&'()*+,:;=@[]^{}"); }
std::string read_path(const Json& value) { return percent_decoded(value.get<std::string>()); }

Json version_json(const std::optional<Stored>& version) {
  if (!version) return nullptr;
  const TarEntry& entry = version->entry;
  Json result{{"type", kKinds.at(static_cast<size_t>(entry.kind))},
              {"mode", fmt::format("{:03o}", entry.mode)}};
  if (entry.kind == Kind::kFile) result.update({{"size", entry.size}, {"offset", version->offset}});
  if (entry.kind == Kind::kLink) result["target"] = written(entry.target);
  return result;
}

std::optional<Stored> read_version(const Json& value, const std::string& path) {
  if (value.is_null()) return std::nullopt;
  const auto kind = std::ranges::find(kKinds, text_member(value, "type")) - kKinds.begin();
  if (std::cmp_equal(kind, kKinds.size())) throw Error("", "", "an entry has an unknown type");
  const auto mode = static_cast<mode_t>(parse_unsigned(text_member(value, "mode"), 8).value_or(0) & 0777U);
  return Stored{{path, static_cast<Kind>(kind), mode, value.value("size", Bytes{0}), 0,
                 percent_decoded(text_member(value, "target"))},
                value.value("offset", Bytes{0})};
}

void read_index(const Json& index, Changes& changes) {
  if (index.at("format_version") != kFormatVersion) throw Error("", "", "a later mcpsidecar wrote it");
  changes.root = real_path(changes.folder / read_path(index.at("root")));
  changes.ignored = index.at("ignored");
  changes.base = index.at("base");
  changes.head = index.at("head");
  for (const Json& path : index.at("closed")) changes.closed.push_back(read_path(path));
  for (const auto& [path, reason] : index.at("watched").items())
    changes.watched[percent_decoded(path)] = reason;
  for (const Json& each : index.at("left"))
    changes.left.push_back({read_path(each.at("path")), each.at("reason")});
  for (const Json& each : index.at("commits")) changes.commits.push_back({each.at("id"), each.at("subject")});
  for (const Json& each : index.at("changes")) {
    const std::string path = clean_path(read_path(each.at("path")));
    Change change{path, read_version(each.at("before"), path), read_version(each.at("after"), path),
                  each.value("before_lost", false)};
    if (path.empty() || changes.is_closed(path) || (!change.before && !change.after))
      throw Error("", "", "it has a change that no run would list");
    // By today's list, which may be longer than that of the run.
    change.flag = flag_for(path, change.after ? change.after->entry.target : "", changes.watched);
    change.partner = percent_decoded(text_member(each, change.after ? "renamed_from" : "renamed_to"));
    changes.list.push_back(std::move(change));
  }
  std::ranges::sort(changes.list, {}, &Change::path);
}

}  // namespace

std::string_view Change::status() const {
  if (!partner.empty()) return "renamed";
  if (before && after) return "modified";
  return after ? "added" : "deleted";
}

Changes Changes::load(const fs::path& run_directory) {
  Changes changes{run_directory / "workspace"};
  if (!fs::exists(changes.folder / kIndex)) {
    throw Error(
        "", near_path(run_directory).string(),
        fs::exists(changes.folder)
            ? "its changes were not collected: it is still running, or ended before it could store them"
            : "this run had no workspace",
        fs::exists(changes.folder) ? "" : "add [workspace] to the spec, or name another run");
  }
  try {
    read_index(parse_json(read_file(changes.folder / kIndex, kGiB)).value_or(Json()), changes);
  } catch (const std::exception& error) {
    throw Error("read", (changes.folder / kIndex).string(), error.what());
  }
  return changes;
}

Json Changes::to_json() const {
  // A project that is moved takes its records along.
  Json index{{"format_version", kFormatVersion},
             {"root", written((is_within(folder, root) ? root.lexically_relative(folder) : root).string())},
             {"ignored", ignored},
             {"base", base},
             {"head", head},
             {"watched", Json::object()}};
  for (const char* key : {"changes", "closed", "left", "commits"}) index[key] = Json::array();
  for (const std::string& path : closed) index["closed"].push_back(written(path));
  for (const auto& [path, reason] : watched) index["watched"][written(path)] = reason;
  for (const auto& [path, reason] : left)
    index["left"].push_back({{"path", written(path)}, {"reason", reason}});
  for (const auto& [id, subject] : commits) index["commits"].push_back({{"id", id}, {"subject", subject}});
  for (const Change& change : list) {
    Json entry{{"path", written(change.path)},
               {"status", change.status()},
               {"before", version_json(change.before)},
               {"after", version_json(change.after)},
               {"flagged", change.flag.empty() ? Json() : Json(change.flag)}};
    if (change.before_lost) entry["before_lost"] = true;
    if (!change.partner.empty())
      entry[change.after ? "renamed_from" : "renamed_to"] = written(change.partner);
    index["changes"].push_back(std::move(entry));
  }
  return index;
}

void Changes::save() const { write_file(folder / kIndex, to_document(to_json())); }

const Change* Changes::find(const std::string& path) const {
  const auto found = std::ranges::lower_bound(list, path, {}, &Change::path);
  return found != list.end() && found->path == path ? &*found : nullptr;
}

std::vector<const Change*> Changes::select(const Strings& paths) const {
  std::set<const Change*> chosen;
  const auto choose = [&](const Change* change) {
    if (change == nullptr) return;
    chosen.insert(change);
    for (fs::path above = fs::path(change->path).parent_path(); change->after && !above.empty();
         above = above.parent_path()) {
      if (const Change* parent = find(above)) chosen.insert(parent);
    }
  };
  for (const std::string& path : paths.empty() ? Strings{""} : paths) {
    bool any = path.empty();
    for (const Change& change : list) {
      if (!path.empty() && !is_under(change.path, path)) continue;
      any = true;
      choose(&change);
      choose(find(change.partner));
    }
    if (!any)
      throw Error("", path, "the run changed nothing there",
                  "`mcpsidecar runs diff --stat` lists its changes");
  }
  return {chosen.begin(), chosen.end()};
}

const std::string& Changes::flag_of(const Change& change) const {
  const Change* partner = find(change.partner);
  return change.flag.empty() && partner != nullptr ? partner->flag : change.flag;
}

bool Changes::is_shown(const Change& change) const {
  if (!change.after && !change.partner.empty()) return false;
  if ((change.before && !change.was_folder()) || (change.after && !change.is_folder())) return true;
  const auto next = std::ranges::lower_bound(list, change.path + "/", {}, &Change::path);
  return next == list.end() || !is_under(next->path, change.path);
}

bool Changes::is_closed(std::string_view path) const {
  const std::string folded = lower(path);
  return contains("/" + folded + "/", "/.docker_sandbox/") ||
         std::ranges::any_of(closed,
                             [&](const std::string& other) { return is_under(folded, lower(other)); });
}

// Beside the run directory, which is signed and never changes.
fs::path Changes::applied_file() const {
  return folder.parent_path().parent_path() / "applied" / folder.parent_path().filename();
}

std::set<std::string> Changes::applied() const {
  const std::string text = try_read_file(applied_file()).value_or("");
  std::set<std::string> paths;
  for (const std::string_view line : split(text, '\n')) paths.insert(percent_decoded(line));
  return paths;
}

void Changes::note_applied(const Strings& paths) const {
  std::string text;
  for (const std::string& path : paths) text += written(path) + "\n";
  make_directories(applied_file().parent_path());
  write_all(open_file(applied_file(), O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW, 0600).get(), text,
            applied_file().string());
}

bool host_has(int root, const std::string& path, const std::optional<Stored>& version,
              const Archive& archive) {
  const auto found = look(root, path);
  if (!found || !version) return !found && !version;
  const TarEntry& wanted = version->entry;
  if (found->kind != wanted.kind || found->size != wanted.size || found->target != wanted.target)
    return false;
  return found->size == 0 ||
         archive.same_bytes(*version, open_beneath(root, path, O_RDONLY | O_NONBLOCK).get());
}

}  // namespace mcpsidecar::workspace
