#include "mcpsidecar/session/session.hpp"

#include <fmt/format.h>

#include "mcpsidecar/base/log.hpp"

namespace mcpsidecar::session {
namespace {

struct ActivityLimit {
  size_t most;
  const char* name;
};

// By Session::Activity.
constexpr std::array<ActivityLimit, 4> kActivityLimits{{{32, "commands and transfers"},
                                                        {2, "snapshots being saved"},
                                                        {64, "connections to its ports"},
                                                        {8, "watches"}}};

}  // namespace

void Session::record(std::string_view event, Json fields) const {
  fields.update({{"session", terms.id}, {"owner", terms.owner}, {"image", terms.image}});
  try {
    host_.record(event, std::move(fields));
  } catch (const Error& error) {
    log::report(error);
    throw RequestError(503, "not_recorded", "the audit log can't be written");
  }
}

SandboxUse Session::use(Activity activity) {
  if (const auto why = why_lost())
    throw RequestError(410, "sandbox_lost",
                       fmt::format("the session's sandbox is gone ({}); reset it for a new one", *why));
  const std::scoped_lock lock(mutex_);
  if (!containers_) throw RequestError(404, "no_such_session", "the session has ended");
  if (is_pausing_ && activity != Activity::kSnapshot)
    throw RequestError(409, "session_paused", "the session is being paused");
  const auto index = static_cast<size_t>(activity);
  if (const auto [most, name] = kActivityLimits.at(index); active_.at(index) >= most)
    throw RequestError(429, "session_busy", fmt::format("a session may have {} {} at once", most, name));
  ++active_.at(index);
  return {containers_, shared_scope_guard([this, index] {
            const std::scoped_lock relock(mutex_);
            --active_.at(index);
            last_used_ = Clock::now();
          })};
}

Milliseconds Session::timeout_for(std::optional<Milliseconds> asked) const {
  if (asked > terms.limits.max_timeout)
    throw RequestError(
        400, "over_limit",
        "the timeout may be at most the session's max_timeout, " + format_duration(terms.limits.max_timeout));
  return asked.value_or(terms.limits.timeout);
}

void Session::extend(Milliseconds remaining, bool if_longer) {
  const Milliseconds most = terms.limits.max_lifetime;
  const auto age = std::chrono::duration_cast<Milliseconds>(Clock::now() - created_);
  Milliseconds lifetime = age + remaining;
  // A client that asks for the longest lifetime just after the start gets it, less its age.
  if (!if_longer && lifetime > most + std::chrono::minutes(1))
    throw RequestError(400, "over_limit",
                       fmt::format("a session may live {}, and this one has lived {}", format_duration(most),
                                   format_duration(age)));
  lifetime = std::min(lifetime, most);
  if (const std::scoped_lock lock(mutex_); if_longer && lifetime <= lifetime_) return;
  record("session_extend", {{"lifetime", as_seconds(lifetime)}});
  const std::scoped_lock lock(mutex_);
  lifetime_ = lifetime;
  last_used_ = Clock::now();
}

std::optional<std::string> Session::why_lost() const {
  std::unique_lock lock(mutex_);
  const auto containers = containers_;
  lock.unlock();
  if (!containers || !containers->sandbox().lost()) return std::nullopt;
  return containers->sandbox().why_lost();
}

bool Session::note_loss() {
  const std::scoped_lock lock(mutex_);
  return containers_ && containers_->sandbox().lost() && !std::exchange(loss_is_noted_, true);
}

Json Session::describe() const {
  Json fields = terms.describe();
  const auto loss = why_lost();
  fields["state"] = busy() > 0 ? "busy" : "ready";
  if (loss) fields.update({{"state", "lost"}, {"detail", *loss}});
  const std::scoped_lock lock(mutex_);
  if (!containers_) fields["state"] = "ended";
  fields.update({{"id", terms.id},
                 {"created_utc", utc_timestamp(created_utc_)},
                 {"expires_utc", utc_timestamp(created_utc_ + lifetime_)},
                 {"lifetime", as_seconds(lifetime_)},
                 {"container_name", containers_ ? Json(containers_->sandbox().spec.name) : Json()},
                 {"image_id", containers_ ? Json(containers_->sandbox().spec.image.id) : Json()}});
  return fields;
}

size_t Session::busy() const {
  const std::scoped_lock lock(mutex_);
  return active_.at(static_cast<size_t>(Activity::kWork)) +
         active_.at(static_cast<size_t>(Activity::kSnapshot));
}

std::optional<std::string> Session::overdue() const {
  const bool is_working = busy() > 0;
  const std::scoped_lock lock(mutex_);
  if (is_pausing_) return std::nullopt;
  if (Clock::now() - created_ > lifetime_) return "lifetime";
  if (!is_working && active_.at(static_cast<size_t>(Activity::kConnection)) == 0 &&
      Clock::now() - last_used_ > terms.limits.idle)
    return "idle";
  return std::nullopt;
}

bool Session::is_pausing() const {
  const std::scoped_lock lock(mutex_);
  return is_pausing_;
}

void Session::set_pausing(bool is_pausing) {
  const std::scoped_lock lock(mutex_);
  is_pausing_ = is_pausing;
}

std::shared_ptr<SessionContainers> Session::replace(std::shared_ptr<SessionContainers> containers) {
  if (!containers) transcript.close();
  const std::scoped_lock lock(mutex_);
  last_used_ = Clock::now();
  loss_is_noted_ = false;
  // An ended session stays ended.
  return containers_ ? std::exchange(containers_, std::move(containers)) : std::move(containers);
}

}  // namespace mcpsidecar::session
