#include "mcpsidecar/session/watch.hpp"

#include "mcpsidecar/base/request_error.hpp"
#include "mcpsidecar/session/session.hpp"

namespace mcpsidecar::session {

Watch::Watch(Session& session, const std::string& path, bool recursive, bool with_entries)
    : folder(session.normalized(path)), lines_(64 * kKiB, [this](std::string_view line, bool /*whole*/) {
        Json change = parse_json(line).value_or(Json());
        if (member(change, "event") == "synced")
          is_synced_ = true;
        else if (change.is_object())
          changes_.push_back(std::move(change));
      }) {
  SandboxUse use = session.use(Session::Activity::kWatch);
  containers_ = std::move(use.containers);
  slot_ = std::move(use.busy);
  session.record("watch_start", {{"path", folder}, {"recursive", recursive}});
  helper_.emplace(containers_->sandbox(), containers_->request({.operation = link::files::kWatch,
                                                                .path = folder,
                                                                .number = recursive ? 1U : 0U,
                                                                .follows_links = true,
                                                                .detailed = with_entries}));
  await_sync();
}

bool Watch::receive(const Timeout& timeout) {
  bool is_over = false;
  if (!containers_->sandbox().wait(timeout,
                                   [&] { return (is_over = helper_->is_over()) || helper_->has_output(); }))
    return false;
  const auto take = [this](link::Channel channel, std::string_view bytes) {
    if (channel == link::Channel::kStdout) return lines_.feed(bytes);
    errors_ += bytes.substr(0, 4 * kKiB - errors_.size());
  };
  if (is_over) {
    const Ending ending = await_ending(*helper_, take);
    throw failure_of_helper(ending, errors_);
  }
  helper_->read_output(take);
  return true;
}

void Watch::await_sync() {
  // A sandbox that changes files without pause could keep this from ever catching up.
  constexpr size_t kMostAtOnce = 10'000;
  const Timeout timeout = Timeout::of(std::chrono::seconds(30));
  for (is_synced_ = false; !is_synced_ && changes_.size() < kMostAtOnce;) {
    if (!receive(timeout)) throw RequestError(409, "transfer_failed", "the watch doesn't answer");
  }
}

std::vector<Json> Watch::next(const Timeout& timeout) {
  const std::scoped_lock lock(mutex_);
  while (changes_.empty() && receive(timeout)) {
  }
  return std::exchange(changes_, {});
}

std::vector<Json> Watch::so_far() {
  const std::scoped_lock lock(mutex_);
  helper_->send("?");
  await_sync();
  return std::exchange(changes_, {});
}

std::string Watches::add(std::shared_ptr<Watch> watch) {
  const std::scoped_lock lock(mutex_);
  return watches_.emplace(random_hex(8), std::move(watch)).first->first;
}

std::shared_ptr<Watch> Watches::find(const std::string& id) {
  const std::scoped_lock lock(mutex_);
  if (!watches_.contains(id)) throw RequestError(404, "no_such_watch", "there is no such watcher");
  return watches_[id];
}

void Watches::remove(const std::string& id) {
  const auto removed = find(id);
  const std::scoped_lock lock(mutex_);
  watches_.erase(id);
}

}  // namespace mcpsidecar::session
