#include "mcpsidecar/mcp/heartbeat.hpp"

#include "mcpsidecar/base/timeout.hpp"

namespace mcpsidecar::mcp {
namespace {

constexpr std::chrono::seconds kFirstBeat(5);
constexpr std::chrono::seconds kBetweenBeats(15);
constexpr std::chrono::seconds kTick(1);

}  // namespace

void open_events(http::Stream& stream) {
  stream.open(
      200,
      {{"content-type", "text/event-stream"}, {"cache-control", "no-cache"}, {"x-accel-buffering", "no"}});
}

Heartbeat::Subscription::Subscription(Heartbeat& heartbeat, http::Stream& stream, std::string beat)
    : heartbeat_(heartbeat), stream_(stream), beat_(std::move(beat)), next_(Clock::now() + kFirstBeat) {
  const std::scoped_lock lock(heartbeat.mutex_);
  if (!heartbeat.thread_.joinable())
    heartbeat.thread_ = std::jthread([&heartbeat](const std::stop_token& stop) { heartbeat.run(stop); });
  place_ = heartbeat.subscriptions_.insert(heartbeat.subscriptions_.end(), this);
  if (std::exchange(heartbeat.is_idle_, false)) heartbeat.subscribed_.notify_one();
}

Heartbeat::Subscription::~Subscription() {
  const std::scoped_lock lock(heartbeat_.mutex_);
  heartbeat_.subscriptions_.erase(place_);
}

void Heartbeat::run(const std::stop_token& stop) {
  while (Timeout{.stop = stop}.sleep(kTick)) {
    std::unique_lock lock(mutex_);
    for (Subscription* each : subscriptions_) {
      if (Clock::now() < each->next_) continue;
      open_events(each->stream_);
      each->stream_.offer(each->beat_);
      each->next_ = Clock::now() + kBetweenBeats;
    }
    is_idle_ = subscriptions_.empty();
    subscribed_.wait(lock, stop, [this] { return !is_idle_; });
  }
}

}  // namespace mcpsidecar::mcp
