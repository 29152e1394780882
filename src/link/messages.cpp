#include "mcpsidecar/link/messages.hpp"

#include <utility>

#include <nlohmann/json.hpp>

#include "mcpsidecar/link/frame.hpp"

namespace mcpsidecar::link {
namespace {

// Arguments, variables and file names are bytes, which JSON can't carry. So text travels as a length and its
// bytes.
class Writer {
 public:
  Writer& number(std::uint64_t value) {
    append_number(bytes_, value, 8);
    return *this;
  }
  Writer& text(std::string_view value) {
    number(value.size()).bytes_ += value;
    return *this;
  }
  std::string take() { return std::move(bytes_); }

 private:
  std::string bytes_;
};

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  std::uint64_t number(std::uint64_t most = UINT64_MAX) {
    const std::uint64_t value = take_number(rest_, 8);
    if (value > most) throw violation("a number is out of range");
    return value;
  }
  template <typename Enum>
  Enum choice(Enum last) {
    return static_cast<Enum>(number(static_cast<std::uint64_t>(last)));
  }
  std::string_view view() {
    const size_t size = number();
    if (size > rest_.size()) throw violation("a payload is too short");
    return std::exchange(rest_, rest_.substr(size)).substr(0, size);
  }
  std::string text() { return std::string(view()); }

 private:
  std::string_view rest_;
};

}  // namespace

std::string SandboxSettings::encode() const {
  return Writer().number(memory).text(output_folder).number(output_bytes).number(output_files).take();
}

SandboxSettings SandboxSettings::decode(std::string_view payload) {
  Reader in(payload);
  return {in.number(), in.text(), in.number(), in.number()};
}

std::string ExecRequest::encode() const {
  Writer out;
  out.number(argv.size());
  for (const std::string& word : argv) out.text(word);
  out.number(environment.size());
  for (const auto& [name, value] : environment) out.text(name).text(value);
  out.number(paths.size());
  for (const auto& [path, access] : paths) out.text(path).text(access);
  return out.text(directory)
      .text(to_text(syscalls))
      .number(file_size)
      .number(control_channel ? 1 : 0)
      .number(ready_port)
      .take();
}

ExecRequest ExecRequest::decode(std::string_view payload) {
  Reader in(payload);
  ExecRequest request;
  for (auto left = in.number(); left > 0; --left) request.argv.push_back(in.text());
  for (auto left = in.number(); left > 0; --left) request.environment.insert({in.text(), in.text()});
  for (auto left = in.number(); left > 0; --left) request.paths.push_back({in.text(), in.text()});
  request.directory = in.text();
  request.syscalls = Json::parse(in.view());
  request.file_size = in.number();
  request.control_channel = in.number(1) != 0;
  request.ready_port = static_cast<std::uint16_t>(in.number(UINT16_MAX));
  if (request.argv.empty()) throw violation("an exec names no command");
  return request;
}

std::string ExitReport::encode() const {
  return Writer()
      .number(static_cast<std::uint64_t>(kind))
      .number(static_cast<std::uint64_t>(number))
      .text(detail)
      .take();
}

ExitReport ExitReport::decode(std::string_view payload) {
  Reader in(payload);
  return {in.choice(Kind::kNotContained), static_cast<int>(in.number(255)),
          std::string(in.view().substr(0, 4096))};
}

std::string OutputReport::encode() const {
  Writer out;
  out.number(skipped_count).number(over_limit ? 1 : 0).number(skipped.size());
  for (const auto& [path, reason] : skipped) out.text(path).text(reason);
  return out.take();
}

OutputReport OutputReport::decode(std::string_view payload) {
  Reader in(payload);
  OutputReport report{.skipped_count = in.number(), .over_limit = in.number(1) != 0};
  for (auto left = in.number(kMaxListed); left > 0; --left) report.skipped.push_back({in.text(), in.text()});
  return report;
}

std::string FileChange::encode() const {
  return Writer().number(static_cast<std::uint64_t>(operation)).text(path).number(number).text(data).take();
}

FileChange FileChange::decode(std::string_view payload) {
  Reader in(payload);
  return {in.choice(Operation::kMakeExecutable), in.view(), in.number(INT64_MAX), in.view()};
}

}  // namespace mcpsidecar::link
