#include "mcpsidecar/link/messages.hpp"

#include <bit>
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
  Writer& flag(bool value) { return number(value ? 1 : 0); }
  Writer& ports(const std::set<std::uint16_t>& all) {
    number(all.size());
    for (const std::uint16_t port : all) number(port);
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
  std::uint16_t small_number() { return static_cast<std::uint16_t>(number(UINT16_MAX)); }
  std::uint32_t address() { return static_cast<std::uint32_t>(number(UINT32_MAX)); }
  std::set<std::uint16_t> ports() {
    std::set<std::uint16_t> all;
    for (auto left = number(); left > 0; --left) all.insert(small_number());
    return all;
  }
  bool flag() { return number(1) != 0; }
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
  // A few words that go into a message. They are cut again after escaping, which makes text longer.
  std::string phrase() {
    constexpr size_t kLimit = 256;
    return printable(view().substr(0, kLimit)).substr(0, kLimit);
  }

 private:
  std::string_view rest_;
};

spec::Layer read_layer(Reader& in) { return in.choice(spec::all_layers().back().layer); }

void write_confinement(Writer& out, const policy::Confinement& confinement) {
  const spec::Limits& limits = confinement.limits;
  out.number(limits.memory)
      .number(std::bit_cast<std::uint64_t>(limits.cpus))
      .number(limits.pids)
      .number(limits.open_files)
      .number(confinement.file_size());
  out.number(confinement.folders.size());
  for (const auto& [path, size, writable, executable, volume, from_image] : confinement.folders)
    out.text(path).number(size).flag(writable).flag(executable).text(volume);
  out.number(confinement.system_paths.size());
  for (const auto& [path, access] : confinement.system_paths) out.text(path).text(access);
  for (const auto grant : spec::kSyscallFlags) out.flag(confinement.syscalls.*grant);
}

policy::Confinement read_confinement(Reader& in) {
  policy::Confinement confinement{
      {in.number(), std::bit_cast<double>(in.number()), in.number(), in.number(), in.number()}};
  for (auto left = in.number(); left > 0; --left)
    confinement.folders.push_back({in.text(), in.number(), in.flag(), in.flag(), in.text()});
  for (auto left = in.number(); left > 0; --left) confinement.system_paths.push_back({in.text(), in.text()});
  for (const auto grant : spec::kSyscallFlags) confinement.syscalls.*grant = in.flag();
  return confinement;
}

}  // namespace

std::string SandboxSettings::encode() const {
  Writer out;
  out.number(memory).flag(kills_largest).text(output_folder).number(output_bytes).number(output_files);
  out.number(listeners.size());
  for (const auto& [address, port] : listeners) out.number(address).number(port);
  out.flag(has_resolver).ports(shared_ports).number(mounts.size());
  for (const auto& [source, target, writable] : mounts) out.text(source).text(target).flag(writable);
  return out.take();
}

SandboxSettings SandboxSettings::decode(std::string_view payload) {
  Reader in(payload);
  SandboxSettings settings{in.number(), in.flag(), in.text(), in.number(), in.number()};
  for (auto left = in.number(); left > 0; --left)
    settings.listeners.push_back({in.address(), in.small_number()});
  settings.has_resolver = in.flag();
  settings.shared_ports = in.ports();
  for (auto left = in.number(); left > 0; --left)
    settings.mounts.push_back({in.text(), in.text(), in.flag()});
  return settings;
}

std::string ConnectionEnds::encode() const {
  return Writer().number(source).number(destination.address).number(destination.port).take();
}

ConnectionEnds ConnectionEnds::decode(std::string_view payload) {
  Reader in(payload);
  return {in.address(), {in.address(), in.small_number()}};
}

std::string Resolution::encode() const { return Writer().number(address).ports(ports).take(); }

Resolution Resolution::decode(std::string_view payload) {
  Reader in(payload);
  return {in.address(), in.ports()};
}

std::string Notice::encode() const {
  return Writer().number(static_cast<std::uint64_t>(kind)).text(subject).number(size).take();
}

Notice Notice::decode(std::string_view payload) {
  Reader in(payload);
  return {in.choice(Kind::kNoResolver), in.phrase(), in.number()};
}

std::string TerminalSize::encode() const { return Writer().number(rows).number(columns).take(); }

TerminalSize TerminalSize::decode(std::string_view payload) {
  Reader in(payload);
  return {in.small_number(), in.small_number()};
}

std::string ExecRequest::encode() const {
  Writer out;
  out.number(argv.size());
  for (const std::string& word : argv) out.text(word);
  out.number(environment.size());
  for (const auto& [name, value] : environment) out.text(name).text(value);
  write_confinement(out, confinement);
  out.number(waived.size());
  for (const spec::Layer layer : waived) out.number(static_cast<std::uint64_t>(layer));
  out.flag(network.has_value());
  if (network) out.text(network->address).text(network->gateway).flag(network->host_has_address);
  out.flag(terminal.has_value());
  if (terminal) out.text(terminal->size.encode()).flag(terminal->has_stdout).flag(terminal->has_stderr);
  return out.text(directory)
      .flag(control_channel)
      .number(ready_port)
      .number(static_cast<std::uint64_t>(time_limit.count()))
      .flag(own_tree)
      .flag(low_priority)
      .flag(in_pod)
      .flag(shows_cpu_limit)
      .take();
}

ExecRequest ExecRequest::decode(std::string_view payload) {
  Reader in(payload);
  ExecRequest request;
  for (auto left = in.number(); left > 0; --left) request.argv.push_back(in.text());
  for (auto left = in.number(); left > 0; --left) request.environment.insert({in.text(), in.text()});
  request.confinement = read_confinement(in);
  for (auto left = in.number(); left > 0; --left) request.waived.insert(read_layer(in));
  if (in.flag()) request.network = {in.text(), in.text(), in.flag()};
  if (in.flag()) request.terminal = {TerminalSize::decode(in.view()), in.flag(), in.flag()};
  request.directory = in.text();
  request.control_channel = in.flag();
  request.ready_port = in.small_number();
  request.time_limit = Milliseconds(in.number(INT64_MAX));
  request.own_tree = in.flag();
  request.low_priority = in.flag();
  request.in_pod = in.flag();
  request.shows_cpu_limit = in.flag();
  if (request.argv.empty()) throw violation("an exec names no command");
  return request;
}

std::string CheckReport::encode() const {
  Writer out;
  out.number(microseconds).number(checks.size());
  for (const auto& [layer, in_force, evidence] : checks)
    out.number(static_cast<std::uint64_t>(layer)).flag(in_force).text(evidence);
  return out.take();
}

CheckReport CheckReport::decode(std::string_view payload) {
  Reader in(payload);
  CheckReport report{.microseconds = in.number()};
  for (auto left = in.number(spec::all_layers().size()); left > 0; --left)
    report.checks.push_back({read_layer(in), in.flag(), in.text()});
  return report;
}

std::string ExitReport::encode() const {
  return Writer()
      .number(static_cast<std::uint64_t>(kind))
      .number(static_cast<std::uint64_t>(number))
      .text(detail)
      .flag(was_signaled)
      .text(full_folder)
      .flag(hit_process_limit)
      .text(killed_for_memory)
      .take();
}

ExitReport ExitReport::decode(std::string_view payload) {
  Reader in(payload);
  return {in.choice(Kind::kNotContained),
          static_cast<int>(in.number(255)),
          std::string(in.view().substr(0, 4096)),
          in.flag(),
          in.phrase(),
          in.flag(),
          in.phrase()};
}

std::string OutputReport::encode() const {
  Writer out;
  out.number(skipped_count).flag(over_limit).number(skipped.size());
  for (const auto& [path, reason] : skipped) out.text(path).text(reason);
  return out.take();
}

OutputReport OutputReport::decode(std::string_view payload) {
  Reader in(payload);
  OutputReport report{.skipped_count = in.number(), .over_limit = in.flag()};
  for (auto left = in.number(kMaxListed); left > 0; --left) report.skipped.push_back({in.text(), in.text()});
  return report;
}

std::string FileChange::encode() const {
  return Writer().number(static_cast<std::uint64_t>(operation)).text(path).number(number).text(data).take();
}

FileChange FileChange::decode(std::string_view payload) {
  Reader in(payload);
  return {in.choice(Operation::kLinkTree), in.view(), in.number(INT64_MAX), in.view()};
}

}  // namespace mcpsidecar::link
