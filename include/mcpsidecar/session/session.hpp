#pragma once

#include "mcpsidecar/base/request_error.hpp"
#include "mcpsidecar/session/background.hpp"
#include "mcpsidecar/session/interpreter.hpp"
#include "mcpsidecar/session/output.hpp"
#include "mcpsidecar/session/terms.hpp"
#include "mcpsidecar/session/watch.hpp"

namespace mcpsidecar::session {

// One client's sandbox and its audit events. Each method throws a RequestError for errors that the client can
// correct. Safe to share between threads.
class Session {
  // First, since the members below use these until they are destroyed.
  const Host& host_;
  const std::chrono::system_clock::time_point created_utc_ = std::chrono::system_clock::now();
  const Deadline created_ = Clock::now();
  mutable std::mutex mutex_;
  std::shared_ptr<SessionContainers> containers_;
  // By Activity.
  std::array<size_t, 4> active_{};
  Deadline last_used_ = Clock::now();
  Milliseconds lifetime_;
  bool is_pausing_ = false;
  bool loss_is_noted_ = false;

 public:
  using Sink = std::function<void(std::string_view)>;
  // Gives an upload's bytes to the sink.
  using Source = std::function<void(const Sink&)>;
  // Each has a limit of its own. All but a watch keep the session from going idle.
  enum class Activity : std::uint8_t { kWork, kSnapshot, kConnection, kWatch };

  Session(const Host& host, Terms its_terms, std::shared_ptr<SessionContainers> containers)
      : host_(host),
        containers_(std::move(containers)),
        lifetime_(its_terms.limits.lifetime),
        terms(std::move(its_terms)) {}

  const Terms terms;
  // Its owner's present quota, which a reload may change.
  std::atomic<Bytes> snapshot_quota{terms.limits.snapshot_quota};
  Transcript transcript;
  // Held during a reset or a pause.
  std::mutex changing;
  Interpreters interpreters{*this};
  Watches watches;
  BackgroundCommands commands{*this};

  // Throws if the session has ended, is lost, is being paused or is too busy.
  SandboxUse use(Activity activity = Activity::kWork);

  // Both make a path absolute. absolute() refuses a ".." step, and normalized() takes it out.
  [[nodiscard]] std::string absolute(std::string_view path) const;
  [[nodiscard]] std::string normalized(std::string_view path) const;
  // The request's path may be relative to the working directory. Both return the absolute path.
  std::string upload(const link::files::Request& request, const Source& source);
  std::string download(const link::files::Request& request, const Sink& sink,
                       const std::stop_token& stop = {});
  // Like download(), but returns the bytes. Throws if there are more than `limit`.
  std::string fetch(const link::files::Request& request, Bytes limit = 0);
  // For the operations that print JSON.
  Json query(const link::files::Request& request);

  // The time limit of a command or a cell that has asked for `asked`.
  [[nodiscard]] Milliseconds timeout_for(std::optional<Milliseconds> asked) const;
  // The session then ends `remaining` from now. With `if_longer`, it is never shortened, and `remaining` is
  // cut to what is allowed.
  void extend(Milliseconds remaining, bool if_longer = false);

  [[nodiscard]] Json describe() const;
  // Why no command can run, if the sandbox has gone although the session has not ended.
  [[nodiscard]] std::optional<std::string> why_lost() const;
  // True once for each sandbox that is lost.
  bool note_loss();
  // The number of commands and transfers in progress.
  [[nodiscard]] size_t busy() const;
  // The limit that the session has exceeded, if any: "idle" or "lifetime".
  [[nodiscard]] std::optional<std::string> overdue() const;
  // While this is set, nothing but a snapshot starts, and the session is not overdue.
  void set_pausing(bool is_pausing);
  [[nodiscard]] bool is_pausing() const;
  // Gives the session another sandbox, or ends it if `containers` is null. Returns the sandbox to remove: the
  // previous one, or `containers` if the session had already ended.
  std::shared_ptr<SessionContainers> replace(std::shared_ptr<SessionContainers> containers);
  // Stores an audit event, with the session's id, owner and image added.
  void record(std::string_view event, Json fields) const;

 private:
  std::string transfer(link::files::Request files, const Source& source, const Sink& sink,
                       const std::stop_token& stop);
};

// The error of a link::files command that failed. `errors` is its stderr.
RequestError failure_of_helper(const Ending& ending, const std::string& errors);

}  // namespace mcpsidecar::session
