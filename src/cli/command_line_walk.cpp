// Walks the declared commands, for the man page and for completion.

#include <algorithm>

#include "command_line.hpp"
#include "mcpsidecar/engine/engine.hpp"
#include "mcpsidecar/record/stored_run.hpp"
#include "mcpsidecar/run/verdict.hpp"
#include "mcpsidecar/spec/capabilities.hpp"

namespace mcpsidecar::cli {

std::vector<Help> CommandLine::all_help() const {
  std::vector<Help> found;
  const std::function<void(const CLI::App&, const std::string&)> add = [&](const CLI::App& app,
                                                                           const std::string& parents) {
    const std::string name(trim(parents + " " + app.get_name()));
    Help& help = found.emplace_back(Help{name, app.get_description(), {}, app.get_footer()});
    const CLI::Formatter format;
    for (const CLI::Option* option : app.get_options()) {
      if (option == app.get_help_ptr()) continue;
      help.options.emplace_back(option->get_name(true, true) + format.make_option_opts(option),
                                option->get_description());
    }
    for (const CLI::App* sub : app.get_subcommands([](const CLI::App* /*each*/) { return true; }))
      add(*sub, name);
  };
  add(app_, "");
  return found;
}

int CommandLine::complete(const Strings& words) {
  const CLI::App* at = &app_;
  for (const std::string& word : std::span(words).first(words.size() - 1)) {
    if (word == "--") return 0;
    if (word == "--test-sandbox") at = app_.get_subcommand("run");
    for (const CLI::App* sub :
         at->get_subcommands([&](const CLI::App* each) { return each->check_name(word); }))
      at = sub;
  }
  const std::string previous = words.size() > 1 ? words[words.size() - 2] : "";
  const CLI::Option* option = previous.starts_with("-") ? at->get_option_no_throw(previous) : nullptr;
  Strings found;
  if (option != nullptr && option->get_items_expected_max() > 0) {
    found = values_for(previous);
  } else if (words.back().starts_with('-')) {
    for (const CLI::App* each : {at, static_cast<const CLI::App*>(&app_)}) {
      for (const CLI::Option* flag : each->get_options()) {
        for (const std::string& name : flag->get_lnames()) found.push_back("--" + name);
      }
    }
    if (at == &app_) found.emplace_back("--test-sandbox");
  } else {
    const bool takes_run = at->get_parent() != nullptr && at->get_parent()->get_name() == "runs";
    found = values_for(takes_run ? "--continue" : at->get_name());
    if (takes_run || (at->get_option_no_throw("NAME") != nullptr && previous == at->get_name()))
      std::ranges::copy(values_for("--name"), std::back_inserter(found));
    for (const CLI::App* sub : at->get_subcommands([](const CLI::App* /*each*/) { return true; }))
      found.push_back(sub->get_name());
  }
  for (const std::string& word : std::set(found.begin(), found.end())) {
    if (word.starts_with(words.back())) fmt::print("{}\n", word);
  }
  return 0;
}

Strings CommandLine::values_for(const std::string& word) const {
  if (word == "init") return template_names();
  if (word == "agent") return spec::preset_names();
  if (word == "--auth") return {"api_key", "login"};
  if (word == "completion") return kShells;
  if (word == "--transport") return kTransports;
  if (word == "--conflicts") return kConflictChoices;
  if (word == "--engine") return engine::engine_names();
  if (word == "--fail-on") return run::fail_on_conditions();
  Strings names;
  if (word == "--name") {
    for (const auto& store : named::Store::list(false)) names.push_back(store->name());
  }
  if (word == "--capability")
    std::ranges::transform(spec::all_capabilities(), std::back_inserter(names), &spec::Capability::name);
  for (const fs::path& run : word == "--continue" || word == "--replay"
                                 ? record::run_directories(host_.base())
                                 : std::vector<fs::path>()) {
    if (const std::string name = run.filename(); is_word(name, "-")) names.push_back(name);
  }
  return names;
}

}  // namespace mcpsidecar::cli
