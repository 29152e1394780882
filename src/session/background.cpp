#include "mcpsidecar/session/background.hpp"

#include <algorithm>
#include <csignal>
#include <cstring>

#include "mcpsidecar/base/request_error.hpp"
#include "mcpsidecar/engine/engine.hpp"
#include "mcpsidecar/session/session.hpp"

namespace mcpsidecar::session {

BackgroundCommand::Reader::Reader(std::shared_ptr<BackgroundCommand> its_command, Bytes from)
    : command(std::move(its_command)) {
  const std::scoped_lock lock(command->mutex_);
  place_ = command->readers_.insert(std::clamp(from, command->kept_from_, command->end_));
}

BackgroundCommand::Reader::~Reader() {
  const std::scoped_lock lock(command->mutex_);
  command->readers_.erase(place_);
  command->changed_.notify_all();
}

std::optional<BackgroundCommand::Piece> BackgroundCommand::Reader::next(const Timeout& timeout, Bytes most) {
  std::unique_lock lock(command->mutex_);
  const Bytes from = *place_;
  timeout.wait(command->changed_, lock, [&] { return command->end_ > from || command->ending_; });
  if (command->end_ == from) return std::nullopt;
  const Piece& kept = *std::prev(std::ranges::upper_bound(command->pieces_, from, {}, &Piece::offset));
  Piece piece{kept.channel, kept.bytes.substr(from - kept.offset, most), from};
  command->readers_.erase(place_);
  place_ = command->readers_.insert(from + piece.bytes.size());
  command->changed_.notify_all();
  return piece;
}

BackgroundCommand::BackgroundCommand(Session& session, Command its_command)
    : command(std::move(its_command)),
      session_(session),
      running_(std::make_shared<RunningCommand>(session, command)),
      id_(running_->id) {
  await_start(running_->input(), Timeout::of(engine::step_timeout()));
  pid_ = running_->input().pid();
}

void BackgroundCommand::keep(link::Channel channel, std::string_view bytes, const std::stop_token& stop) {
  constexpr Bytes kKept = kMiB;
  constexpr size_t kMostPieces = 4096;
  constexpr size_t kSmallPiece = 16 * kKiB;
  std::unique_lock lock(mutex_);
  if (!pieces_.empty() && pieces_.back().channel == channel && pieces_.back().bytes.size() < kSmallPiece)
    pieces_.back().bytes += bytes;
  else
    pieces_.push_back({channel, std::string(bytes), end_});
  end_ += bytes.size();
  changed_.notify_all();
  while (pieces_.size() > 1 && (end_ - pieces_[1].offset >= kKept || pieces_.size() > kMostPieces)) {
    if (!changed_.wait(lock, stop,
                       [this] { return readers_.empty() || *readers_.begin() >= pieces_[1].offset; }))
      return;
    pieces_.pop_front();
    kept_from_ = pieces_.front().offset;
  }
}

void BackgroundCommand::collect(const std::stop_token& stop) {
  Ending ending;
  try {
    ending = running()->finish(
        [&](link::Channel channel, std::string_view bytes) { keep(channel, bytes, stop); }, stop);
  } catch (const std::exception& error) {
    ending = {"sandbox_lost", 125, error.what()};
  }
  std::unique_lock lock(mutex_);
  auto finished = std::move(running_);
  lock.unlock();
  finished.reset();
  lock.lock();
  ending_ = std::move(ending);
  changed_.notify_all();
}

std::shared_ptr<RunningCommand> BackgroundCommand::running() const {
  const std::scoped_lock lock(mutex_);
  if (!running_) throw RequestError(409, "command_ended", "the command has ended");
  return running_;
}

std::optional<Ending> BackgroundCommand::ending() const {
  const std::scoped_lock lock(mutex_);
  return ending_;
}

Json BackgroundCommand::describe() const {
  const auto ended = ending();
  Json fields = ended ? ended->describe() : Json::object();
  fields.update({{"id", id_},
                 {"pid", pid_},
                 {"command", command.argv},
                 {"terminal", command.terminal.has_value()},
                 {"started_utc", started_utc_},
                 {"state", ended ? "ended" : "running"}});
  return fields;
}

void BackgroundCommand::write(std::string_view bytes) const {
  constexpr Bytes kMaxUnread = 16 * kMiB;
  const auto held = running();
  if (held->input().unsent() > kMaxUnread)
    throw RequestError(429, "input_unread",
                       "the command has not read the last " + format_size(kMaxUnread) + " of its input");
  if (!held->input().send(bytes)) throw RequestError(409, "input_closed", "the command's stdin is closed");
}

void BackgroundCommand::close_input() const {
  if (command.terminal)
    throw RequestError(400, "bad_request", "a terminal's input can't be closed; send it Ctrl-D");
  running()->input().close();
}

void BackgroundCommand::signal(int number) {
  if (const auto held = running()) {
    session_.record("command_signal", {{"command_id", id_}, {"signal", number}});
    held->input().signal(number);
  }
  std::unique_lock lock(mutex_);
  if (number == SIGKILL)
    Timeout::of(std::chrono::seconds(5)).wait(changed_, lock, [this] { return ending_.has_value(); });
}

void BackgroundCommand::resize(const link::TerminalSize& size) const {
  if (!command.terminal) throw RequestError(400, "bad_request", "the command has no terminal");
  running()->input().resize(size);
}

std::shared_ptr<BackgroundCommand::Reader> BackgroundCommands::start(const Command& command,
                                                                     std::string_view input,
                                                                     bool has_more_input) {
  constexpr std::ptrdiff_t kEndedKept = 16;
  const auto started = std::make_shared<BackgroundCommand>(session_, command);
  if (!input.empty()) started->running()->input().send(input);
  if (!has_more_input) started->running()->input().close();
  auto reader = std::make_shared<BackgroundCommand::Reader>(started, 0);
  std::unique_lock lock(mutex_);
  started->collector_ = std::jthread([&own = *started](const std::stop_token& stop) { own.collect(stop); });
  const auto has_ended = [](const auto& each) { return each->ending().has_value(); };
  while (std::ranges::count_if(commands_, has_ended) > kEndedKept)
    commands_.erase(std::ranges::find_if(commands_, has_ended));
  commands_.push_back(started);
  lock.unlock();
  // So that one which couldn't start is never described as running.
  if (std::unique_lock own(started->mutex_); started->pid_ == 0)
    started->changed_.wait(own, [&] { return started->ending_.has_value(); });
  return reader;
}

std::shared_ptr<BackgroundCommand> BackgroundCommands::find(const std::string& id) const {
  for (const auto& each : all()) {
    if (each->id() == id) return each;
  }
  throw RequestError(404, "no_such_command",
                     "there is no such command; only the last 16 that have ended are kept");
}

std::vector<std::shared_ptr<BackgroundCommand>> BackgroundCommands::all() const {
  const std::scoped_lock lock(mutex_);
  return commands_;
}

void BackgroundCommands::close() {
  const std::scoped_lock lock(mutex_);
  for (const auto& each : commands_) each->collector_ = {};
}

Json poll_output(const std::shared_ptr<BackgroundCommand>& command, Bytes from, Bytes most,
                 const Timeout& timeout) {
  BackgroundCommand::Reader reader(command, from);
  const Bytes start = reader.position();
  std::map<link::Channel, std::string> output;
  const auto read_until = [&](const Timeout& end) {
    while (reader.position() - start < most) {
      const auto piece = reader.next(end, most - (reader.position() - start));
      if (!piece) return;
      output[piece->channel] += piece->bytes;
    }
  };
  read_until(timeout);
  Json result = command->describe();
  // So that a result which says "ended" has the last of the output, unless it is full.
  read_until({Clock::now()});
  set_bytes(result, "stdout", output[link::Channel::kStdout]);
  set_bytes(result, "stderr", output[link::Channel::kStderr]);
  result.update({{"offset", reader.position()},
                 {"dropped_bytes", start - std::min(from, start)},
                 {"has_more", reader.next({Clock::now()}, 0).has_value()}});
  return result;
}

int signal_named(const std::string& name) {
  for (int number = 1; number < SIGRTMIN; ++number) {
    const char* known = ::sigabbrev_np(number);
    if (known != nullptr && (name == std::to_string(number) || lower(name) == lower(known) ||
                             lower(name) == "sig" + lower(known)))
      return number;
  }
  throw RequestError(400, "bad_request", "`signal` is a name such as TERM, INT or KILL, or its number");
}

}  // namespace mcpsidecar::session
