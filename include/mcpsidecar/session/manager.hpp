#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <thread>

#include "mcpsidecar/base/scope_guard.hpp"
#include "mcpsidecar/base/tasks.hpp"
#include "mcpsidecar/session/pool.hpp"
#include "mcpsidecar/session/snapshots.hpp"

namespace mcpsidecar::session {

// The sessions of a server, or of a run. An owner never sees another owner's sessions. Each method throws a
// RequestError for errors that are meant for the client. Safe to share between threads.
class Manager {
 public:
  // Of these rules, only the pool's and `max_sessions` count. The rest come with each Owner.
  Manager(const policy::SessionRules& rules, Host host);
  ~Manager() { close(); }

  void set_rules(const policy::SessionRules& rules);

  std::shared_ptr<Session> create(const Owner& owner, Terms terms, const std::stop_token& stop);
  // A paused session gives the error `session_paused`.
  [[nodiscard]] std::shared_ptr<Session> find(const Owner& owner, const std::string& id) const;
  // The running sessions of the owner of that name that have all of `labels`.
  [[nodiscard]] std::vector<std::shared_ptr<Session>> list(const std::string& owner,
                                                           const Labels& labels = {}) const;
  // Describes the session, or those that have all of `labels`, whether running or paused.
  [[nodiscard]] Json describe(const Owner& owner, const std::string& id) const;
  [[nodiscard]] Json describe_all(const Owner& owner, const Labels& labels) const;
  // Replaces the session's sandbox with a new one. The session keeps its id.
  void reset(const Owner& owner, Session& session, const std::stop_token& stop);
  // Ends the sessions. With `wait`, returns only once their sandboxes have been removed.
  void end(const std::vector<std::shared_ptr<Session>>& sessions, const std::string& reason,
           bool wait = true);
  // Ends the sessions with these ids, and deletes those that are paused. Unknown ids are skipped.
  void remove(const Owner& owner, const Strings& ids);

  Snapshot save(Session& session, const std::string& name, const std::stop_token& stop);
  // Kills the session's processes, saves its files, and ends it. If saving fails, it stays.
  Snapshot pause(const std::shared_ptr<Session>& session);
  // Starts a paused session again under its id, by default with the lifetime that it first had. One that is
  // running is returned as it is.
  std::shared_ptr<Session> resume(const Owner& owner, const std::string& id, const std::stop_token& stop,
                                  std::optional<Milliseconds> lifetime = {});
  [[nodiscard]] const SnapshotStore& snapshots() const { return snapshots_; }
  [[nodiscard]] Snapshot snapshot(const Owner& owner, const std::string& id_or_name) const;

  [[nodiscard]] size_t count() const;
  [[nodiscard]] size_t max_sessions() const { return max_sessions_; }
  [[nodiscard]] size_t busy() const;
  [[nodiscard]] const Pool& pool() const { return pool_; }

  // Ends every session, or pauses it if it asked for that at a timeout, and refuses new ones.
  void close();

 private:
  struct Ended {
    std::string id;
    std::string owner;
    std::string reason;
  };

  std::shared_ptr<Session> start(const Owner& owner, Terms terms, const std::optional<Snapshot>& from,
                                 const std::stop_token& stop);
  // Reserves a slot in the owner's and the server's quotas until the result is destroyed. If a quota is full
  // but an ended session is about to free a slot, waits for that.
  SharedGuard reserve_slot(const Owner& owner, const std::stop_token& stop);
  // Until the result is destroyed, no other thread pauses, resumes or deletes the session with this id.
  SharedGuard reserve_id(const std::string& id);
  std::shared_ptr<SessionContainers> obtain(const Owner& owner, const Terms& terms,
                                            const std::stop_token& stop, Json& fields);
  [[nodiscard]] std::shared_ptr<Session> running(const std::string& owner, const std::string& id) const;
  [[nodiscard]] std::vector<std::shared_ptr<Session>> all() const;
  void end_overdue(const std::stop_token& stop);
  // If the pause fails, the session ends.
  void pause_later(const std::shared_ptr<Session>& session);

  const Host host_;
  mutable std::mutex mutex_;
  std::condition_variable_any freed_;
  bool closed_ = false;
  std::atomic<size_t> max_sessions_;
  std::set<std::string> reserved_ids_;
  std::map<std::string, size_t> slots_;
  size_t all_slots_ = 0;
  // The owner of each ended session whose sandbox is still being removed, and so still holds a quota slot.
  std::multiset<std::string> leaving_;
  std::map<std::string, std::pair<std::shared_ptr<Session>, SharedGuard>> sessions_;
  std::deque<Ended> ended_;
  std::stop_source closing_;
  SnapshotStore snapshots_{host_};
  Pool pool_;
  Tasks removals_{8};
  // Pauses at a timeout, and other work that must not hold the reaper up.
  std::optional<Tasks> chores_{4};
  std::jthread reaper_;
};

}  // namespace mcpsidecar::session
