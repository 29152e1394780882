#include "websocket.hpp"

#include <future>

#include <boost/beast/core/buffers_range.hpp>
#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/websocket/stream.hpp>

#include "mcpsidecar/base/scope_guard.hpp"

namespace mcpsidecar::http {
namespace {

namespace beast = boost::beast;

// A Transport, in the form of the stream that Beast expects.
class BeastStream {
 public:
  using executor_type = asio::io_context::executor_type;

  explicit BeastStream(Transport& its_transport) : transport(its_transport) {}
  [[nodiscard]] executor_type get_executor() const { return transport.io.get_executor(); }

  template <typename Buffers, typename Handler>
  void async_read_some(const Buffers& buffers, Handler handler) {
    asio::mutable_buffer first;
    for (const asio::mutable_buffer each : beast::buffers_range_ref(buffers)) {
      if (first.size() == 0) first = each;
    }
    transport.read_some(first, [held = std::make_shared<Handler>(std::move(handler))](
                                   ErrorCode error, size_t size) { (*held)(error, size); });
  }

  // A frame's header and its payload are joined, so that they share a packet and a TLS record.
  template <typename Buffers, typename Handler>
  void async_write_some(const Buffers& buffers, Handler handler) {
    const auto bytes = std::make_shared<std::string>(beast::buffers_to_string(buffers));
    transport.write_some({bytes->data(), bytes->size()},
                         [bytes, held = std::make_shared<Handler>(std::move(handler))](
                             ErrorCode error, size_t size) { (*held)(error, size); });
  }

  // Beast calls these two. The connection itself closes the socket, once the client has.
  template <typename Handler>
  friend void async_teardown(beast::role_type /*role*/, BeastStream& stream, Handler handler) {
    stream.transport.shut_down(SHUT_WR);
    asio::post(stream.transport.io, [held = std::move(handler)]() mutable { held(ErrorCode()); });
  }
  [[maybe_unused]] friend void beast_close_socket(BeastStream& stream) {
    stream.transport.shut_down(SHUT_RDWR);
  }

  Transport& transport;
};

class BeastSocket final : public WebSocket {
 public:
  explicit BeastSocket(Transport& transport) : transport_(transport), stream_(transport) {
    stream_.read_message_max(4 * kMiB);
    stream_.auto_fragment(false);
    stream_.set_option(
        beast::websocket::stream_base::decorator([](beast::websocket::response_type& response) {
          response.set(beast::http::field::server, "mcpsidecar");
        }));
  }

  bool accept(const Request& request) {
    beast::http::request<beast::http::empty_body> head(beast::http::verb::get, "/", 11);
    for (const auto& [name, value] : request.headers) head.set(name, value);
    const auto start = [&](const Transport::Callback& done) {
      stream_.async_accept(head, [done](ErrorCode error) { done(error, 0); });
    };
    return !transport_.run(start, Clock::now() + kWriteTimeout, SHUT_RDWR).error;
  }

  std::optional<Message> receive() override {
    beast::flat_buffer buffer;
    bool binary = false;
    const auto start = [&](const Transport::Callback& done) {
      stream_.async_read(buffer, [&, done](ErrorCode error, size_t size) {
        binary = stream_.got_binary();
        done(error, size);
      });
    };
    if (transport_.run(start, kNever, SHUT_RDWR).error) return std::nullopt;
    return Message{beast::buffers_to_string(buffer.data()), binary};
  }

  bool send(const std::string& text) override {
    const auto start = [&](Transport::Callback done) {
      stream_.async_write(asio::const_buffer(text.data(), text.size()), std::move(done));
    };
    return !transport_.run(start, Clock::now() + kWriteTimeout, SHUT_RDWR).error;
  }

  void ping() override {
    const auto start = [&](const Transport::Callback& done) {
      stream_.async_ping({}, [done](ErrorCode error) { done(error, 0); });
    };
    transport_.run(start, Clock::now() + kWriteTimeout, SHUT_RDWR);
  }

  void close() override {
    if (closed_.valid()) return;
    const auto promise = std::make_shared<std::promise<void>>();
    closed_ = promise->get_future();
    asio::post(transport_.io, [this, promise] {
      if (!stream_.is_open()) return promise->set_value();
      stream_.async_close(beast::websocket::close_code::normal,
                          [promise](ErrorCode /*error*/) { promise->set_value(); });
    });
  }

  void cut() override { transport_.shut_down(SHUT_RDWR); }

  void await_close() {
    if (!closed_.valid()) return;
    if (closed_.wait_for(std::chrono::seconds(5)) != std::future_status::ready) cut();
    closed_.wait();
  }

 private:
  Transport& transport_;
  beast::websocket::stream<BeastStream, false> stream_;
  std::future<void> closed_;
};

}  // namespace

void serve_websocket(Transport& transport, const Request& request,
                     const std::function<void(WebSocket&)>& use) {
  auto socket = std::make_shared<BeastSocket>(transport);
  const ScopeGuard finish([&] {
    socket->await_close();
    // The I/O thread may still be returning from one of its operations, so that thread destroys it.
    asio::post(transport.io, [last = std::move(socket)] {});
  });
  if (socket->accept(request)) use(*socket);
}

}  // namespace mcpsidecar::http
