#include "mcpsidecar/guest/streams.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

namespace mcpsidecar::guest {

using link::FrameType;

constexpr std::uint32_t kFirstAcceptedStream = link::stream_id(link::kFirstAccepted, link::Channel::kStdin);
constexpr std::uint32_t kFirstDialedStream = link::stream_id(link::kFirstDialed, link::Channel::kStdin);

void Streams::open(std::uint32_t stream, Fd pipe) {
  if (link::flows_in(link::channel_of(stream))) {
    inward_[stream] = {pipe.get(), link::Outbox(std::move(pipe))};
  } else {
    set_nonblocking(pipe.get());
    outward_[stream].pipe = std::move(pipe);
  }
}

void Streams::open_connection(std::uint32_t id, Fd socket) {
  const std::uint32_t in = link::stream_id(id, link::Channel::kStdin);
  const std::uint32_t out = link::stream_id(id, link::Channel::kStdout);
  Fd copy(::fcntl(socket.get(), F_DUPFD_CLOEXEC, 0));
  if (!copy) {
    link_.send(FrameType::kClose, in);
    link_.send(FrameType::kEnd, out);
    return;
  }
  open(in, std::move(copy));
  outward_[out] = {std::move(socket), link::kConnectionWindow};
}

void Streams::handle(const link::Frame& frame) {
  if (const auto in = inward_.find(frame.id); in != inward_.end()) {
    if (frame.type == FrameType::kData) in->second.pipe.add(frame.payload);
    if (frame.type == FrameType::kEnd) in->second.ended = true;
  } else if (const auto out = outward_.find(frame.id); out != outward_.end()) {
    if (frame.type == FrameType::kCredit)
      out->second.credit += static_cast<std::int64_t>(link::number_in(frame.payload));
    if (frame.type == FrameType::kClose) {
      outward_.erase(out);
      link_.send(FrameType::kEnd, frame.id);
    }
  }
}

void Streams::detach(std::uint32_t exec) {
  inward_.erase(link::stream_id(exec, link::Channel::kStdin));
  for (auto& [stream, outward] : outward_) {
    int waiting = 0;
    if (link::exec_of(stream) != exec || ::ioctl(outward.pipe.get(), FIONREAD, &waiting) != 0) continue;
    // A terminal counts only the first part of what it holds. Polling it moves the rest up.
    constexpr int kLargestTerminalBuffer = 128 << 10;
    outward.is_terminal = ::isatty(outward.pipe.get()) != 0;
    outward.left = outward.is_terminal ? kLargestTerminalBuffer : waiting;
  }
}

void Streams::discard(std::uint32_t exec) {
  const auto is_its_own = [exec](const auto& entry) { return link::exec_of(entry.first) == exec; };
  std::erase_if(inward_, is_its_own);
  std::erase_if(outward_, is_its_own);
}

bool Streams::may_read(const Outward& outward) const {
  constexpr std::int64_t kLargestRead = 65536;
  return outward.credit >= kLargestRead && link_.backlog() < 2 * link::kWindow;
}

void Streams::add_poll_entries(std::vector<pollfd>& entries) const {
  for (const Fd& pipe : dropped_) entries.push_back({pipe.get(), POLLIN, 0});
  for (const auto& [stream, inward] : inward_) entries.push_back(inward.pipe.poll_entry());
  for (const auto& [stream, outward] : outward_) {
    if (may_read(outward)) entries.push_back({outward.pipe.get(), POLLIN, 0});
  }
}

bool Streams::transfer(std::uint32_t stream, Inward& inward) {
  if (const size_t credit = inward.credit.add(inward.pipe.flush()); credit > 0)
    link_.send(FrameType::kCredit, stream, link::number_payload(credit));
  if (!inward.pipe.is_open()) link_.send(FrameType::kClose, stream);
  if (!inward.pipe.is_open()) return false;
  if (!inward.ended || inward.pipe.backlog() > 0) return true;
  // A connection's other stream keeps its socket open.
  if (stream >= kFirstAcceptedStream) ::shutdown(inward.descriptor, SHUT_WR);
  return false;
}

bool Streams::transfer(std::uint32_t stream, Outward& outward, bool is_ready) {
  if (const auto bytes = is_ready && may_read(outward) ? read_from_peer(outward.pipe.get()) : std::nullopt) {
    // A command's output mostly ends because it exits, and so kExited follows.
    if (bytes->empty() && stream < kFirstAcceptedStream)
      link_.send_with_next(FrameType::kEnd, stream);
    else
      link_.send(bytes->empty() ? FrameType::kEnd : FrameType::kData, stream, *bytes);
    if (bytes->empty()) return false;
    outward.credit -= static_cast<std::int64_t>(bytes->size());
    if (outward.left) *outward.left -= static_cast<std::int64_t>(bytes->size());
  }
  pollfd more{outward.pipe.get(), POLLIN, 0};
  if (outward.is_terminal && ::poll(&more, 1, 0) == 0) outward.left = 0;
  if (!outward.left || *outward.left > 0) return true;
  link_.send(FrameType::kEnd, stream);
  dropped_.push_back(std::move(outward.pipe));
  return false;
}

void Streams::transfer(const ReadySet& ready) {
  std::erase_if(dropped_, [](const Fd& pipe) { return read_from_peer(pipe.get()) == ""; });
  for (auto it = inward_.begin(); it != inward_.end();)
    it = transfer(it->first, it->second) ? std::next(it) : inward_.erase(it);
  for (auto it = outward_.begin(); it != outward_.end();)
    it = transfer(it->first, it->second, ready.contains(it->second.pipe.get())) ? std::next(it)
                                                                                : outward_.erase(it);
}

bool Streams::all_output_ended() const {
  return outward_.lower_bound(kFirstAcceptedStream) == outward_.begin();
}

bool Streams::all_requests_read() const {
  return outward_.lower_bound(kFirstAcceptedStream) == outward_.lower_bound(kFirstDialedStream);
}

size_t Streams::accepted_count() const {
  auto count = static_cast<size_t>(
      std::distance(outward_.lower_bound(kFirstAcceptedStream), outward_.lower_bound(kFirstDialedStream)));
  const auto end = inward_.lower_bound(kFirstDialedStream);
  for (auto it = inward_.lower_bound(kFirstAcceptedStream); it != end; ++it) {
    if (!outward_.contains(link::stream_id(link::exec_of(it->first), link::Channel::kStdout))) ++count;
  }
  return count;
}

Bytes Streams::backlog() const {
  Bytes total = 0;
  for (const auto& [stream, inward] : inward_) total += inward.pipe.backlog();
  return total;
}

void Streams::resize_terminal(std::uint32_t exec, const link::TerminalSize& size) const {
  const auto screen = outward_.find(link::stream_id(exec, link::kScreen));
  const winsize window{size.rows, size.columns};
  if (screen != outward_.end()) ::ioctl(screen->second.pipe.get(), TIOCSWINSZ, &window);
}

bool Streams::has_unread_output(std::uint32_t stream) const {
  const auto found = outward_.find(stream);
  int waiting = 0;
  return found != outward_.end() && ::ioctl(found->second.pipe.get(), FIONREAD, &waiting) == 0 && waiting > 0;
}

}  // namespace mcpsidecar::guest
