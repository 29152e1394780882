#include <fmt/format.h>

#include "mcpsidecar/serve/e2b.hpp"
#include "mcpsidecar/serve/live.hpp"
#include "mcpsidecar/serve/responses.hpp"

namespace mcpsidecar::serve::e2b {
namespace {

// A context's id tells its language. Bash runs as a cell magic of IPython's.
constexpr std::string_view kBashContext = "bash-";

bool is_bash(const Json& body) {
  const std::string language = lower(text_member(body, "language"));
  if (!language.empty() && language != "python" && language != "bash")
    throw not_offered(
        fmt::format("an interpreter for {}; run it as a command", to_text(text_prefix(language, 40))));
  return language == "bash";
}

Json describe_context(const session::Interpreter& interpreter) {
  return {{"id", interpreter.id},
          {"language", interpreter.id.starts_with(kBashContext) ? "bash" : "python"},
          {"cwd", interpreter.directory}};
}

// By column. A table that was cut has none, since it couldn't say so. The sandbox chooses both of its sizes.
Json table_data(const Json& table) {
  constexpr size_t kMostValues = 100'000;
  const Json& rows = member(table, "rows");
  if (member(table, "row_count") != rows.size() ||
      rows.size() * member(table, "columns").size() > kMostValues)
    return nullptr;
  Json data = Json::object();
  size_t index = 0;
  for (const Json& name : member(table, "columns")) {
    Json& column = data[name.is_string() ? name.get<std::string>() : to_text(name)] = Json::array();
    for (const Json& row : rows) column.push_back(row.is_array() && index < row.size() ? row[index] : Json());
    ++index;
  }
  // Two columns may share a name.
  return data.size() == index ? data : Json();
}

Json result_line(const Json& message) {
  static const std::map<std::string, std::string> kFields{
      {"text/plain", "text"},        {"text/html", "html"},
      {"text/markdown", "markdown"}, {"text/latex", "latex"},
      {"image/svg+xml", "svg"},      {"image/png", "png"},
      {"image/jpeg", "jpeg"},        {"application/pdf", "pdf"},
      {"application/json", "json"},  {"application/javascript", "javascript"}};
  Json line{{"type", "result"},
            {"is_main_result", member(message, "is_main") == true},
            {"data", table_data(member(message, "table"))}};
  for (const auto& [kind, value] : member(message, "data").items())
    (kFields.contains(kind) ? line[kFields.at(kind)] : line["extra"][kind]) = value;
  // E2B gives a string without its quotes.
  if (const std::string text = text_member(line, "text");
      text.size() > 1 && text.front() == text.back() && contains("'\"", text.substr(0, 1)))
    line["text"] = text.substr(1, text.size() - 2);
  return line;
}

Json error_line(const std::string& name, const std::string& value, const std::string& traceback) {
  return {{"type", "error"}, {"name", name}, {"value", value}, {"traceback", traceback}};
}

// It has no heartbeat, since the SDK's timeout is on silence. When that passes, the SDK hangs up, which
// interrupts the cell.
http::Response run_cell(session::Interpreter& interpreter, const session::Cell& cell, http::Stream& stream) {
  const http::Headers headers{{"content-type", "application/x-ndjson"}, {"x-accel-buffering", "no"}};
  const SendMessage send = [&](const Json& line) {
    stream.open(200, headers);
    stream.write(to_text(line) + "\n");
  };
  OutputMessages output([&](Json line) {
    line["timestamp"] = std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
    send(line);
  });
  const auto show = [&](const Json& message) {
    const auto text = [&](const char* key) { return text_member(message, key); };
    send(text("type") == "result" ? result_line(message)
                                  : error_line(text("name"), text("value"), text("traceback")));
  };
  const Json result = interpreter.run(
      cell, {[&](link::Channel channel, std::string_view bytes) { output.add(channel, bytes); }, show},
      stream.gone());
  output.flush();
  if (result["outcome"] == "sandbox_lost")
    throw RequestError(410, "sandbox_lost", text_member(result, "detail"));
  if (result.contains("detail"))
    send(error_line(result["outcome"] == "timeout" ? "TimeoutError" : "InterpreterDied", result["detail"],
                    ""));
  else if (result["state_lost"] == true)
    output.add("stderr",
               "mcpsidecar: the interpreter had died before this cell, and its variables with it\n");
  if (result.contains("execution_count"))
    send({{"type", "number_of_executions"}, {"execution_count", result["execution_count"]}});
  return {};
}

http::Response execute(const SessionPointer& session, const Json& body) {
  const std::string id = text_member(body, "context_id");
  session::Cell cell{text_member(body, "code"), table_in(body, "env_vars"),
                     session->terms.limits.max_timeout};
  if (is_bash(body) || id.starts_with(kBashContext)) cell.code.insert(0, "%%bash\n");
  return later([session, cell, id](http::Stream& stream) {
    return run_cell(*session->interpreters.find(id.empty() ? session::Interpreters::kDefault : id), cell,
                    stream);
  });
}

}  // namespace

http::Response route_interpreter(const SessionPointer& session, const http::Request& request) {
  auto steps = split(request.path(), '/');
  steps.resize(3);
  const std::string id(steps[1]);
  session::Interpreters& interpreters = session->interpreters;
  if (steps[0] == "health") return json_response(200, "OK");
  if (steps[0] == "execute") return execute(session, posted_json(request));
  if (steps[0] != "contexts") throw not_offered("this route of the interpreter");
  if (id.empty() && request.method == "GET") {
    Json listed = Json::array();
    for (const auto& each : interpreters.all()) listed.push_back(describe_context(*each));
    return json_response(200, listed);
  }
  if (id.empty()) {
    const Json body = posted_json(request);
    const std::string fresh = std::string(is_bash(body) ? kBashContext : "") + random_hex(8);
    return json_response(
        200, describe_context(*interpreters.obtain(fresh, path_in(*session, text_member(body, "cwd")))));
  }
  if (steps[2] == "restart" && request.method == "POST")
    interpreters.find(id)->restart();
  else if (steps[2].empty() && request.method == "DELETE")
    interpreters.remove(id);
  else
    throw not_offered("this route of the interpreter");
  return {204};
}

}  // namespace mcpsidecar::serve::e2b
