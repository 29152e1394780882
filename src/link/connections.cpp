#include "mcpsidecar/link/connections.hpp"

#include <utility>

namespace mcpsidecar::link {

void Connection::send(std::string_view bytes) const {
  owner_->update(id_, [&](Connections::State& state) {
    if (!state.sending || bytes.empty()) return;
    state.undelivered += bytes.size();
    owner_->send_(FrameType::kData, stream_id(id_, Channel::kStdin), bytes);
  });
}

void Connection::stop_sending() const {
  owner_->update(id_, [this](Connections::State& state) {
    if (std::exchange(state.sending, false))
      owner_->send_(FrameType::kEnd, stream_id(id_, Channel::kStdin), {});
  });
}

void Connection::consumed(size_t count) const {
  owner_->update(id_, [&](Connections::State& state) {
    const size_t credit = state.credit.add(count);
    if (credit == 0) return;
    state.uncredited -= credit;
    owner_->send_(FrameType::kCredit, stream_id(id_, Channel::kStdout), number_payload(credit));
  });
}

void Connection::stop_receiving() const {
  owner_->update(id_, [this](const Connections::State& state) {
    if (state.receiving) owner_->send_(FrameType::kClose, stream_id(id_, Channel::kStdout), {});
  });
}

void Connections::update(std::uint32_t id, const std::function<void(State&)>& change) {
  const std::scoped_lock lock(mutex_);
  const auto found = open_.find(id);
  if (found == open_.end()) return;
  change(found->second);
  if (found->second.receiving || found->second.sending) return;
  open_.erase(found);
  if (id >= kFirstDialed) --dialed_count_;
}

void Connections::attach(Sender send) {
  const std::scoped_lock lock(mutex_);
  send_ = std::move(send);
}

std::optional<Connection> Connections::open(const ConnectionEnds& ends, Connection::Handlers handlers,
                                            size_t most) {
  const std::scoped_lock lock(mutex_);
  if (!send_ || dialed_count_ >= most || next_dialed_ == exec_of(UINT32_MAX)) return std::nullopt;
  const std::uint32_t id = next_dialed_++;
  ++dialed_count_;
  open_[id].handlers = std::make_shared<Connection::Handlers>(std::move(handlers));
  send_(FrameType::kConnect, id, ends.encode());
  return Connection(shared_from_this(), id);
}

void Connections::accept(const Frame& frame, const Acceptor& acceptor) {
  std::unique_lock lock(mutex_);
  // A supervisor may forget a connection a moment before the host does, so this is above its own limit.
  const bool has_room = open_.size() - dialed_count_ < 4 * kMaxConnections;
  if (!acceptor || !has_room || frame.id != next_accepted_ || frame.id >= kFirstDialed)
    throw violation("it made up a connection");
  open_[next_accepted_++].handlers = std::make_shared<Connection::Handlers>();
  lock.unlock();
  const auto handlers = std::make_shared<Connection::Handlers>(
      acceptor(Connection(shared_from_this(), frame.id), ConnectionEnds::decode(frame.payload).destination));
  update(frame.id, [&](State& state) { state.handlers = handlers; });
}

void Connections::handle(const Frame& frame) {
  const Channel channel = channel_of(frame.id);
  std::shared_ptr<const Connection::Handlers> handlers;
  // Frames that were in flight when a connection ended are ignored.
  update(exec_of(frame.id), [&](State& state) {
    handlers = state.handlers;
    if (channel == Channel::kStdout && state.receiving && frame.type == FrameType::kData &&
        !frame.payload.empty()) {
      state.uncredited += frame.payload.size();
      if (state.uncredited > kConnectionWindow) throw violation("a stream overran its window");
    } else if (channel == Channel::kStdout && state.receiving && frame.type == FrameType::kEnd) {
      state.receiving = false;
    } else if (channel == Channel::kStdin && frame.type == FrameType::kCredit) {
      if (number_in(frame.payload) > state.undelivered)
        throw violation("it credited bytes that were never sent");
      state.undelivered -= number_in(frame.payload);
    } else if (channel == Channel::kStdin && frame.type == FrameType::kClose) {
      state.sending = false;
    } else {
      throw violation("it sent a frame that is not its to send");
    }
  });
  if (!handlers) return;
  if (frame.type == FrameType::kCredit)
    handlers->delivered(number_in(frame.payload));
  else if (frame.type == FrameType::kClose)
    handlers->broken();
  else
    handlers->received(frame.type == FrameType::kData ? frame.payload : "");
}

void Connections::detach() {
  std::unique_lock lock(mutex_);
  send_ = nullptr;
  const auto ended = std::exchange(open_, {});
  lock.unlock();
  for (const auto& [id, state] : ended) {
    if (state.receiving) state.handlers->received("");
    if (state.sending) state.handlers->broken();
  }
}

}  // namespace mcpsidecar::link
