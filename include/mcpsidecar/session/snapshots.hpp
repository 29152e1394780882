#pragma once

#include "mcpsidecar/session/session.hpp"

namespace mcpsidecar::session {

// The saved files of a session. No process is saved.
struct Snapshot {
  // A paused session is a snapshot whose id is the session's.
  std::string id;
  std::string name;
  // Of the session that it was saved from.
  Terms terms;
  Strings folders;
  Bytes size = 0;
  std::string created_utc;
  std::string expires_utc;

  [[nodiscard]] bool is_paused_session() const { return id == terms.id; }
  [[nodiscard]] Json describe() const;
  // In the form of Session::describe().
  [[nodiscard]] Json describe_as_session() const;
};

// Snapshots on disk: token-OWNER/ID/ holds manifest.json, and N.tar.zst for each folder. The host never reads
// inside those archives. Methods throw a RequestError. Safe to share between threads.
class SnapshotStore {
 public:
  static constexpr int kFormatVersion = 1;

  explicit SnapshotStore(const Host& host) : host_(host) {}

  // With the session's own id, this is a pause: its processes are killed once its files are known to fit.
  Snapshot save(Session& session, const std::string& id, const std::string& name,
                const std::stop_token& stop);
  void restore(const Snapshot& snapshot, Session& session) const;
  // By id, or else the newest of that name.
  [[nodiscard]] std::optional<Snapshot> find(const std::string& owner, const std::string& id_or_name) const;
  [[nodiscard]] std::optional<Snapshot> paused_session(const std::string& owner, const std::string& id) const;
  // The oldest first.
  [[nodiscard]] std::vector<Snapshot> list(const std::string& owner) const;
  void remove(const Snapshot& snapshot, const char* reason) const;
  // Removes those that have expired, and the drafts that a crash has left.
  void sweep() const;

 private:
  [[nodiscard]] fs::path folder_of(const std::string& owner) const;
  [[nodiscard]] std::optional<Snapshot> with_id(const std::string& owner, const std::string& id) const;

  const Host& host_;
  std::mutex mutex_;
  // One owner's snapshots are saved one at a time, so that together they keep to the quota.
  std::map<std::string, std::mutex> saving_;
};

}  // namespace mcpsidecar::session
