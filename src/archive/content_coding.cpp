#include "mcpsidecar/archive/content_coding.hpp"

#include <fmt/format.h>
#include <zstd.h>

#include <array>
#include <functional>
#include <memory>

#define ZLIB_CONST
#include <zlib.h>

#include "mcpsidecar/base/request_error.hpp"
#include "mcpsidecar/base/scope_guard.hpp"
#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar {
namespace {

using DecodedSink = std::function<void(std::string_view)>;
using DecodedBlock = std::array<char, 32 * kKiB>;

using EncodedSource = std::function<std::string_view()>;

// Each returns whether the pieces were one whole stream.
bool decode_zlib(const EncodedSource& next_piece, const DecodedSink& sink) {
  constexpr int kGzipOrZlibHeader = MAX_WBITS + 32;
  z_stream stream{};
  if (inflateInit2(&stream, kGzipOrZlibHeader) != Z_OK) return false;
  const ScopeGuard end([&] { ::inflateEnd(&stream); });
  int status = Z_OK;
  for (DecodedBlock block; status == Z_OK;) {
    if (stream.avail_in == 0) {
      const std::string_view bytes = next_piece();
      stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
      stream.avail_in = static_cast<uInt>(bytes.size());
    }
    stream.next_out = reinterpret_cast<Bytef*>(block.data());
    stream.avail_out = block.size();
    status = ::inflate(&stream, Z_NO_FLUSH);
    sink({block.data(), block.size() - stream.avail_out});
  }
  return status == Z_STREAM_END && stream.avail_in == 0 && next_piece().empty();
}

bool decode_zstd(const EncodedSource& next_piece, const DecodedSink& sink) {
  // The stream chooses the decoder's memory. RFC 9659 allows it 8 MiB in HTTP.
  constexpr int kLargestWindowLog = 23;
  const std::unique_ptr<ZSTD_DCtx, decltype(&::ZSTD_freeDCtx)> context(::ZSTD_createDCtx(), ::ZSTD_freeDCtx);
  ::ZSTD_DCtx_setParameter(context.get(), ZSTD_d_windowLogMax, kLargestWindowLog);
  size_t wanted = 1;
  for (std::string_view bytes; !(bytes = next_piece()).empty();) {
    ZSTD_inBuffer input{bytes.data(), bytes.size(), 0};
    for (DecodedBlock block;;) {
      ZSTD_outBuffer output{block.data(), block.size(), 0};
      wanted = ::ZSTD_decompressStream(context.get(), &output, &input);
      if (::ZSTD_isError(wanted) != 0) return false;
      sink({block.data(), output.pos});
      if (input.pos == input.size && (wanted == 0 || output.pos < output.size)) break;
    }
  }
  return wanted == 0;
}

}  // namespace

void decode_content(std::string_view coding, const EncodedSource& next_piece, Bytes limit,
                    const DecodedSink& sink) {
  const std::string name = lower(trim(coding));
  if (name != "gzip" && name != "x-gzip" && name != "deflate" && name != "zstd")
    throw RequestError(415, "bad_body", "the body's Content-Encoding is not gzip, deflate or zstd");
  Bytes size = 0;
  const DecodedSink add = [&](std::string_view block) {
    size += block.size();
    if (size > limit)
      throw RequestError(413, "too_large",
                         fmt::format("the body may be at most {} once decoded", format_size(limit)));
    sink(block);
  };
  if (!(name == "zstd" ? decode_zstd(next_piece, add) : decode_zlib(next_piece, add)))
    throw RequestError(400, "bad_body", "the body is not valid " + name);
}

std::string decode_content(std::string_view coding, std::string_view bytes, Bytes limit) {
  std::string decoded;
  decode_content(
      coding, [&] { return std::exchange(bytes, {}); }, limit,
      [&](std::string_view block) { decoded += block; });
  return decoded;
}

}  // namespace mcpsidecar
