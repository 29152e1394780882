#include "mcpsidecar/session/manager.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <future>

#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/base/request_error.hpp"
#include "mcpsidecar/base/scope_guard.hpp"
#include "mcpsidecar/base/text.hpp"
#include "mcpsidecar/spec/layout.hpp"

namespace mcpsidecar::session {

Manager::Manager(const policy::SessionRules& rules, Host host)
    : host_(std::move(host)),
      max_sessions_(rules.max_sessions),
      pool_(rules, host_),
      reaper_([this](const std::stop_token& stop) { end_overdue(stop); }) {}

void Manager::set_rules(const policy::SessionRules& rules) {
  max_sessions_ = rules.max_sessions;
  pool_.set_rules(rules);
}

SharedGuard Manager::reserve_slot(const Owner& owner, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  Timeout::of(std::chrono::seconds(30), stop).wait(freed_, lock, [&] {
    if (slots_[owner.name] >= owner.max_sessions) return !leaving_.contains(owner.name);
    return all_slots_ < max_sessions_ || leaving_.empty();
  });
  if (closed_) throw RequestError(503, "stopping", "the server is stopping");
  if (slots_[owner.name] >= owner.max_sessions)
    throw RequestError(429, "quota",
                       fmt::format("this token may have {} at once; end one first",
                                   count_of(owner.max_sessions, "session")));
  if (all_slots_ >= max_sessions_)
    throw RequestError(
        429, "at_capacity",
        fmt::format("there may be {} at once; end one first", count_of(max_sessions_, "session")));
  ++slots_[owner.name];
  ++all_slots_;
  return shared_scope_guard([this, name = owner.name] {
    const std::scoped_lock relock(mutex_);
    --slots_[name];
    --all_slots_;
    freed_.notify_all();
  });
}

std::shared_ptr<SessionContainers> Manager::obtain(const Owner& owner, const Terms& terms,
                                                   const std::stop_token& stop, Json& fields) {
  std::stop_source either;
  const auto give_up = [&] { either.request_stop(); };
  const std::stop_callback by_client(stop, give_up);
  const std::stop_callback by_closing(closing_.get_token(), give_up);
  bool was_ready = false;
  std::shared_ptr<SessionContainers> containers;
  try {
    containers = pool_.take(owner.rules, terms.image, terms.limits, either.get_token(), was_ready);
  } catch (const Error& error) {
    if (!either.stop_requested()) log::report(error);
    throw RequestError(503, "sandbox_unavailable", error.what());
  }
  containers->assign(terms.id);
  fields = {{"pooled", was_ready},
            {"container_name", containers->sandbox().spec.name},
            {"layers_in_force", Json::array()},
            {"layers_waived", Json::array()}};
  for (const link::LayerCheck& each : containers->check().checks)
    fields[each.in_force ? "layers_in_force" : "layers_waived"].push_back(spec::info_of(each.layer).name);
  return containers;
}

std::shared_ptr<Session> Manager::create(const Owner& owner, Terms terms, const std::stop_token& stop) {
  std::optional<Snapshot> from;
  if (!terms.snapshot.empty()) {
    from = snapshot(owner, terms.snapshot);
    terms.snapshot = from->id;
    if (terms.image.empty()) terms.image = from->terms.image;
    terms.workdir = from->terms.workdir;
    terms.environment.insert(from->terms.environment.begin(), from->terms.environment.end());
  }
  if (terms.image.empty()) terms.image = owner.rules.images.front();
  if (std::string stated = owner.rules.template_named(terms.image).workdir; !stated.empty())
    terms.workdir = std::move(stated);
  if (terms.workdir.empty()) terms.workdir = layout::kApp;
  terms.id = host_.id_prefix + random_hex(12);
  terms.owner = owner.name;
  return start(owner, std::move(terms), from, stop);
}

std::shared_ptr<Session> Manager::start(const Owner& owner, Terms terms, const std::optional<Snapshot>& from,
                                        const std::stop_token& stop) {
  const Deadline asked = Clock::now();
  policy::SessionEgress& egress = terms.limits.egress;
  for (const spec::HostRule& denied : owner.rules.limits.egress.denied_domains) {
    if (std::ranges::count(egress.denied_domains, denied) == 0) egress.denied_domains.push_back(denied);
  }
  check_terms(terms, owner.rules);
  const auto slot = reserve_slot(owner, stop);
  Json fields;
  auto session = std::make_shared<Session>(host_, terms, obtain(owner, terms, stop, fields));
  fields.update(session->describe());
  for (const char* key : {"id", "state", "created_utc"}) fields.erase(key);
  fields["duration_ms"] = std::chrono::duration_cast<Milliseconds>(Clock::now() - asked).count();
  session->record("session_start", std::move(fields));
  try {
    if (from) snapshots_.restore(*from, *session);
  } catch (const std::exception&) {
    session->replace(nullptr)->remove();
    session->record("session_end", {{"reason", "abandoned"}});
    throw;
  }
  std::unique_lock lock(mutex_);
  sessions_[terms.id] = {session, slot};
  std::erase_if(ended_, [&](const Ended& each) { return each.id == terms.id; });
  const bool too_late = closed_ || stop.stop_requested();
  lock.unlock();
  if (!too_late) return session;
  end({session}, "abandoned");
  throw RequestError(503, "stopping", "the server is stopping");
}

std::shared_ptr<Session> Manager::running(const std::string& owner, const std::string& id) const {
  const std::scoped_lock lock(mutex_);
  const auto found = sessions_.find(id);
  return found != sessions_.end() && found->second.first->terms.owner == owner ? found->second.first
                                                                               : nullptr;
}

std::shared_ptr<Session> Manager::find(const Owner& owner, const std::string& id) const {
  if (auto session = running(owner.name, id)) return session;
  if (snapshots_.paused_session(owner.name, id))
    throw RequestError(409, "session_paused", "the session is paused; resume it first");
  const std::scoped_lock lock(mutex_);
  const auto ended = std::ranges::find(ended_, id, &Ended::id);
  const bool known = ended != ended_.end() && ended->owner == owner.name;
  throw RequestError(
      404, "no_such_session",
      known ? fmt::format("the session has ended ({})", ended->reason) : "there is no such session");
}

std::vector<std::shared_ptr<Session>> Manager::all() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::shared_ptr<Session>> sessions;
  sessions.reserve(sessions_.size());
  for (const auto& [id, entry] : sessions_) sessions.push_back(entry.first);
  return sessions;
}

std::vector<std::shared_ptr<Session>> Manager::list(const std::string& owner, const Labels& labels) const {
  auto sessions = all();
  std::erase_if(sessions, [&](const auto& session) {
    return session->terms.owner != owner || !std::ranges::includes(session->terms.labels, labels);
  });
  return sessions;
}

void Manager::reset(const Owner& owner, Session& session, const std::stop_token& stop) {
  // The owner's rules may have been reloaded since the session began.
  check_terms(session.terms, owner.rules);
  // A reset briefly holds a second sandbox that no quota counts, so a session gets one reset at a time.
  const std::unique_lock one_at_a_time(session.changing, std::try_to_lock);
  if (!one_at_a_time) throw RequestError(429, "session_busy", "the session is being reset or paused");
  Json fields;
  auto containers = obtain(owner, session.terms, stop, fields);
  session.record("session_reset", std::move(fields));
  const auto previous = session.replace(std::move(containers));
  previous->sandbox().fail("the session was reset");
  previous->remove();
}

void Manager::end(const std::vector<std::shared_ptr<Session>>& sessions, const std::string& reason,
                  bool wait) {
  constexpr size_t kRemembered = 1000;
  std::vector<std::future<void>> removed;
  for (const auto& session : sessions) {
    std::unique_lock lock(mutex_);
    // The id may be a resumed session's by now.
    const auto found = sessions_.find(session->terms.id);
    if (found == sessions_.end() || found->second.first != session) continue;
    auto entry = sessions_.extract(found);
    ended_.push_back({session->terms.id, session->terms.owner, reason});
    if (ended_.size() > kRemembered) ended_.pop_front();
    SharedGuard slot = shared_scope_guard([this, held = std::move(entry.mapped().second),
                                           leaving = leaving_.insert(session->terms.owner)]() mutable {
      held.reset();
      const std::scoped_lock relock(mutex_);
      leaving_.erase(leaving);
      freed_.notify_all();
    });
    lock.unlock();
    const auto containers = session->replace(nullptr);
    containers->sandbox().fail(fmt::format("the session has ended ({})", reason));
    const auto task = std::make_shared<std::packaged_task<void()>>(
        [session, containers, reason, slot = std::move(slot)]() mutable {
          containers->remove();
          session->commands.close();
          const auto freed_last = std::move(slot);
          session->record("session_end", {{"reason", reason}});
        });
    removed.push_back(task->get_future());
    removals_.run([task] { (*task)(); });
  }
  if (wait) std::ranges::for_each(removed, &std::future<void>::wait);
}

void Manager::end_overdue(const std::stop_token& stop) {
  for (Deadline next_sweep; Timeout{.stop = stop}.sleep(Milliseconds(250));) {
    for (const auto& session : all()) {
      if (session->note_loss()) {
        chores_->run([session] {
          if (const auto why = session->why_lost()) session->record("session_lost", {{"detail", *why}});
        });
      }
      const auto reason = session->overdue();
      if (!reason) continue;
      if (session->why_lost())
        end({session}, "lost", false);
      else if (session->terms.pauses_at_timeout)
        pause_later(session);
      else
        end({session}, *reason, false);
    }
    if (Clock::now() < next_sweep || host_.snapshot_folder.empty()) continue;
    next_sweep = Clock::now() + std::chrono::minutes(1);
    chores_->run([this] { snapshots_.sweep(); });
  }
}

size_t Manager::count() const {
  const std::scoped_lock lock(mutex_);
  return sessions_.size();
}

size_t Manager::busy() const {
  size_t count = 0;
  for (const auto& session : all()) count += session->busy();
  return count;
}

void Manager::close() {
  std::unique_lock lock(mutex_);
  closed_ = true;
  lock.unlock();
  closing_.request_stop();
  reaper_ = {};
  for (const auto& session : all()) {
    if (chores_ && session->terms.pauses_at_timeout && !session->is_pausing()) pause_later(session);
  }
  chores_.reset();
  lock.lock();
  // A pause that has begun has killed the session's processes, and its files must not be lost too.
  freed_.wait(lock, [this] { return reserved_ids_.empty(); });
  lock.unlock();
  end(all(), "shutdown", false);
  pool_.close();
  lock.lock();
  freed_.wait(lock, [this] { return all_slots_ == 0; });
}

}  // namespace mcpsidecar::session
