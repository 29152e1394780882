#include <algorithm>

#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/session/manager.hpp"

// The Manager's methods that involve snapshots and paused sessions.
namespace mcpsidecar::session {

SharedGuard Manager::reserve_id(const std::string& id) {
  std::unique_lock lock(mutex_);
  freed_.wait(lock, [&] { return !reserved_ids_.contains(id); });
  reserved_ids_.insert(id);
  return shared_scope_guard([this, id] {
    const std::scoped_lock relock(mutex_);
    reserved_ids_.erase(id);
    freed_.notify_all();
  });
}

Snapshot Manager::snapshot(const Owner& owner, const std::string& id_or_name) const {
  auto found = snapshots_.find(owner.name, id_or_name);
  if (!found) throw RequestError(404, "no_such_snapshot", "there is no such snapshot, or it has expired");
  return std::move(*found);
}

Snapshot Manager::save(Session& session, const std::string& name, const std::stop_token& stop) {
  return snapshots_.save(session, host_.id_prefix + random_hex(12), name, stop);
}

Snapshot Manager::pause(const std::shared_ptr<Session>& session) {
  const Terms& terms = session->terms;
  const SharedGuard reserved = reserve_id(terms.id);
  if (auto already = snapshots_.paused_session(terms.owner, terms.id);
      already && running(terms.owner, terms.id) != session)
    return std::move(*already);
  const std::scoped_lock changing(session->changing);
  session->set_pausing(true);
  try {
    session->record("session_pause", Json::object());
    Snapshot saved = snapshots_.save(*session, terms.id, "", {});
    end({session}, "paused");
    return saved;
  } catch (const std::exception&) {
    session->set_pausing(false);
    throw;
  }
}

void Manager::pause_later(const std::shared_ptr<Session>& session) {
  session->set_pausing(true);
  chores_->run([this, session] {
    try {
      pause(session);
    } catch (const std::exception& error) {
      log::warning("the session {} couldn't be paused, so it ends: {}", session->terms.id, error.what());
      end({session}, "pause_failed", false);
      session->record("session_pause_failed", {{"detail", error.what()}});
    }
  });
}

std::shared_ptr<Session> Manager::resume(const Owner& owner, const std::string& id,
                                         const std::stop_token& stop, std::optional<Milliseconds> lifetime) {
  const SharedGuard reserved = reserve_id(id);
  const auto paused = running(owner.name, id) ? std::nullopt : snapshots_.paused_session(owner.name, id);
  if (!paused) return find(owner, id);
  // Its owner's rules may have changed since.
  Terms terms = paused->terms;
  terms.snapshot = id;
  terms.limits.lifetime = lifetime.value_or(terms.limits.lifetime);
  terms.limits = terms.limits.cut_to(owner.rules.limits);
  auto session = start(owner, std::move(terms), paused, stop);
  snapshots_.remove(*paused, "resumed");
  return session;
}

void Manager::remove(const Owner& owner, const Strings& ids) {
  std::vector<std::shared_ptr<Session>> sessions;
  std::vector<SharedGuard> reserved;
  // In order, so that two such calls can't wait for each other.
  for (const std::string& id : std::set(ids.begin(), ids.end())) {
    reserved.push_back(reserve_id(id));
    if (auto session = running(owner.name, id)) sessions.push_back(std::move(session));
    if (const auto paused = snapshots_.paused_session(owner.name, id)) snapshots_.remove(*paused, "deleted");
  }
  end(sessions, "deleted");
}

Json Manager::describe(const Owner& owner, const std::string& id) const {
  const auto paused = running(owner.name, id) ? std::nullopt : snapshots_.paused_session(owner.name, id);
  Json fields = paused ? paused->describe_as_session() : find(owner, id)->describe();
  // It may have ended since it was found.
  if (fields["state"] == "ended") throw RequestError(404, "no_such_session", "the session has ended");
  return fields;
}

Json Manager::describe_all(const Owner& owner, const Labels& labels) const {
  Json described = Json::array();
  for (const auto& session : list(owner.name, labels)) described.push_back(session->describe());
  for (const Snapshot& each : snapshots_.list(owner.name)) {
    if (each.is_paused_session() && std::ranges::includes(each.terms.labels, labels) &&
        !running(owner.name, each.id))
      described.push_back(each.describe_as_session());
  }
  return described;
}

}  // namespace mcpsidecar::session
