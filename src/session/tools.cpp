#include "mcpsidecar/session/tools.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "mcpsidecar/base/embedded.hpp"
#include "mcpsidecar/base/request_error.hpp"
#include "mcpsidecar/base/scope_guard.hpp"
#include "mcpsidecar/link/files.hpp"
#include "mcpsidecar/session/run_code.hpp"

namespace mcpsidecar::session {
namespace {

constexpr std::string_view kLogsStart = "containers://";
constexpr std::string_view kLogsEnd = "/logs";

Json result_of(const std::string& text, Json structured, bool is_error = false) {
  Json result = mcp::text_result(text, is_error);
  result["structuredContent"] = std::move(structured);
  return result;
}

Json run_commands(Session& session, const Json& given, const std::stop_token& stop) {
  std::string text;
  Json results = Json::array();
  Bytes room = 4 * kMaxToolOutput;
  for (const Json& line : given.is_string() ? Json::array({given}) : given) {
    Json result = run_whole(session, {{"sh", "-c", line}}, "", std::min(room, kMaxToolOutput), stop);
    const std::string output = as_text(result);
    room -= std::min<Bytes>(room, output.size());
    text += fmt::format("{}$ {}\n{}", text.empty() ? "" : "\n", line.get<std::string>(), output);
    result["command"] = line;
    results.push_back(std::move(result));
    if (results.back()["exit_code"] != 0) break;
  }
  const Json code = results.back()["exit_code"];
  return result_of(text, {{"results", results}, {"exit_code", code}}, code != 0);
}

Json read_text(Session& session, const std::string& path, const std::stop_token& stop) {
  Capture capture(4 * kMaxToolOutput);
  Bytes size = 0;
  const auto keep = [&](std::string_view bytes) {
    size += bytes.size();
    capture.add(link::Channel::kStdout, bytes);
  };
  const std::string absolute =
      session.download({.operation = link::files::kGet, .path = path, .follows_links = true}, keep, stop);
  Json kept;
  capture.describe(kept);
  Json fields{{"path", absolute}, {"size", size}, {"truncated", kept["truncated"]}, {"text", kept["stdout"]}};
  if (kept.contains("stdout_base64")) fields["text_base64"] = kept["stdout_base64"];
  return result_of(kept["stdout"], std::move(fields));
}

Json as_json_result(const Json& value) { return result_of(to_text(value), value); }

Json background_command(Session& session, const Json& arguments, const std::stop_token& stop) {
  if (!arguments.contains("command") && !arguments.contains("command_id")) {
    Json listed = Json::array();
    for (const auto& each : session.commands.all()) listed.push_back(each->describe());
    return as_json_result({{"commands", listed}});
  }
  std::shared_ptr<BackgroundCommand> command;
  if (arguments.contains("command_id")) {
    command = session.commands.find(arguments["command_id"]);
  } else {
    Command asked{
        .argv = {"sh", "-c", arguments["command"]},
        .timeout = seconds_argument(arguments, "timeout").value_or(session.terms.limits.max_timeout)};
    if (arguments.value("terminal", false)) asked.terminal = {24, 80};
    command = session.commands.start(asked)->command;
  }
  if (arguments.contains("input")) command->write(text_member(arguments, "input"));
  if (arguments.value("eof", false)) command->close_input();
  if (arguments.contains("signal")) command->signal(signal_named(arguments["signal"]));
  Json result =
      poll_output(command, arguments.value("from", Bytes{0}), kMaxToolOutput,
                  Timeout::of(seconds_argument(arguments, "wait").value_or(std::chrono::seconds(1)), stop));
  result["command_id"] = command->id();
  return result_of(fmt::format("{}[command_id: {}, state: {}, later output is from: {}]", as_text(result),
                               command->id(), text_member(result, "state"), to_text(result["offset"])),
                   result);
}

Json snapshot_action(Manager& manager, const Owner& owner, const Json& arguments,
                     const std::stop_token& stop) {
  const std::string action = arguments["action"];
  const std::string id = text_member(arguments, "container_id");
  if (const char* needed = action == "delete" ? "snapshot" : "container_id";
      action != "list" && !arguments.contains(needed))
    throw RequestError(400, "bad_request", fmt::format("to {}, give `{}`", action, needed));
  if (action == "save")
    return manager.save(*manager.find(owner, id), text_member(arguments, "snapshot"), stop).describe();
  if (action == "pause") return manager.pause(manager.find(owner, id)).describe();
  if (action == "resume") return manager.resume(owner, id, stop)->describe();
  if (action == "delete")
    manager.snapshots().remove(manager.snapshot(owner, text_member(arguments, "snapshot")), "deleted");
  Json listed = Json::array();
  for (const Snapshot& each : manager.snapshots().list(owner.name)) listed.push_back(each.describe());
  return {{"snapshots", listed}};
}

}  // namespace

Tools::Tools(Manager& manager, Owner owner, const std::vector<fs::path>& roots, PortLink port_link)
    : manager_(manager),
      port_link_(std::move(port_link)),
      host_files_(roots),
      definitions_(Json::parse(embedded_file("src/session/assets/tools.json"))) {
  set_owner(std::move(owner));
  if (!port_link_)
    std::erase_if(definitions_.get_ref<Json::array_t&>(),
                  [](const Json& tool) { return tool["name"] == "sandbox_port"; });
  for (const Json& tool : definitions_) schemas_.emplace(tool["name"], tool["inputSchema"]);
}

std::shared_ptr<const Owner> Tools::owner() const {
  const std::scoped_lock lock(mutex_);
  return owner_;
}

void Tools::set_owner(Owner owner) {
  const std::scoped_lock lock(mutex_);
  owner_ = std::make_shared<const Owner>(std::move(owner));
}

bool Tools::saves_work(const Json& params) {
  const std::string tool = text_member(params, "name");
  return tool == "copy_file_from_sandbox" || tool == "read_file_sandbox" || tool == "sandbox_stop" ||
         (tool == "sandbox_snapshot" && member(member(params, "arguments"), "action") != "resume");
}

Json Tools::list(const mcp::List& list) {
  if (&list == &mcp::kTools) {
    Json tools = definitions_;
    for (Json& tool : tools) {
      if (tool["name"] == "sandbox_initialize")
        tool["inputSchema"]["properties"]["image"]["description"] =
            fmt::format("One of {}. By default the first.", fmt::join(owner()->rules.images, ", "));
    }
    return tools;
  }
  const auto entry = [&](std::string_view id) {
    return Json{{list.id, fmt::format("{}{}{}", kLogsStart, id, kLogsEnd)},
                {"name", "logs"},
                {"mimeType", "text/plain"},
                {"description", "A sandbox's latest commands and their output"}};
  };
  Json entries = Json::array();
  if (&list == &mcp::kTemplates) entries.push_back(entry("{id}"));
  if (&list != &mcp::kResources) return entries;
  for (const auto& session : manager_.list(owner()->name)) entries.push_back(entry(session->terms.id));
  return entries;
}

Json Tools::read_logs(const std::string& uri) {
  try {
    const bool fits = uri.starts_with(kLogsStart) && uri.ends_with(kLogsEnd) &&
                      uri.size() > kLogsStart.size() + kLogsEnd.size();
    const auto session = manager_.find(
        *owner(),
        fits ? uri.substr(kLogsStart.size(), uri.size() - kLogsStart.size() - kLogsEnd.size()) : "");
    return {
        {"contents",
         Json::array({{{"uri", uri}, {"mimeType", "text/plain"}, {"text", session->transcript.text()}}})}};
  } catch (const RequestError& error) {
    throw mcp::RpcError(mcp::code::kResourceNotFound, fmt::format("Resource not found: {}", error.what()),
                        {{"uri", uri}});
  }
}

Json Tools::perform(const std::string& method, const Json& params,
                    const std::shared_ptr<mcp::Caller>& caller) {
  if (method == "resources/read") return read_logs(params["uri"]);
  if (method != "tools/call") throw mcp::RpcError(mcp::code::kMethodNotFound, "Method not found: " + method);
  // `write_file` is accepted as an alias.
  const std::string tool =
      params["name"] == "write_file" ? "write_file_sandbox" : text_member(params, "name");
  const auto schema = schemas_.find(tool);
  if (schema == schemas_.end())
    throw mcp::RpcError(mcp::code::kInvalidParams, fmt::format("Unknown tool: {}", text_prefix(tool, 128)));
  // Models write null for an optional argument that they leave out.
  Json arguments = Json::object();
  for (const auto& [key, value] : member(params, "arguments").items()) {
    if (!value.is_null()) arguments[key] = value;
  }
  ++open_calls_;
  const ScopeGuard open([this] { --open_calls_; });
  try {
    if (refusing_ && !saves_work(params)) throw RequestError(503, "stopping", "the server is stopping");
    if (const auto violation = schema->second.violation(arguments))
      throw RequestError(400, "bad_request", *violation);
    return call(tool, arguments, caller->cancelled());
  } catch (const Error& error) {
    const auto* known = dynamic_cast<const RequestError*>(&error);
    return result_of(
        fmt::format("Error: {}", error.what()),
        {{"error", {{"code", known != nullptr ? known->code : "failed"}, {"message", error.what()}}}}, true);
  }
}

Json Tools::call(const std::string& tool, const Json& arguments, const std::stop_token& stop) {
  const auto text = [&](const char* key) { return text_member(arguments, key); };
  const auto caller = owner();
  if (tool == "run_code") return run_code(manager_, *caller, arguments, stop);
  if (tool == "sandbox_snapshot") return as_json_result(snapshot_action(manager_, *caller, arguments, stop));
  if (tool == "sandbox_initialize") {
    const Terms terms =
        manager_
            .create(*caller,
                    {.image = text("image"), .limits = caller->rules.limits, .snapshot = text("snapshot")},
                    stop)
            ->terms;
    return result_of("container_id: " + terms.id,
                     {{"container_id", terms.id}, {"image", terms.image}, {"workdir", terms.workdir}});
  }
  const std::string id = text("container_id");
  if (tool == "sandbox_stop") {
    std::ignore = manager_.describe(*caller, id);
    manager_.remove(*caller, {id});
    return result_of("Stopped and removed the sandbox " + id, {{"container_id", id}});
  }
  const auto session = manager_.find(*caller, id);
  if (tool == "sandbox_exec") return run_commands(*session, arguments["commands"], stop);
  if (tool == "sandbox_background") return background_command(*session, arguments, stop);
  if (tool == "read_file_sandbox") return read_text(*session, text("path"), stop);
  if (tool == "sandbox_port") return as_json_result(port_link_(id, arguments["port"]));
  if (tool == "sandbox_extend") {
    session->extend(seconds_argument(arguments, "remaining").value());
    return as_json_result({{"expires_utc", session->describe()["expires_utc"]}});
  }
  if (tool != "sandbox_interpreter") return copy(tool, *session, arguments, stop);
  const auto interpreter = session->interpreters.obtain(Interpreters::kDefault);
  if (text("action") == "interrupt") return as_json_result({{"interrupted", interpreter->interrupt()}});
  interpreter->restart();
  return as_json_result({{"restarted", true}});
}

Json Tools::copy(const std::string& tool, Session& session, const Json& arguments,
                 const std::stop_token& stop) const {
  const auto text = [&](const char* key) { return text_member(arguments, key); };
  std::string path;
  if (tool == "copy_file")
    path = host_files_.copy_file_in(session, text("local_src_file"), text("dest_path"));
  if (tool == "copy_project")
    path = host_files_.copy_folder_in(session, text("local_src_dir"), text("dest_dir"));
  if (tool == "copy_file_from_sandbox")
    path = host_files_.copy_file_out(session, text("container_src_path"), text("local_dest_path"), stop);
  if (tool == "write_file_sandbox") {
    path =
        session.upload({link::files::kPut, (fs::path(text("dest_dir")) / text("file_name")).string(), 0644},
                       [&](const Session::Sink& sink) { sink(text("file_contents")); });
  }
  return result_of(fmt::format("{} {}", tool == "write_file_sandbox" ? "Wrote" : "Copied to", path),
                   {{"path", path}});
}

}  // namespace mcpsidecar::session
