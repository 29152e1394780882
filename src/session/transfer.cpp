#include <fmt/format.h>

#include "mcpsidecar/archive/tar.hpp"
#include "mcpsidecar/session/session.hpp"

namespace mcpsidecar::session {

using link::Channel;

// `errors` comes from inside the sandbox, so it is untrusted.
RequestError failure_of_helper(const Ending& ending, const std::string& errors) {
  if (ending.outcome == "sandbox_lost")
    return {410, ending.outcome, "the session's sandbox is gone: " + ending.detail};
  const Json said = parse_json(errors).value_or(Json());
  const Json& status = member(said, "status");
  if (!status.is_number_integer() || status < 400 || status > 499 || !is_word(text_member(said, "code"), "_"))
    return {409, ending.outcome == "exited" ? "transfer_failed" : ending.outcome,
            "the transfer failed: " + ending.detail};
  return {status, std::string(text_prefix(text_member(said, "code"), 40)), text_member(said, "message")};
}

std::string Session::absolute(std::string_view path) const {
  const std::string clean = clean_path(path);
  return path.starts_with('/') ? "/" + clean : terms.workdir + (clean.empty() ? "" : "/" + clean);
}

std::string Session::normalized(std::string_view path) const {
  return absolute((fs::path(terms.workdir) / path).lexically_normal().string());
}

std::string Session::transfer(link::files::Request files, const Source& source, const Sink& sink,
                              const std::stop_token& stop) {
  files.path = files.follows_links ? normalized(files.path) : absolute(files.path);
  Json fields{{"transfer_id", random_hex(8)}, {"operation", files.operation}, {"path", files.path}};
  if (files.operation == link::files::kMove)
    fields["destination"] = files.destination = normalized(files.destination);
  const bool has_draft = files.operation == link::files::kPut || files.operation == link::files::kPutTar;
  if (has_draft) files.draft = std::string(link::files::kDraftPrefix) + random_hex(8);
  const SandboxUse in_use =
      use(files.operation == link::files::kSave ? Activity::kSnapshot : Activity::kWork);
  const std::shared_ptr<SessionContainers>& containers = in_use.containers;
  link::ExecRequest request = containers->request(files);
  request.control_channel = static_cast<bool>(source);
  record("transfer_start", fields);

  const runtime::Execution helper(containers->sandbox(), request);
  Bytes size = 0;
  std::exception_ptr failure;
  const auto guard = [&](const std::function<void()>& step) {
    try {
      step();
    } catch (const Cancelled&) {
      return;  // The helper has stopped, and says why.
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
  };
  if (source) {
    guard([&] {
      source([&](std::string_view bytes) {
        size += bytes.size();
        if (!helper.write(bytes)) throw Cancelled();
      });
      helper.write(link::files::kCommit, link::kWindow, Channel::kControlIn);
    });
    helper.close(Channel::kControlIn);
  }
  helper.close();
  std::string errors;
  const Ending ending = await_ending(
      helper,
      [&](Channel channel, std::string_view bytes) {
        if (channel != Channel::kStdout) errors += bytes.substr(0, 4 * kKiB - errors.size());
        if (channel != Channel::kStdout || failure || !sink) return;
        size += bytes.size();
        guard([&] { sink(bytes); });
        if (failure) helper.kill();
      },
      stop);
  if (has_draft && ending.outcome != "exited" && !containers->sandbox().lost()) {
    files.discards = true;
    guard([&] {
      runtime::Execution(containers->sandbox(), containers->request(files)).finish([](auto... /*output*/) {});
    });
  }

  if (!failure && ending.exit_code != 0) failure = std::make_exception_ptr(failure_of_helper(ending, errors));
  fields.update({{"bytes", size}, {"success", !failure}, {"duration_ms", ending.duration.count()}});
  try {
    if (failure) std::rethrow_exception(failure);
  } catch (const std::exception& error) {
    fields["error"] = error.what();
  }
  record("transfer_end", std::move(fields));
  if (failure) std::rethrow_exception(failure);
  return files.path;
}

std::string Session::upload(const link::files::Request& request, const Source& source) {
  return transfer(request, source, {}, {});
}

std::string Session::download(const link::files::Request& request, const Sink& sink,
                              const std::stop_token& stop) {
  return transfer(request, {}, sink, stop);
}

std::string Session::fetch(const link::files::Request& request, Bytes limit) {
  std::string whole;
  download(request, [&](std::string_view bytes) {
    whole += bytes;
    if (whole.size() > limit) throw RequestError(413, "too_large", "it is larger than " + format_size(limit));
  });
  return whole;
}

Json Session::query(const link::files::Request& request) {
  auto answer = parse_json(fetch(request, 16 * kMiB), 5, 64 * kMiB);
  if (!answer) throw RequestError(409, "transfer_failed", "the listing is damaged");
  return std::move(*answer);
}

}  // namespace mcpsidecar::session
