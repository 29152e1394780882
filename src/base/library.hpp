#pragma once

// cpp-httplib, as we configure it.
#define CPPHTTPLIB_OPENSSL_SUPPORT
#define CPPHTTPLIB_LISTEN_BACKLOG 512
#define CPPHTTPLIB_EXPECT_100_THRESHOLD 0
#define CPPHTTPLIB_KEEPALIVE_TIMEOUT_CHECK_INTERVAL_USECOND 100000
#define CPPHTTPLIB_WEBSOCKET_MAX_PAYLOAD_LENGTH (4 << 20)
#define CPPHTTPLIB_WEBSOCKET_READ_TIMEOUT_SECOND 604800

#include <string>

#include "http_connection.hpp"

// Before 0.44, the library percent-decodes header values, with a call that this overload fits better than its
// own.
namespace httplib {
inline std::string decode_path_component(std::string& header_value) { return header_value; }
}  // namespace httplib

// The library shows nobody a connection's socket, and lets two threads into one TLS session. So these calls
// of its go through us.
#define accept4 ::mcpsidecar::http::accept_and_note
#define SSL_read(...) ::mcpsidecar::http::in_turn(::SSL_read, __VA_ARGS__)
#define SSL_peek(...) ::mcpsidecar::http::in_turn(::SSL_peek, __VA_ARGS__)
#define SSL_write(...) ::mcpsidecar::http::in_turn(::SSL_write, __VA_ARGS__)
#include <httplib.h>

#include <algorithm>

#include "mcpsidecar/base/http.hpp"
#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar::http {

// nullopt if a value has a control character.
inline std::optional<Headers> checked(const httplib::Headers& received) {
  Headers headers;
  for (auto [name, value] : received) {
    std::ranges::replace(value, '\t', ' ');
    if (has_control_characters(value)) return std::nullopt;
    const auto [entry, fresh] = headers.try_emplace(lower(name), value);
    if (!fresh) entry->second += ", " + value;
  }
  return headers;
}

}  // namespace mcpsidecar::http
