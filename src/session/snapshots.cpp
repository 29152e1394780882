#include "mcpsidecar/session/snapshots.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "mcpsidecar/base/log.hpp"

namespace mcpsidecar::session {
namespace {

constexpr const char* kManifest = "manifest.json";
constexpr std::string_view kSnapshotDraft = ".draft-";
constexpr size_t kMostSnapshots = 1000;

fs::path archive_in(const fs::path& folder, size_t index) {
  return folder / fmt::format("{}.tar.zst", index);
}

// nullopt if there is none in `folder`.
std::optional<Snapshot> read_snapshot(const fs::path& folder) {
  const auto text = try_read_file(folder / kManifest);
  if (!text) return std::nullopt;
  const std::string id = folder.filename();
  try {
    const Json manifest = Json::parse(*text);
    if (manifest.at("format_version") != SnapshotStore::kFormatVersion)
      throw Error("a later release saved it");
    return Snapshot{id,
                    manifest.at("name"),
                    Terms::from_stored(manifest.at("session")),
                    manifest.at("folders"),
                    manifest.at("size"),
                    manifest.at("created_utc"),
                    manifest.at("expires_utc")};
  } catch (const std::exception& error) {
    throw RequestError(409, "bad_snapshot",
                       fmt::format("the snapshot {} can't be read: {}", id, error.what()));
  }
}

// Those that have expired too, but none that can't be read.
std::vector<Snapshot> snapshots_in(const fs::path& folder) {
  std::vector<Snapshot> snapshots;
  std::error_code none_yet;
  for (const fs::path& each : fs::directory_iterator(folder, none_yet)) {
    if (each.filename().string().starts_with(kSnapshotDraft)) continue;
    try {
      if (auto snapshot = read_snapshot(each)) snapshots.push_back(std::move(*snapshot));
    } catch (const RequestError& error) {
      log::debug("{}", error.what());
    }
  }
  std::ranges::sort(snapshots, {}, &Snapshot::created_utc);
  return snapshots;
}

bool has_expired(const Snapshot& snapshot) { return snapshot.expires_utc <= utc_timestamp(); }

void check_quota(const Session& session, Bytes used, Bytes size) {
  if (const Bytes quota = session.snapshot_quota; used + size > quota) {
    throw RequestError(413, "snapshot_quota",
                       fmt::format("the session's files don't fit in this token's {} for snapshots and "
                                   "paused sessions, of which {} is in use",
                                   format_size(quota), format_size(used)));
  }
}

// Saves nothing. The session's processes still run, so a file may change meanwhile.
void check_fit(Session& session, const Strings& folders, Bytes used) {
  Bytes size = 0;
  for (const std::string& folder : folders) {
    try {
      session.download({link::files::kSave, folder},
                       [&](std::string_view bytes) { check_quota(session, used, size += bytes.size()); });
    } catch (const RequestError& error) {
      if (error.code != "file_changed") throw;
    }
  }
}

void sync_to_disk(const fs::path& path) {
  if (::fsync(open_file(path, O_RDONLY).get()) != 0) throw system_error("write", path.string());
}

}  // namespace

Json Snapshot::describe() const {
  return {{"id", id},
          {"name", name},
          {"image", terms.image},
          {"session", terms.id},
          {"size", size},
          {"created_utc", created_utc},
          {"expires_utc", expires_utc},
          {"paused", is_paused_session()}};
}

Json Snapshot::describe_as_session() const {
  Json fields = terms.describe();
  fields.update({{"id", id},
                 {"state", "paused"},
                 {"created_utc", created_utc},
                 {"expires_utc", expires_utc},
                 {"container_name", nullptr},
                 {"image_id", nullptr}});
  return fields;
}

fs::path SnapshotStore::folder_of(const std::string& owner) const {
  return host_.snapshot_folder / ("token-" + owner);
}

Snapshot SnapshotStore::save(Session& session, const std::string& id, const std::string& name,
                             const std::stop_token& stop) {
  const Terms& terms = session.terms;
  if (host_.snapshot_folder.empty())
    throw RequestError(501, "not_offered", "these sessions have no snapshots");
  if (!name.empty() && (!is_word(name, "-_./:") || name.size() > 128))
    throw RequestError(400, "bad_request", "a snapshot's name has up to 128 letters, digits and -_./:");
  const SandboxUse use = session.use(Session::Activity::kSnapshot);
  std::unique_lock lock(mutex_);
  std::mutex& owners_turn = saving_[terms.owner];
  lock.unlock();
  const std::scoped_lock turn(owners_turn);

  const std::vector<Snapshot> others = list(terms.owner);
  Bytes used = 0;
  for (const Snapshot& other : others) used += other.size;
  if (others.size() >= kMostSnapshots)
    throw RequestError(413, "snapshot_quota",
                       fmt::format("this token may keep {} snapshots and paused sessions; delete one first",
                                   kMostSnapshots));
  const Strings folders = use.containers->writable_folders();
  if (id == terms.id) {
    check_fit(session, folders, used);
    use.containers->sandbox().link().kill_all("the session was being paused");
  }
  const auto now = std::chrono::system_clock::now();
  Snapshot snapshot{
      id, name, terms, folders, 0, utc_timestamp(now), utc_timestamp(now + terms.limits.snapshot_expiry)};
  const fs::path folder = folder_of(terms.owner);
  const fs::path draft = folder / (std::string(kSnapshotDraft) + random_hex(8));
  make_directories(draft);
  fs::permissions(folder, fs::perms::owner_all);
  const ScopeGuard tidy([&] {
    std::error_code gone;
    fs::remove_all(draft, gone);
  });
  for (size_t i = 0; i < snapshot.folders.size(); ++i) {
    const Fd file = open_file(archive_in(draft, i), O_WRONLY | O_CREAT | O_EXCL);
    const auto store = [&](std::string_view bytes) {
      snapshot.size += bytes.size();
      check_quota(session, used, snapshot.size);
      write_all(file.get(), bytes, "the snapshot");
    };
    session.download({link::files::kSave, snapshot.folders[i]}, store, stop);
  }
  write_file(draft / kManifest, to_document({{"format_version", kFormatVersion},
                                             {"name", name},
                                             {"session", terms.to_stored()},
                                             {"folders", snapshot.folders},
                                             {"size", snapshot.size},
                                             {"created_utc", snapshot.created_utc},
                                             {"expires_utc", snapshot.expires_utc}}));
  for (const fs::path& file : fs::directory_iterator(draft)) sync_to_disk(file);
  sync_to_disk(draft);
  session.record("snapshot_saved", {{"snapshot", id}, {"name", name}, {"bytes", snapshot.size}});
  fs::rename(draft, folder / id);
  sync_to_disk(folder);
  return snapshot;
}

void SnapshotStore::restore(const Snapshot& snapshot, Session& session) const {
  const Strings writable = session.use().containers->writable_folders();
  // Opened first, since the snapshot may be deleted meanwhile.
  std::vector<Fd> archives;
  for (const std::string& folder : snapshot.folders) {
    if (std::ranges::count(writable, folder) == 0)
      throw RequestError(409, "bad_snapshot",
                         fmt::format("the snapshot has {}, which the image {} doesn't make writable", folder,
                                     session.terms.image));
    archives.push_back(
        open_file(archive_in(folder_of(snapshot.terms.owner) / snapshot.id, archives.size()), O_RDONLY));
  }
  for (size_t i = 0; i < archives.size(); ++i) {
    session.upload({link::files::kRestore, snapshot.folders[i]}, [&](const Session::Sink& sink) {
      for (std::string bytes; !(bytes = read_some(archives[i].get(), "the snapshot").value_or("")).empty();)
        sink(bytes);
    });
  }
}

std::optional<Snapshot> SnapshotStore::with_id(const std::string& owner, const std::string& id) const {
  if (host_.snapshot_folder.empty() || !is_word(id, "") || id.size() > 64) return std::nullopt;
  auto snapshot = read_snapshot(folder_of(owner) / id);
  return snapshot && !has_expired(*snapshot) ? snapshot : std::nullopt;
}

std::optional<Snapshot> SnapshotStore::find(const std::string& owner, const std::string& id_or_name) const {
  std::optional<Snapshot> found = with_id(owner, id_or_name);
  if (found || id_or_name.empty()) return found;
  for (const Snapshot& each : list(owner)) {
    if (each.name == id_or_name) found = each;
  }
  return found;
}

std::optional<Snapshot> SnapshotStore::paused_session(const std::string& owner, const std::string& id) const {
  auto snapshot = with_id(owner, id);
  return snapshot && snapshot->is_paused_session() ? snapshot : std::nullopt;
}

std::vector<Snapshot> SnapshotStore::list(const std::string& owner) const {
  if (host_.snapshot_folder.empty()) return {};
  std::vector<Snapshot> snapshots = snapshots_in(folder_of(owner));
  std::erase_if(snapshots, has_expired);
  return snapshots;
}

void SnapshotStore::remove(const Snapshot& snapshot, const char* reason) const {
  const fs::path folder = folder_of(snapshot.terms.owner);
  host_.record("snapshot_removed", {{"snapshot", snapshot.id},
                                    {"session", snapshot.terms.id},
                                    {"owner", snapshot.terms.owner},
                                    {"reason", reason}});
  // In one step, so that a crash leaves no part of a snapshot under its id.
  const fs::path draft = folder / (std::string(kSnapshotDraft) + random_hex(8));
  std::error_code gone;
  fs::rename(folder / snapshot.id, draft, gone);
  fs::remove_all(draft, gone);
}

void SnapshotStore::sweep() const {
  std::error_code gone;
  for (const fs::path& folder : fs::directory_iterator(host_.snapshot_folder, gone)) {
    if (!folder.filename().string().starts_with("token-")) continue;
    for (const Snapshot& each : snapshots_in(folder)) {
      if (has_expired(each)) remove(each, "expired");
    }
    // Another server may share the folder, and saving one archive may take an hour.
    for (const fs::path& each : fs::directory_iterator(folder, gone)) {
      if (each.filename().string().starts_with(kSnapshotDraft) &&
          fs::last_write_time(each, gone) < fs::file_time_type::clock::now() - std::chrono::hours(2))
        fs::remove_all(each, gone);
    }
  }
}

}  // namespace mcpsidecar::session
