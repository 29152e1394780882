#pragma once

#include <list>
#include <thread>

#include "mcpsidecar/http/stream.hpp"

namespace mcpsidecar::mcp {

// Starts a response as an event stream, unless it has been started.
void open_events(http::Stream& stream);

// Clients give up on a response that has no head, or is silent, for a minute or so. This opens the stream of
// each request that has taken a few seconds, and then keeps sending it comments. One thread serves them all,
// so a quick call starts none.
class Heartbeat {
 public:
  // Covers one stream until it is destroyed. After that, nothing more is sent.
  class Subscription {
   public:
    // A stream that is open already may be of another protocol, with its own `beat`.
    Subscription(Heartbeat& heartbeat, http::Stream& stream, std::string beat = ":\n\n");
    Subscription(const Subscription&) = delete;
    Subscription& operator=(const Subscription&) = delete;
    ~Subscription();

   private:
    friend Heartbeat;
    Heartbeat& heartbeat_;
    http::Stream& stream_;
    const std::string beat_;
    Deadline next_;
    std::list<Subscription*>::iterator place_;
  };

 private:
  void run(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any subscribed_;
  std::list<Subscription*> subscriptions_;
  bool is_idle_ = false;
  std::jthread thread_;
};

}  // namespace mcpsidecar::mcp
