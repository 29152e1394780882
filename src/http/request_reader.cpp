#include "request_reader.hpp"

#include <sys/socket.h>

#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/websocket/rfc6455.hpp>

#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar::http {
namespace {

namespace beast = boost::beast;
using Failure = beast::http::error;

// Also for a chunk's size line, and for the trailer.
constexpr size_t kMaxHead = 32 * kKiB;
constexpr size_t kBodyPiece = 64 * kKiB;
constexpr Bytes kSlowestPerSecond = 16 * kKiB;

std::string as_text(beast::string_view view) { return {view.data(), view.size()}; }

RequestError too_large(Bytes limit) {
  return {413, "too_large", "the body may be at most " + format_size(limit)};
}
RequestError bad_body() { return {400, "bad_body", "the body is cut short, compressed or badly framed"}; }

}  // namespace

struct RequestReader::Parser {
  // What has been received and not yet parsed, which may be the start of the next request.
  beast::flat_buffer input;
  std::optional<beast::http::request_parser<beast::http::buffer_body>> message;

  ErrorCode parse() {
    ErrorCode error;
    if (input.size() == 0) return Failure::need_more;
    input.consume(message->put(input.data(), error));
    return error;
  }

  [[nodiscard]] std::string header(beast::http::field name) const {
    return lower(as_text(message->get()[name]));
  }
};

RequestReader::RequestReader(Transport& transport, MemoryBudget& budget, Milliseconds body_timeout,
                             std::stop_token stop)
    : transport_(transport),
      budget_(budget),
      body_timeout_(body_timeout),
      stop_(std::move(stop)),
      parser_(std::make_unique<Parser>()) {}

RequestReader::~RequestReader() = default;

void RequestReader::reset() {
  reservation_.reset();
  if (parser_->input.capacity() > kMaxHead) parser_->input.shrink_to_fit();
  parser_->message.emplace();
  parser_->message->header_limit(kMaxHead);
  // read_body has the limit.
  parser_->message->body_limit(UINT64_MAX);
  head_size_ = parser_->input.size();
  std::string().swap(piece_);
  body_size_ = 0;
  waited_ = {};
  is_head_request_ = is_http_1_0_ = keep_alive_ = false;
  is_done_ = false;
}

asio::mutable_buffer RequestReader::prepare() { return parser_->input.prepare(4 * kKiB); }

void RequestReader::commit(size_t size) {
  parser_->input.commit(size);
  head_size_ += size;
}

bool RequestReader::has_begun() const { return head_size_ > 0; }

bool RequestReader::parse_head() {
  const ErrorCode error = parser_->parse();
  auto& message = *parser_->message;
  const bool is_whole = !error && message.is_header_done();
  // Before Boost 1.86, header_limit applies to each piece that is parsed, and not to their sum.
  if (error == Failure::header_limit || (!is_whole && head_size_ > kMaxHead))
    throw RequestError(431, "too_large",
                       "the request line and the headers may have at most " + format_size(kMaxHead));
  if (error && error != Failure::need_more)
    throw RequestError(400, "bad_request", "this is no valid HTTP request: " + error.message());
  if (!is_whole) return false;
  is_head_request_ = message.get().method() == beast::http::verb::head;
  is_http_1_0_ = message.get().version() < 11;
  keep_alive_ = message.keep_alive() && !is_http_1_0_;
  // With any other coding, the end of the body is unknown.
  is_done_ = message.is_done() && parser_->header(beast::http::field::transfer_encoding).empty();
  return true;
}

Request RequestReader::request() {
  const auto& head = parser_->message->get();
  const std::string target = as_text(head.target());
  Request request{as_text(head.method_string()), target.substr(0, target.find('#'))};
  has_bad_header_ = false;
  for (const auto& field : head) {
    if (!add_header(request.headers, as_text(field.name_string()), as_text(field.value())))
      has_bad_header_ = true;
  }
  request.wants_upgrade = beast::websocket::is_upgrade(head);
  request.next_piece = [this] { return next_piece(); };
  request.read_body = [this](Bytes limit, const Request::Sink& sink) { read_body(limit, sink); };
  request.whole_body = [this](Bytes limit) { return whole_body(limit); };
  return request;
}

std::string RequestReader::tunnel_target() const {
  const auto& head = parser_->message->get();
  return head.method() == beast::http::verb::connect && is_done_ && parser_->input.size() == 0
             ? as_text(head.target())
             : "";
}

void RequestReader::check_head(bool takes_encoded_body) const {
  if (has_bad_header_) throw RequestError(400, "bad_request", "a header has a control character");
  const std::string coding = parser_->header(beast::http::field::transfer_encoding);
  if (!coding.empty() && coding != "chunked") throw bad_body();
  const std::string encoding = parser_->header(beast::http::field::content_encoding);
  if (!takes_encoded_body && !parser_->message->is_done() && !encoding.empty() && encoding != "identity")
    throw bad_body();
}

void RequestReader::require_at_most(Bytes limit) const {
  if (parser_->message->content_length().value_or(0) > limit) throw too_large(limit);
}

void RequestReader::ask_for_body() {
  auto& message = *parser_->message;
  message.eager(true);
  piece_.resize(std::min<Bytes>(message.content_length().value_or(kBodyPiece), kBodyPiece));
  if (parser_->header(beast::http::field::expect) != "100-continue" || is_http_1_0_) return;
  static constexpr std::string_view kContinue = "HTTP/1.1 100 Continue\r\n\r\n";
  transport_.run(
      [this](Transport::Callback done) {
        transport_.write_some({kContinue.data(), kContinue.size()}, std::move(done));
      },
      Clock::now() + kWriteTimeout, SHUT_RDWR);
}

void RequestReader::receive_more() {
  const Deadline asked = Clock::now();
  const asio::mutable_buffer room = parser_->input.prepare(std::max<size_t>(piece_.size(), 4 * kKiB));
  const Transport::Result read = transport_.read(room, asked + body_timeout_);
  waited_ += Clock::now() - asked;
  if (read.timed_out ||
      waited_ > body_timeout_ + std::chrono::seconds((body_size_ + read.size) / kSlowestPerSecond))
    throw RequestError(408, "too_slow", "the body stalled, or came slower than 16 KiB a second");
  if (read.error) throw bad_body();
  parser_->input.commit(read.size);
}

std::string_view RequestReader::next_piece() {
  auto& message = *parser_->message;
  if (message.is_done()) return {};
  if (piece_.empty()) ask_for_body();
  for (;;) {
    auto& body = message.get().body();
    body.data = piece_.data();
    body.size = piece_.size();
    const ErrorCode error = parser_->parse();
    if (error && error != Failure::need_buffer && error != Failure::need_more) throw bad_body();
    const size_t count = piece_.size() - body.size;
    body_size_ += count;
    is_done_ = message.is_done();
    if (count > 0 || is_done_) return {piece_.data(), count};
    if (error != Failure::need_more) continue;
    if (parser_->input.size() > kMaxHead) throw bad_body();
    receive_more();
  }
}

void RequestReader::read_body(Bytes limit, const Request::Sink& sink) {
  require_at_most(limit);
  for (std::string_view bytes; !(bytes = next_piece()).empty();) {
    if (body_size_ > limit) throw too_large(limit);
    sink(bytes);
  }
}

std::string RequestReader::whole_body(Bytes limit) {
  require_at_most(limit);
  // A chunked body may turn out to be of any size.
  const Bytes most = parser_->message->content_length().value_or(limit);
  std::string whole;
  read_body(limit, [&](std::string_view bytes) {
    if (!reservation_ && whole.size() + bytes.size() > MemoryBudget::kUncounted) {
      reservation_.emplace(budget_, most, stop_);
      whole.reserve(most);
    }
    whole += bytes;
  });
  if (reservation_) reservation_->shrink_to(whole.size());
  return whole;
}

}  // namespace mcpsidecar::http
