#pragma once

#include <deque>
#include <set>
#include <thread>

#include "mcpsidecar/session/command.hpp"

namespace mcpsidecar::session {

// A command that runs whether or not a client is attached, and keeps its latest output. Use it only while
// holding its session. Methods throw a RequestError. Safe to share between threads.
class BackgroundCommand {
 public:
  // An offset counts the bytes of stdout and stderr together, in the order in which they came.
  struct Piece {
    link::Channel channel;
    std::string bytes;
    Bytes offset = 0;
  };

  // One client's place in the output. The command waits for a reader that is behind, so it misses nothing.
  class Reader {
   public:
    // Starts at `from`, or at the oldest byte that is still kept, or at the end if `from` is past it.
    Reader(std::shared_ptr<BackgroundCommand> its_command, Bytes from);
    Reader(const Reader&) = delete;
    Reader& operator=(const Reader&) = delete;
    ~Reader();

    // Up to `most` bytes. nullopt at the timeout, and once the command has ended and all has been read.
    std::optional<Piece> next(const Timeout& timeout, Bytes most = UINT64_MAX);
    [[nodiscard]] Bytes position() const { return *place_; }

    const std::shared_ptr<BackgroundCommand> command;

   private:
    std::multiset<Bytes>::iterator place_;
  };

  BackgroundCommand(Session& session, Command its_command);

  const Command command;
  [[nodiscard]] const std::string& id() const { return id_; }
  // 0 if it never started.
  [[nodiscard]] size_t pid() const { return pid_; }
  [[nodiscard]] std::optional<Ending> ending() const;
  [[nodiscard]] Json describe() const;

  void write(std::string_view bytes) const;
  void close_input() const;
  // SIGKILL ends all its processes, and waits for that. Any other signal goes to its process group.
  void signal(int number);
  void resize(const link::TerminalSize& size) const;

 private:
  friend class BackgroundCommands;

  [[nodiscard]] std::shared_ptr<RunningCommand> running() const;
  void collect(const std::stop_token& stop);
  void keep(link::Channel channel, std::string_view bytes, const std::stop_token& stop);

  Session& session_;
  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  // Null once it has ended.
  std::shared_ptr<RunningCommand> running_;
  const std::string id_;
  const std::string started_utc_ = utc_timestamp();
  size_t pid_ = 0;
  std::optional<Ending> ending_;
  std::deque<Piece> pieces_;
  Bytes kept_from_ = 0;
  Bytes end_ = 0;
  std::multiset<Bytes> readers_;
  std::jthread collector_;
};

// A session's background commands: those that run, and the latest that have ended.
class BackgroundCommands {
 public:
  explicit BackgroundCommands(Session& session) : session_(session) {}
  ~BackgroundCommands() { close(); }

  // The reader is at the start of the command's output.
  std::shared_ptr<BackgroundCommand::Reader> start(const Command& command, std::string_view input = {},
                                                   bool has_more_input = true);
  [[nodiscard]] std::shared_ptr<BackgroundCommand> find(const std::string& id) const;
  [[nodiscard]] std::vector<std::shared_ptr<BackgroundCommand>> all() const;
  // Kills them, and waits until each one's end is recorded.
  void close();

 private:
  Session& session_;
  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<BackgroundCommand>> commands_;
};

// Waits for the command to end, or until the timeout. The result has its state, up to `most` bytes of its
// output from the offset `from`, and the `offset` to go on from.
Json poll_output(const std::shared_ptr<BackgroundCommand>& command, Bytes from, Bytes most,
                 const Timeout& timeout);

// Reads "TERM", "SIGTERM" or "15". Throws a RequestError for anything else.
int signal_named(const std::string& name);

}  // namespace mcpsidecar::session
