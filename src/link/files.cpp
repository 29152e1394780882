#include "mcpsidecar/link/files.hpp"

namespace mcpsidecar::link::files {

Strings Request::arguments() const {
  const auto flag = [](bool is_set) { return is_set ? "1" : "0"; };
  Strings words{std::string(operation),
                path,
                std::to_string(number),
                flag(follows_links),
                flag(sets_mode),
                flag(detailed),
                destination,
                draft,
                flag(discards)};
  for (const auto& [name, value] : attributes) words.insert(words.end(), {name, value});
  return words;
}

Request Request::parse(const Strings& arguments) {
  size_t at = 0;
  const auto next = [&]() -> const std::string& { return arguments.at(at++); };
  Request request{.operation = next(),
                  .path = next(),
                  .number = parse_unsigned(next()).value(),
                  .follows_links = next() == "1",
                  .sets_mode = next() == "1",
                  .detailed = next() == "1",
                  .destination = next(),
                  .draft = next(),
                  .discards = next() == "1"};
  for (; at < arguments.size(); at += 2) request.attributes[arguments[at]] = arguments.at(at + 1);
  return request;
}

}  // namespace mcpsidecar::link::files
