#pragma once

#include <atomic>

#include "mcpsidecar/base/memory_budget.hpp"
#include "transport.hpp"

namespace mcpsidecar::http {

// How long a request's head may take.
inline constexpr std::chrono::seconds kReadTimeout(10);

// Parses the requests of one connection. The connection feeds it each head, and it reads the body itself, on
// the handler's thread.
class RequestReader {
 public:
  // `budget` limits the memory of bodies that are read whole. `stop` cancels a wait for that memory.
  RequestReader(Transport& transport, MemoryBudget& budget, Milliseconds body_timeout, std::stop_token stop);
  ~RequestReader();

  // Forgets the last request, and frees its share of the budget.
  void reset();
  // prepare() returns the buffer for the next bytes of a head. commit() says how many were read into it.
  asio::mutable_buffer prepare();
  void commit(size_t size);
  // Whether any of the next request has come.
  [[nodiscard]] bool has_begun() const;
  // True once the head is whole. Throws a RequestError if it is malformed or too large.
  bool parse_head();

  // The request as parsed so far. The result must not be used after reset().
  Request request();
  // Throws a RequestError if a header has a control character, or a coding is unsupported.
  void check_head(bool takes_encoded_body) const;
  // The target of a CONNECT that nothing has followed yet. Empty for any other request.
  [[nodiscard]] std::string tunnel_target() const;
  [[nodiscard]] bool is_head_request() const { return is_head_request_; }
  [[nodiscard]] bool is_http_1_0() const { return is_http_1_0_; }
  // Whether the request has been read to its end, and the client may send another. Any thread may call this.
  [[nodiscard]] bool can_continue() const { return keep_alive_ && is_done_; }

 private:
  std::string_view next_piece();
  void ask_for_body();
  void receive_more();
  void read_body(Bytes limit, const Request::Sink& sink);
  std::string whole_body(Bytes limit);
  void require_at_most(Bytes limit) const;

  struct Parser;
  Transport& transport_;
  MemoryBudget& budget_;
  const Milliseconds body_timeout_;
  const std::stop_token stop_;
  std::unique_ptr<Parser> parser_;
  std::optional<MemoryBudget::Reservation> reservation_;
  size_t head_size_ = 0;
  // Empty until the body is first asked for.
  std::string piece_;
  Bytes body_size_ = 0;
  // Only the time spent waiting for the client counts against it.
  Clock::duration waited_{};
  bool has_bad_header_ = false;
  bool is_head_request_ = false;
  bool is_http_1_0_ = false;
  bool keep_alive_ = false;
  std::atomic<bool> is_done_{false};
};

}  // namespace mcpsidecar::http
