#include "mcpsidecar/session/pool.hpp"

#include <algorithm>

#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/base/scope_guard.hpp"

namespace mcpsidecar::session {

using namespace std::chrono_literals;

Pool::Pool(const policy::SessionRules& rules, const Host& host) : host_(host) {
  set_rules(rules);
  if (!rules.pool_images.empty())
    filler_ = std::jthread([this](const std::stop_token& stop) { keep_full(stop); });
}

void Pool::set_rules(const policy::SessionRules& rules) {
  const std::scoped_lock lock(mutex_);
  rules_ = std::make_shared<const policy::SessionRules>(rules);
  // So that an image which has changed under its name is looked up again.
  images_.clear();
  for (auto& [image, failure] : failures_) failure.when = {};
}

Pool::Key Pool::key_of(const policy::SessionRules& rules, const std::string& image,
                       const policy::SessionLimits& limits) {
  return {image, rules.template_named(image).definition, limits.network};
}

engine::Images Pool::images_for(const Key& key, const policy::Policy& policy, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  if (images_.contains(key)) return images_[key];
  auto& latest = builds_[key];
  if (!latest.valid() || latest.wait_for(0s) == std::future_status::ready)
    latest = std::async(std::launch::async, &engine::Engine::prepare, host_.options.engine, policy);
  const auto build = latest;
  lock.unlock();
  while (build.wait_for(50ms) != std::future_status::ready) {
    if (stop.stop_requested()) throw Cancelled();
  }
  return build.get();
}

std::shared_ptr<SessionContainers> Pool::start(const Key& key, policy::Policy policy,
                                               const std::stop_token& stop) {
  const engine::Images images = images_for(key, policy, stop);

  std::unique_lock lock(mutex_);
  images_[key] = images;
  if (!changed_.wait(lock, stop, [this] { return starting_ < host_.options.engine->max_starting(); }))
    throw Cancelled();
  ++starting_;
  lock.unlock();
  const ScopeGuard done([&] {
    const std::scoped_lock relock(mutex_);
    --starting_;
    // The image may have been removed from the engine.
    if (std::uncaught_exceptions() > 0) images_.erase(key);
    changed_.notify_all();
  });
  return std::make_shared<SessionContainers>(host_, std::move(policy), images, stop);
}

std::shared_ptr<SessionContainers> Pool::make(const policy::SessionRules& rules, const std::string& image,
                                              const policy::SessionLimits& limits,
                                              const std::stop_token& stop) {
  try {
    auto containers = start(key_of(rules, image, limits), policy::session_policy(rules, image, limits), stop);
    const std::scoped_lock lock(mutex_);
    failures_.erase(image);
    return containers;
  } catch (const std::exception& error) {
    const std::scoped_lock lock(mutex_);
    if (!stop.stop_requested() && limits.same_sandbox(rules_->limits))
      failures_[image] = {Clock::now(), error.what()};
    throw;
  }
}

std::shared_ptr<SessionContainers> Pool::take(const policy::SessionRules& rules, const std::string& image,
                                              const policy::SessionLimits& limits,
                                              const std::stop_token& stop, bool& was_ready) {
  const Key key = key_of(rules, image, limits);
  std::unique_lock lock(mutex_);
  const auto found = std::ranges::find_if(ready_, [&](const Pooled& each) {
    return each.key == key && each.limits.same_sandbox(limits) && !each.containers->sandbox().lost();
  });
  was_ready = found != ready_.end();
  if (!was_ready) {
    lock.unlock();
    return make(rules, image, limits, stop);
  }
  std::shared_ptr<SessionContainers> containers = std::move(found->containers);
  ready_.erase(found);
  return containers;
}

void Pool::remove_unfit(const policy::SessionRules& rules) {
  std::list<Pooled> removed_after_unlocking;
  const std::scoped_lock lock(mutex_);
  std::map<std::string, size_t> counts;
  for (auto next = ready_.begin(); next != ready_.end();) {
    const auto each = next++;
    const std::string& image = std::get<0>(each->key);
    const bool fits = std::ranges::count(rules.pool_images, image) != 0 &&
                      each->key == key_of(rules, image, rules.limits) &&
                      each->limits.same_sandbox(rules.limits) && !each->containers->sandbox().lost() &&
                      each->containers->age() <= kLongestInPool && ++counts[image] <= rules.pool_size;
    if (!fits) removed_after_unlocking.splice(removed_after_unlocking.end(), ready_, each);
  }
}

void Pool::add_one(const policy::SessionRules& rules, const std::string& image, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  const auto count =
      std::ranges::count(ready_, image, [](const Pooled& each) { return std::get<0>(each.key); });
  const bool has_failed = failures_.contains(image);
  if (has_failed ? Clock::now() - failures_[image].when < 15s
                 : std::cmp_greater_equal(count, rules.pool_size))
    return;
  lock.unlock();
  try {
    Pooled made{key_of(rules, image, rules.limits), rules.limits, make(rules, image, rules.limits, stop)};
    lock.lock();
    ready_.push_back(std::move(made));
  } catch (const std::exception& error) {
    if (!has_failed && !stop.stop_requested())
      log::warning("no sandbox of {} is kept ready: {}\n{}", image, error.what(), hint_of(error));
  }
}

// Polls, and isn't woken by take(): starting a container at once would slow the first command of the session
// that just took one.
void Pool::keep_full(const std::stop_token& stop) {
  while (Timeout{.stop = stop}.sleep(100ms)) {
    std::unique_lock lock(mutex_);
    const auto rules = rules_;
    lock.unlock();
    remove_unfit(*rules);
    for (const std::string& image : rules->pool_images) add_one(*rules, image, stop);
  }
}

size_t Pool::ready() const {
  const std::scoped_lock lock(mutex_);
  return ready_.size();
}

std::optional<std::string> Pool::trouble() const {
  const std::scoped_lock lock(mutex_);
  const Strings& images = rules_->pool_images;
  if (images.empty() ||
      !std::ranges::all_of(images, [this](const std::string& image) { return failures_.contains(image); }))
    return std::nullopt;
  return failures_.at(images.front()).why;
}

void Pool::close() {
  filler_ = {};
  std::unique_lock lock(mutex_);
  const auto removed_together = std::exchange(ready_, {});
  const auto builds = std::exchange(builds_, {});
  lock.unlock();
  for (const Pooled& each : removed_together) each.containers->sandbox().close();
  for (const auto& [key, build] : builds) build.wait();
}

}  // namespace mcpsidecar::session
