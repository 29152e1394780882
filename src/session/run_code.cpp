#include "mcpsidecar/session/run_code.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/base/request_error.hpp"
#include "mcpsidecar/base/scope_guard.hpp"
#include "mcpsidecar/base/text.hpp"
#include "mcpsidecar/crypto/hash.hpp"
#include "mcpsidecar/link/files.hpp"
#include "mcpsidecar/mcp/protocol.hpp"

namespace mcpsidecar::session {
namespace {

constexpr size_t kMaxImages = 8;
constexpr Bytes kMaxImageSize = 4 * kMiB;
constexpr Bytes kMaxImagesSize = 8 * kMiB;

struct Language {
  const char* image;
  const char* suffix;
  // The file's path follows these words.
  Strings argv;
  // The suffixes, added to that path, of the files to delete after a call.
  Strings leaves{""};
};

const std::map<std::string, Language> kLanguages{
    {"python", {"python", ".py", {"python3"}}},
    {"javascript", {"node", ".js", {"node"}}},
    {"shell", {"python", ".sh", {"sh"}}},
    {"cpp",
     {"cpp", ".cpp", {"sh", "-c", R"(g++ -std=c++20 -O1 -o "$0.out" "$0" && exec "$0.out")"}, {"", ".out"}}},
    {"rust",
     {"rust",
      ".rs",
      {"sh", "-c", R"(rustc --edition 2021 --crate-name main -o "$0.out" "$0" && exec "$0.out")"},
      {"", ".out"}}},
};

const std::set<std::string> kImageExtensions{".png", ".jpg", ".jpeg", ".gif", ".webp"};

// Detects the type from the content, since a model's API refuses a whole request for one image that isn't of
// its stated type.
std::optional<std::string> image_type(std::string_view bytes) {
  if (bytes.starts_with("\x89PNG\r\n\x1a\n")) return "image/png";
  if (bytes.starts_with("\xff\xd8\xff")) return "image/jpeg";
  if (bytes.starts_with("GIF87a") || bytes.starts_with("GIF89a")) return "image/gif";
  if (bytes.starts_with("RIFF") && bytes.size() >= 12 && bytes.substr(8, 4) == "WEBP") return "image/webp";
  return std::nullopt;
}

// The language's template, or else an image of that name with any tag. Empty if neither is allowed.
std::string image_for(const Language& language, const Strings& allowed) {
  if (std::ranges::count(allowed, language.image) != 0) return language.image;
  const auto tagged = std::ranges::find_if(
      allowed, [&](const std::string& name) { return split_once(name, ':').first == language.image; });
  return tagged != allowed.end() ? *tagged : "";
}

std::string extension_of(const Json& entry) {
  return lower(fs::path(text_member(entry, "path")).extension().string());
}

std::set<Json> images_in(Session& session) {
  constexpr int kDepth = 3;
  const Json listing = session.query({link::files::kList, "", kDepth});
  std::set<Json> images;
  for (const Json& entry : member(listing, "entries")) {
    if (member(entry, "type") == "file" && kImageExtensions.contains(extension_of(entry)))
      images.insert(entry);
  }
  return images;
}

void attach_images(Session& session, const std::set<Json>& before, Json& result) {
  Json& paths = result["structuredContent"]["images"];
  Bytes total = 0;
  for (const Json& entry : images_in(session)) {
    if (before.contains(entry)) continue;
    const std::string path = text_member(entry, "path");
    const Json& size = member(entry, "size");
    if (paths.size() == kMaxImages || !size.is_number_unsigned() ||
        size > std::min(kMaxImageSize, kMaxImagesSize - total)) {
      result["structuredContent"]["images_left_out"].push_back(path);
      continue;
    }
    const std::string bytes = session.fetch({link::files::kGet, path}, size);
    const auto type = image_type(bytes);
    if (!type) continue;
    total += bytes.size();
    paths.push_back(path);
    result["content"].push_back({{"type", "image"}, {"mimeType", *type}, {"data", base64_encode(bytes)}});
  }
}

void remove_program(Session& session, const Language& language, const std::string& path) {
  for (const std::string& suffix : language.leaves) {
    try {
      session.fetch({link::files::kRemove, path + suffix});
    } catch (const std::exception& error) {
      log::debug("{}", error.what());
    }
  }
}

Json run_in(Session& session, const Language& language, const Json& arguments, bool is_new,
            const std::stop_token& stop) {
  const std::set<Json> before = is_new ? std::set<Json>() : images_in(session);
  Command command{language.argv};
  // In the working directory, so that it can import the session's other files.
  command.argv.push_back(
      session.upload({link::files::kPut, fmt::format("run_code_{}{}", random_hex(3), language.suffix), 0644},
                     [&](const Session::Sink& sink) { sink(text_member(arguments, "code")); }));
  const ScopeGuard tidy([&] {
    if (!is_new) remove_program(session, language, command.argv.back());
  });
  command.timeout = seconds_argument(arguments, "timeout");
  Json outcome = run_whole(session, command, "", kMaxToolOutput, stop);
  Json result = mcp::text_result(as_text(outcome), outcome["exit_code"] != 0);
  outcome["images"] = Json::array();
  result["structuredContent"] = std::move(outcome);
  try {
    attach_images(session, before, result);
  } catch (const RequestError& error) {
    result["content"].push_back(
        {{"type", "text"}, {"text", fmt::format("Its images couldn't be read: {}", error.what())}});
  }
  if (const Json& left_out = member(result["structuredContent"], "images_left_out"); !left_out.empty())
    result["content"].push_back(
        {{"type", "text"},
         {"text", fmt::format("{} didn't fit in this result.", count_of(left_out.size(), "more image"))}});
  return result;
}

// Figures become image content. Of the other formats, a model needs only the plain text.
Json run_stateful(Session& session, const Json& arguments, const std::stop_token& stop) {
  Json outcome =
      run_whole(*session.interpreters.obtain(Interpreters::kDefault),
                {.code = text_member(arguments, "code"), .timeout = seconds_argument(arguments, "timeout")},
                kMaxToolOutput, stop);
  Capture shown(kMaxToolOutput);
  Json images = Json::array();
  Bytes total = 0;
  for (const Json& each : outcome["results"]) {
    const Json& data = member(each, "data");
    shown.add(link::Channel::kStdout, text_member(data, "text/plain") + "\n");
    for (const char* kind : {"image/png", "image/jpeg"}) {
      const std::string bytes = base64_decode(trim(text_member(data, kind))).value_or("");
      const auto type = image_type(bytes);
      if (!type) continue;
      if (images.size() == kMaxImages || bytes.size() > std::min(kMaxImageSize, kMaxImagesSize - total)) {
        shown.add(link::Channel::kStdout, "[This image didn't fit in the result]\n");
        continue;
      }
      total += bytes.size();
      images.push_back({{"type", "image"}, {"mimeType", *type}, {"data", base64_encode(bytes)}});
    }
  }
  shown.add(link::Channel::kStderr, text_member(outcome["error"], "traceback"));
  Json values;
  shown.describe(values);
  std::string text = as_text(outcome) + as_text(values);
  if (outcome["state_lost"] == true)
    text += "The interpreter has restarted, so its earlier variables are gone.\n";
  if (!arguments.contains("container_id"))
    text += fmt::format("To keep these variables, pass container_id: {}\n", session.terms.id);
  Json result = mcp::text_result(text, outcome["outcome"] != "ok");
  result["content"].insert(result["content"].end(), images.begin(), images.end());
  outcome.erase("results");
  outcome.update({{"container_id", session.terms.id}, {"shown", values["stdout"]}});
  if (Json& error = outcome["error"]; !error.is_null())
    error = {{"name", text_prefix(text_member(error, "name"), 256)},
             {"value", text_prefix(text_member(error, "value"), 4096)},
             {"traceback", values["stderr"]}};
  result["structuredContent"] = std::move(outcome);
  return result;
}

}  // namespace

std::optional<Milliseconds> seconds_argument(const Json& arguments, const char* key) {
  if (!arguments.contains(key)) return std::nullopt;
  return Milliseconds(std::llround(std::clamp(arguments[key].get<double>() * 1000, 1.0, 1e12)));
}

std::string as_text(const Json& result) {
  std::string text;
  for (const char* stream : {"stdout", "stderr"}) {
    text += text_member(result, stream);
    if (!text.empty() && !text.ends_with('\n')) text += '\n';
  }
  if (member(result, "truncated") == true && result.contains("stdout_bytes"))
    text += fmt::format("[Truncated: it wrote {} bytes to stdout and {} to stderr]\n",
                        to_text(result["stdout_bytes"]), to_text(result["stderr_bytes"]));
  if (result.value("exit_code", 0) != 0)
    text += fmt::format("Command exited with code {}\n", to_text(result["exit_code"]));
  if (result.contains("detail"))
    text += fmt::format("{}: {}\n", text_member(result, "outcome"), text_member(result, "detail"));
  return text;
}

Json run_code(Manager& manager, const Owner& owner, const Json& arguments, const std::stop_token& stop) {
  const Language& language = kLanguages.at(arguments.value("language", "python"));
  const bool is_stateful = arguments.value("stateful", false);
  if (is_stateful && &language != &kLanguages.at("python"))
    throw RequestError(400, "bad_request", "only Python can be stateful");
  if (arguments.contains("container_id")) {
    const auto session = manager.find(owner, arguments["container_id"]);
    return is_stateful ? run_stateful(*session, arguments, stop)
                       : run_in(*session, language, arguments, false, stop);
  }
  const Strings& images = owner.rules.images;
  const std::string usual =
      is_stateful && std::ranges::count(images, "data") != 0 ? "data" : image_for(language, images);
  const auto session = manager.create(owner, {arguments.value("image", usual), owner.rules.limits}, stop);
  // A client that gets an error never learns the id.
  const ScopeGuard ending([&] {
    if (!is_stateful || std::uncaught_exceptions() > 0) manager.end({session}, "deleted", false);
  });
  return is_stateful ? run_stateful(*session, arguments, stop)
                     : run_in(*session, language, arguments, true, stop);
}

}  // namespace mcpsidecar::session
