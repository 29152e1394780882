#include "connection.hpp"

#include <sys/socket.h>

#include <boost/asio/executor_work_guard.hpp>

#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/base/scope_guard.hpp"
#include "response_writer.hpp"
#include "websocket.hpp"

namespace mcpsidecar::http {
namespace {

// Longer than clients keep an idle connection, so that it is they who close it.
constexpr std::chrono::seconds kIdleTimeout(120);
constexpr std::chrono::seconds kDiscardTimeout(30);
constexpr std::chrono::seconds kWriteTimeoutWhenStopping(2);
constexpr Milliseconds kWatchInterval(50);
// Passing a connection between threads takes longer than a small request does. So a worker waits this long
// for its client's next request, unless many workers are in use.
constexpr Milliseconds kNextRequestWait(5);
constexpr size_t kMostWorkersThatWait = 32;

Response internal_error() { return plain_response(500, "the request failed"); }

class RawTransport final : public RawConnection {
 public:
  explicit RawTransport(Transport& transport) : transport_(transport) {}

  std::string read() override {
    std::string bytes(64 * kKiB, '\0');
    bytes.resize(transport_.read({bytes.data(), bytes.size()}, kNever).size);
    return bytes;
  }

  bool write(std::string_view bytes) override {
    bytes.remove_prefix(transport_.try_write(bytes));
    while (!bytes.empty()) {
      const Transport::Result written = transport_.run(
          [&](Transport::Callback done) {
            transport_.write_some({bytes.data(), bytes.size()}, std::move(done));
          },
          Clock::now() + kWriteTimeout, SHUT_RDWR);
      if (written.error) return false;
      bytes.remove_prefix(written.size);
    }
    return true;
  }

  void cut() override { transport_.shut_down(SHUT_RDWR); }

 private:
  Transport& transport_;
};

}  // namespace

// One request's response. The worker may use `writer` only while the stream is not open.
struct Connection::Exchange {
  ResponseWriter writer;
  std::shared_ptr<Stream> stream;
};

Connection::Connection(ServerState& server, Fd socket)
    : server_(server),
      transport_(server.io, std::move(socket), server.tls),
      reader_(transport_, server.bodies, server.options.body_timeout, server.stopping.get_token()),
      timeout_(server.io),
      next_look_(server.io) {}

void Connection::start() {
  server_.connections.insert(shared_from_this());
  set_idle(true);
  handshake();
}

void Connection::handshake() {
  shut_down_after(kReadTimeout, SHUT_RDWR);
  transport_.handshake([this, self = shared_from_this()](ErrorCode error, size_t /*size*/) {
    const bool is_reported = !tunnel_.empty() && is_tls_failure(error) && server_.options.on_rejected &&
                             server_.workers.backlog() < server_.options.max_requests;
    if (is_reported) {
      server_.workers.run([&options = server_.options, target = tunnel_, why = error.message()] {
        options.on_rejected({.method = "CONNECT", .tunnel = target}, RequestError(400, "tls_failed", why));
      });
    }
    if (error || closed_) return close();
    if (!tunnel_.empty()) tls_name_ = transport_.tls_name();
    reader_.reset();
    await_request();
  });
}

void Connection::open_tunnel() {
  static constexpr std::string_view kEstablished = "HTTP/1.1 200 Connection established\r\n\r\n";
  tunnel_ = reader_.tunnel_target();
  if (transport_.try_write(kEstablished) != kEstablished.size()) return close();
  transport_.start_tls(server_.tunnel_tls);
  handshake();
}

void Connection::close() {
  closed_ = true;
  set_idle(false);
  timeout_.cancel();
  transport_.shut_down(SHUT_RDWR);
  server_.connections.erase(shared_from_this());
}

void Connection::stop() {
  transport_.shut_down(SHUT_RD);
  if (writing_) shut_down_after(kWriteTimeoutWhenStopping, SHUT_RDWR);
}

void Connection::set_idle(bool idle) {
  if (idle_place_) server_.idle.erase(*std::exchange(idle_place_, std::nullopt));
  if (idle) idle_place_ = server_.idle.insert(server_.idle.end(), this);
  idle_since_ = Clock::now();
}

void Connection::shut_down_after(Clock::duration time, int how) {
  timeout_.expires_after(time);
  timeout_.async_wait([this, self = shared_from_this(), how](ErrorCode cancelled) {
    // A timer that had already fired can't be cancelled, but it has a later expiry by now.
    if (!cancelled && timeout_.expiry() <= Clock::now()) transport_.shut_down(how);
  });
}

void Connection::await_request() {
  if (server_.stopping.stop_requested()) return close();
  set_idle(true);
  shut_down_after(reader_.has_begun() ? kReadTimeout : kIdleTimeout, SHUT_RD);
  read_head();
}

void Connection::read_head() {
  try {
    if (reader_.parse_head()) {
      const bool opens_tunnel = server_.tunnel_tls && tunnel_.empty() && !reader_.tunnel_target().empty();
      return opens_tunnel ? open_tunnel() : dispatch(std::nullopt);
    }
  } catch (const RequestError& fault) {
    return dispatch(fault);
  }
  transport_.read_some(reader_.prepare(), [this, self = shared_from_this()](ErrorCode error, size_t size) {
    if (closed_ || (error && !reader_.has_begun())) return close();
    if (error)
      return dispatch(
          RequestError(400, "bad_request", "the request's head is cut short, or took more than 10 s"));
    if (!reader_.has_begun()) shut_down_after(kReadTimeout, SHUT_RD);
    reader_.commit(size);
    read_head();
  });
}

Connection::ExchangePointer Connection::new_exchange(bool keep_alive) {
  auto exchange = std::make_shared<Exchange>(Exchange{{reader_, keep_alive}});
  exchange->stream = std::make_shared<Stream>(
      [&io = server_.io, connection = weak_from_this(), weak = std::weak_ptr(exchange)] {
        asio::post(io, [connection, weak] {
          const auto self = connection.lock();
          if (const auto current = weak.lock(); self && current) self->send_output(current);
        });
      });
  return exchange;
}

void Connection::dispatch(const std::optional<RequestError>& fault) {
  set_idle(false);
  timeout_.expires_at(kNever);
  if (server_.requests >= server_.options.max_requests) {
    Response busy = plain_response(503, "too many requests are under way; try again");
    busy.headers["retry-after"] = "2";
    const ExchangePointer exchange = new_exchange(!fault);
    exchange->stream->finish(std::move(busy), false);
    return send_output(exchange);
  }
  ++server_.requests;
  has_worker_ = true;
  transport_.stop_polling();
  watch_client();
  // The guard keeps the I/O thread running, when the server stops, until this request has ended.
  server_.workers.run(
      [this, self = shared_from_this(), fault, guard = asio::make_work_guard(server_.io)]() mutable {
        asio::post(server_.io, [this, unfinished = work(fault), self = std::move(self)] {
          --server_.requests;
          has_worker_ = false;
          next_look_.cancel();
          if (!unfinished) return await_request();
          if (unfinished->writer.is_done()) return end_request(*unfinished);
          send_output(unfinished);
        });
      });
}

Connection::ExchangePointer Connection::work(std::optional<RequestError> fault) {
  for (;;) {
    ExchangePointer exchange = new_exchange(!fault);
    serve(fault, *exchange);
    ResponseWriter& writer = exchange->writer;
    if (exchange->stream->is_open() || writer.is_done()) return exchange;
    writer.add(exchange->stream->take());
    writer.mark_sent(transport_.try_write(writer.unsent()));
    if (!writer.is_done() || !writer.keep_alive()) return exchange;
    exchange->stream->detach();
    reader_.reset();
    try {
      if (!has_next_head()) return nullptr;
    } catch (const RequestError& error) {
      fault = error;
    }
  }
}

bool Connection::has_next_head() {
  if (server_.requests > kMostWorkersThatWait || server_.stopping.stop_requested()) return false;
  if (!reader_.has_begun())
    reader_.commit(transport_.read(reader_.prepare(), Clock::now() + kNextRequestWait).size);
  return reader_.parse_head();
}

Response Connection::respond(Request& request, const std::optional<RequestError>& fault) {
  const bool admitted = server_.options.admits(request);
  try {
    if (fault) throw RequestError(*fault);
    reader_.check_head(server_.options.takes_encoded_body(request));
    if (admitted && !server_.options.streams_bodies)
      request.body = request.whole_body(server_.options.max_body);
    if (!server_.options.streams_bodies) request.next_piece = nullptr;
  } catch (const RequestError& error) {
    if (admitted && server_.options.on_rejected) server_.options.on_rejected(request, error);
    return plain_response(error.status, error.what());
  }
  return server_.handler(request);
}

void Connection::serve(const std::optional<RequestError>& fault, Exchange& exchange) {
  const std::shared_ptr<Stream>& stream = exchange.stream;
  try {
    Request request = reader_.request();
    request.tunnel = tunnel_;
    request.tls_name = tls_name_;
    Response response = respond(request, fault);
    if (response.take_over || response.upgrade) exchange.writer.give_up();
    if (response.take_over) {
      RawTransport raw(transport_);
      response.take_over(raw);
    } else if (response.upgrade) {
      serve_websocket(transport_, request, response.upgrade);
    } else if (response.later) {
      set_watched(stream);
      const ScopeGuard unwatch([this] { set_watched(nullptr); });
      stream->finish(response.later(stream), false);
    } else {
      stream->finish(std::move(response), false);
    }
  } catch (const std::exception& error) {
    // A handler throws on purpose to break off a response that it has begun.
    if (!stream->is_open()) log::report(error);
    stream->finish(internal_error(), true);
  }
}

void Connection::set_watched(std::shared_ptr<Stream> stream) {
  const std::scoped_lock lock(watched_mutex_);
  watched_ = std::move(stream);
}

// Polls for a disconnect, since Asio can wait for a close only together with input, which may be there
// already.
void Connection::watch_client() {
  next_look_.expires_after(kWatchInterval);
  next_look_.async_wait([this, self = shared_from_this()](ErrorCode cancelled) {
    if (cancelled || !has_worker_) return;
    std::unique_lock lock(watched_mutex_);
    const std::shared_ptr<Stream> stream = watched_;
    lock.unlock();
    if (stream && transport_.peer_has_closed()) stream->abandon();
    watch_client();
  });
}

void Connection::send_output(const ExchangePointer& exchange) {
  ResponseWriter& writer = exchange->writer;
  if (writer.is_done() || writing_) return;
  if (!writer.has_end()) writer.add(exchange->stream->take());
  if (writer.has_end() || !writer.unsent().empty()) write_rest(exchange);
}

void Connection::write_rest(const ExchangePointer& exchange) {
  const std::string_view unsent = exchange->writer.unsent();
  writing_ = !unsent.empty();
  if (!writing_) {
    timeout_.expires_at(kNever);
    if (!exchange->writer.has_end()) return send_output(exchange);
    if (!has_worker_) end_request(*exchange);
    return;
  }
  shut_down_after(server_.stopping.stop_requested() ? kWriteTimeoutWhenStopping : kWriteTimeout, SHUT_RDWR);
  transport_.write_some({unsent.data(), unsent.size()},
                        [this, self = shared_from_this(), exchange](ErrorCode error, size_t size) {
                          exchange->writer.mark_sent(size);
                          if (error) {
                            exchange->writer.give_up();
                            exchange->stream->abandon();
                          }
                          write_rest(exchange);
                        });
}

void Connection::end_request(Exchange& exchange) {
  exchange.stream->detach();
  reader_.reset();
  if (exchange.writer.keep_alive()) return await_request();
  if (server_.stopping.stop_requested()) return close();
  set_idle(true);
  transport_.shut_down(SHUT_WR);
  shut_down_after(kDiscardTimeout, SHUT_RDWR);
  discarded_.resize(16 * kKiB);
  discard_input();
}

// Closing a socket with unread input resets it, and a client that is still sending would then lose the
// response.
void Connection::discard_input() {
  transport_.read_some({discarded_.data(), discarded_.size()},
                       [this, self = shared_from_this()](ErrorCode error, size_t /*size*/) {
                         if (error || closed_) return close();
                         discard_input();
                       });
}

}  // namespace mcpsidecar::http
