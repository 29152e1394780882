#pragma once

#include <condition_variable>
#include <future>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "mcpsidecar/policy/sessions.hpp"
#include "mcpsidecar/session/session_containers.hpp"

namespace mcpsidecar::session {

// The longest that a sandbox stays in the pool. The bound lets a pod be given a deadline.
inline constexpr std::chrono::hours kLongestInPool(1);

// Creates sandboxes, and keeps some started in advance. Each is handed out once and never reused. Safe to
// share between threads.
class Pool {
 public:
  Pool(const policy::SessionRules& rules, const Host& host);
  ~Pool() { close(); }

  // Pooled sandboxes that no longer fit are replaced.
  void set_rules(const policy::SessionRules& rules);
  // Returns a pooled sandbox or a new one, building or pulling the image if needed. `rules` are its owner's.
  // Sets `was_ready` if the sandbox came from the pool.
  std::shared_ptr<SessionContainers> take(const policy::SessionRules& rules, const std::string& image,
                                          const policy::SessionLimits& limits, const std::stop_token& stop,
                                          bool& was_ready);
  [[nodiscard]] size_t ready() const;
  // Why no session can start, if the latest start of each of the pool's images has failed. Those are tried
  // again every 15 s, even where the pool's size is 0.
  [[nodiscard]] std::optional<std::string> trouble() const;
  // Removes the pooled sandboxes, stops refilling the pool, and waits for any image build.
  void close();

 private:
  // An image's name, its template's definition, and whether Squid's image is needed too.
  using Key = std::tuple<std::string, std::string, bool>;
  struct Pooled {
    Key key;
    policy::SessionLimits limits;
    std::shared_ptr<SessionContainers> containers;
  };
  struct Failure {
    Deadline when;
    std::string why;
  };

  static Key key_of(const policy::SessionRules& rules, const std::string& image,
                    const policy::SessionLimits& limits);
  engine::Images images_for(const Key& key, const policy::Policy& policy, const std::stop_token& stop);
  std::shared_ptr<SessionContainers> make(const policy::SessionRules& rules, const std::string& image,
                                          const policy::SessionLimits& limits, const std::stop_token& stop);
  std::shared_ptr<SessionContainers> start(const Key& key, policy::Policy policy,
                                           const std::stop_token& stop);
  void keep_full(const std::stop_token& stop);
  void remove_unfit(const policy::SessionRules& rules);
  void add_one(const policy::SessionRules& rules, const std::string& image, const std::stop_token& stop);

  const Host& host_;
  mutable std::mutex mutex_;
  std::shared_ptr<const policy::SessionRules> rules_;
  std::condition_variable_any changed_;
  size_t starting_ = 0;
  std::map<Key, engine::Images> images_;
  // The latest build for each key. A build continues even if every request that waits for it is cancelled.
  std::map<Key, std::shared_future<engine::Images>> builds_;
  std::list<Pooled> ready_;
  // By image, for sandboxes with the pool's limits.
  std::map<std::string, Failure> failures_;
  std::jthread filler_;
};

}  // namespace mcpsidecar::session
