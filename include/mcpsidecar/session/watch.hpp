#pragma once

#include "mcpsidecar/session/ending.hpp"
#include "mcpsidecar/session/session_containers.hpp"

namespace mcpsidecar::session {

class Session;

// Reports the changes in one of a session's folders. It doesn't keep the session from going idle. Methods
// throw a RequestError, also once the watch has ended. Safe to share between threads.
class Watch {
 public:
  // Returns once changes are being watched for.
  Watch(Session& session, const std::string& path, bool recursive, bool with_entries = false);
  ~Watch() { helper_->close(); }

  const std::string folder;

  // Each change has `event`, `path`, which is relative to the folder, and perhaps `entry`.
  // Waits for some, and returns none at the timeout.
  std::vector<Json> next(const Timeout& timeout);
  // All that happened before this call, and that no earlier call returned.
  std::vector<Json> so_far();

 private:
  // Returns false if nothing came in time.
  bool receive(const Timeout& timeout);
  void await_sync();

  std::shared_ptr<SessionContainers> containers_;
  SharedGuard slot_;
  std::optional<runtime::Execution> helper_;
  std::mutex mutex_;
  LineSplitter lines_;
  std::string errors_;
  std::vector<Json> changes_;
  bool is_synced_ = false;
};

// The watches that clients poll, by id.
class Watches {
 public:
  std::string add(std::shared_ptr<Watch> watch);
  std::shared_ptr<Watch> find(const std::string& id);
  void remove(const std::string& id);

 private:
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Watch>> watches_;
};

}  // namespace mcpsidecar::session
