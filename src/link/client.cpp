#include "mcpsidecar/link/client.hpp"

#include <array>
#include <csignal>
#include <utility>

namespace mcpsidecar::link {
namespace {

// The engine's warnings come at the start, and have nothing to do with the end.
std::string cause_in(std::string_view diagnostics) {
  std::string errors;
  for (const std::string_view line : split(diagnostics, '\n')) {
    if (!lower(line).starts_with("warning:")) errors.append(line).push_back('\n');
  }
  return errors.empty() ? "its container ended" : last_lines(errors, 6);
}

}  // namespace

Client::Client(const Strings& command, const SandboxSettings& settings, Hooks hooks,
               std::shared_ptr<Connections> connections)
    : process_(command),
      hooks_(std::move(hooks)),
      outbox_(std::move(process_.input)),
      connections_(std::move(connections)) {
  send(FrameType::kConfigure, 0, settings.encode());
  connections_->attach([this](FrameType type, std::uint32_t id, std::string_view payload) {
    const std::scoped_lock lock(mutex_);
    send(type, id, payload);
  });
  thread_ = std::thread([this] { serve(); });
}

Client::~Client() { end(Clock::now() + std::chrono::seconds(10)); }

void Client::serve() {
  constexpr size_t kMaxDiagnostics = 16384;
  // Many frames get a reply. A supervisor that sends them and reads nothing is not read either.
  constexpr size_t kMaxBacklog = size_t{512} << 20;
  FrameDecoder decoder;
  std::string failure;
  while (process_.output || process_.errors) {
    std::unique_lock lock(mutex_);
    // Only this thread closes the pipe on purpose, since it may be polling it.
    if (hung_up_ || !failure.empty()) outbox_.close();
    if (outbox_.flush() > 0) last_activity_ = Clock::now();
    std::array<pollfd, 4> fds{{{outbox_.backlog() < kMaxBacklog ? process_.output.get() : -1, POLLIN, 0},
                               {process_.errors.get(), POLLIN, 0},
                               {wake_.fd(), POLLIN, 0},
                               outbox_.poll_entry()}};
    const Deadline give_up = give_up_;
    needs_waking_ = outbox_.backlog() == 0;
    lock.unlock();
    hooks_.changed();
    if (Clock::now() >= give_up || !poll_until(fds, give_up)) break;
    if (fds[2].revents != 0) wake_.clear();

    if (fds[1].revents != 0) {
      const std::string text = read_some(process_.errors.get()).value_or("");
      if (text.empty()) process_.errors.reset();
      const std::scoped_lock relock(mutex_);
      diagnostics_ += text.substr(0, kMaxDiagnostics - diagnostics_.size());
    }
    if (fds[0].revents == 0) continue;
    const std::string bytes = read_some(process_.output.get()).value_or("");
    if (bytes.empty()) process_.output.reset();
    if (!failure.empty()) continue;
    try {
      decoder.feed(bytes);
      while (const auto frame = decoder.next()) handle(*frame);
    } catch (const std::exception& error) {
      failure = error.what();
      const std::scoped_lock relock(mutex_);
      lost_ = failure;
    }
  }
  {
    const std::scoped_lock lock(mutex_);
    outbox_.close();
    last_activity_ = Clock::now();
    if (!lost_) lost_ = cause_in(diagnostics_);
  }
  connections_->detach();
  hooks_.changed();
}

void Client::handle(const Frame& frame) {
  std::unique_lock lock(mutex_);
  last_activity_ = Clock::now();
  needs_waking_ = false;
  switch (frame.type) {
    case FrameType::kHello:
      connected_ = true;
      greeting_ = frame.payload;
      break;
    case FrameType::kChecked:
      // Only the first report can be trusted, because it was made before the command could run.
      if (exec_named(frame.id).state.check) throw violation("a command was checked twice");
      exec_named(frame.id).state.check = CheckReport::decode(frame.payload);
      break;
    case FrameType::kStarted:
      exec_named(frame.id).state.started = true;
      exec_named(frame.id).state.pid = number_in(frame.payload);
      break;
    case FrameType::kExited:
      if (exec_named(frame.id).state.exit) throw violation("a command ended twice");
      exec_named(frame.id).state.exit = ExitReport::decode(frame.payload);
      break;
    case FrameType::kFinished:
      finished_ = OutputReport::decode(frame.payload);
      break;
    case FrameType::kReload:
      ++exec_named(frame.id).state.reloads;
      break;
    case FrameType::kAlive:
      break;
    case FrameType::kConnected:
      lock.unlock();
      connections_->accept(frame, hooks_.accepted);
      break;
    case FrameType::kLookup:
      lock.unlock();
      answer_lookup(frame);
      break;
    case FrameType::kNotice:
      lock.unlock();
      if (hooks_.notice) hooks_.notice(Notice::decode(frame.payload));
      break;
    case FrameType::kFile:
      if (!hooks_.output_file || finished_) throw violation("it sent a file unasked");
      lock.unlock();
      hooks_.output_file(FileChange::decode(frame.payload));
      break;
    default:
      handle_stream(frame, lock);
  }
}

void Client::answer_lookup(const Frame& frame) {
  // A name of 255 bytes, all percent-encoded.
  constexpr size_t kLongestName = 765;
  if (!hooks_.lookup || frame.payload.size() > kLongestName || has_control_characters(frame.payload))
    throw violation("it made up a lookup");
  const Resolution resolution = hooks_.lookup(frame.payload);
  const std::scoped_lock lock(mutex_);
  send(FrameType::kResolved, frame.id, resolution.encode());
}

void Client::handle_stream(const Frame& frame, std::unique_lock<std::mutex>& lock) {
  const ExecId exec = exec_of(frame.id);
  const Channel channel = channel_of(frame.id);
  if (exec >= kFirstAccepted) {
    lock.unlock();
    return connections_->handle(frame);
  }
  // Frames that were in flight when forget() was called are ignored.
  if (!execs_.contains(exec) && exec <= last_exec_ && frame.type != FrameType::kData) return;
  Stream& stream = stream_of(exec, channel);
  const bool inward = flows_in(channel);
  if (frame.type == FrameType::kData && !inward && !stream.over) {
    stream.in_flight += frame.payload.size();
    if (stream.in_flight > kWindow) throw violation("a stream overran its window");
    const OutputHook on_output = exec_named(exec).on_output;
    lock.unlock();
    on_output(exec, channel, frame.payload);
  } else if (frame.type == FrameType::kCredit && inward) {
    if (number_in(frame.payload) > stream.in_flight)
      throw violation("it credited bytes that were never sent");
    stream.in_flight -= number_in(frame.payload);
    release_input(exec, channel);
  } else if (frame.type == (inward ? FrameType::kClose : FrameType::kEnd)) {
    stream.over = true;
    stream.queued.clear();
  } else {
    throw violation("it sent a frame that is not its to send");
  }
}

Client::Exec& Client::exec_named(ExecId id) {
  const auto found = execs_.find(id);
  if (found == execs_.end()) throw violation("a frame names an unknown command");
  return found->second;
}

Client::Stream& Client::stream_of(ExecId exec, Channel channel) {
  return exec_named(exec).streams.at(static_cast<size_t>(channel));
}

void Client::send(FrameType type, std::uint32_t id, std::string_view payload) {
  if (std::exchange(needs_waking_, false)) wake_.set();
  outbox_.send(type, id, payload);
}

void Client::release_input(ExecId exec, Channel channel) {
  Stream& stream = stream_of(exec, channel);
  const size_t count = std::min(stream.queued.size(), kWindow - stream.in_flight);
  if (count > 0)
    send(FrameType::kData, stream_id(exec, channel), std::string_view(stream.queued).substr(0, count));
  stream.queued.erase(0, count);
  stream.in_flight += count;
  if (stream.ending && stream.queued.empty() && !std::exchange(stream.over, true)) {
    send(FrameType::kEnd, stream_id(exec, channel));
  }
}

void Client::send_file(const FileChange& change) {
  const std::scoped_lock lock(mutex_);
  send(FrameType::kFile, 0, change.encode());
}

ExecId Client::exec(const ExecRequest& request, OutputHook on_output) {
  const std::scoped_lock lock(mutex_);
  const ExecId id = ++last_exec_;
  send(FrameType::kExec, id, request.encode());
  execs_[id].on_output = std::move(on_output);
  execs_[id].has_third_output = request.own_tree && (request.terminal || request.control_channel);
  return id;
}

void Client::signal(ExecId exec, int number) {
  const std::scoped_lock lock(mutex_);
  send(FrameType::kSignal, exec, number_payload(static_cast<size_t>(number)));
}

void Client::resize(ExecId exec, const TerminalSize& size) {
  const std::scoped_lock lock(mutex_);
  send(FrameType::kResize, exec, size.encode());
}

void Client::drain(ExecId exec) {
  const std::scoped_lock lock(mutex_);
  send(FrameType::kDrain, exec);
}

void Client::reload(ExecId exec) {
  const std::scoped_lock lock(mutex_);
  send(FrameType::kReload, exec);
}

void Client::listen(const Resolution& resolution) {
  const std::scoped_lock lock(mutex_);
  send(FrameType::kResolved, 0, resolution.encode());
}

void Client::kill_all(std::string_view reason) {
  const std::scoped_lock lock(mutex_);
  send(FrameType::kKillAll, 0, reason);
}

void Client::forget(ExecId exec) {
  const std::scoped_lock lock(mutex_);
  execs_.erase(exec);
}

void Client::finish() {
  const std::scoped_lock lock(mutex_);
  send(FrameType::kFinish);
}

bool Client::write(ExecId exec, Channel channel, std::string_view bytes) {
  const std::scoped_lock lock(mutex_);
  Stream& stream = stream_of(exec, channel);
  if (stream.over || lost_) return false;
  stream.queued += bytes;
  release_input(exec, channel);
  return true;
}

size_t Client::unsent(ExecId exec, Channel channel) const {
  const std::scoped_lock lock(mutex_);
  return execs_.at(exec).streams.at(static_cast<size_t>(channel)).queued.size();
}

void Client::close(ExecId exec, Channel channel) {
  const std::scoped_lock lock(mutex_);
  if (flows_in(channel)) {
    stream_of(exec, channel).ending = true;
    release_input(exec, channel);
  } else {
    send(FrameType::kClose, stream_id(exec, channel));
  }
}

void Client::consumed(ExecId exec, Channel channel, size_t count) {
  const std::scoped_lock lock(mutex_);
  Stream& stream = stream_of(exec, channel);
  const size_t credit = stream.credit.add(count);
  if (credit == 0) return;
  stream.in_flight -= credit;
  send(FrameType::kCredit, stream_id(exec, channel), number_payload(credit));
}

std::string Client::greeting() const {
  const std::scoped_lock lock(mutex_);
  return greeting_;
}

bool Client::connected() const {
  const std::scoped_lock lock(mutex_);
  return connected_;
}

Client::ExecState Client::state(ExecId exec) const {
  const std::scoped_lock lock(mutex_);
  return execs_.at(exec).state;
}

bool Client::output_ended(ExecId exec) const {
  const std::scoped_lock lock(mutex_);
  const Exec& found = execs_.at(exec);
  const auto over = [&](Channel channel) { return found.streams.at(static_cast<size_t>(channel)).over; };
  return (found.state.exit && !found.state.started) ||
         (over(Channel::kStdout) && over(Channel::kStderr) && (!found.has_third_output || over(kScreen)));
}

std::optional<OutputReport> Client::finished() const {
  const std::scoped_lock lock(mutex_);
  return finished_;
}

std::optional<std::string> Client::lost() const {
  const std::scoped_lock lock(mutex_);
  return lost_;
}

size_t Client::backlog() const {
  const std::scoped_lock lock(mutex_);
  return outbox_.backlog();
}

Deadline Client::last_activity() const {
  const std::scoped_lock lock(mutex_);
  return last_activity_;
}

std::string Client::diagnostics() const {
  const std::scoped_lock lock(mutex_);
  return diagnostics_;
}

void Client::close_link() {
  const std::scoped_lock lock(mutex_);
  hung_up_ = true;
  wake_.set();
}

std::optional<int> Client::end(Deadline deadline) {
  {
    const std::scoped_lock lock(mutex_);
    give_up_ = std::min(give_up_, deadline);
    deadline = give_up_;
  }
  close_link();
  if (thread_.joinable()) thread_.join();
  const auto code = process_.wait_until(deadline);
  process_.kill(SIGKILL);
  return code;
}

}  // namespace mcpsidecar::link
