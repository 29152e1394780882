#include "mcpsidecar/engine/kubernetes.hpp"

#include <random>

#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/base/process.hpp"
#include "mcpsidecar/engine/pod_watch.hpp"
#include "mcpsidecar/link/pod.hpp"

namespace mcpsidecar::engine {
namespace {

using namespace std::chrono_literals;

class Kubernetes final : public Engine {
 public:
  Kubernetes(ClusterOptions options, std::string run_id)
      : options_(std::move(options)),
        run_id_(std::move(run_id)),
        watch_(command({"get", "pods", "--watch", fmt::format("--selector={}={}", kServerLabel, run_id_),
                        R"(--output=jsonpath={@}{"\n"})"})),
        sweeper_([this](const std::stop_token& stop) { sweep(stop); }) {}

  Images prepare(const policy::Policy& policy) override {
    return {.workload = {policy.spec.image.base.value}};
  }

  std::unique_ptr<Placement> place(ContainerSpec& spec, Scope& /*scope*/,
                                   const std::stop_token& stop) override {
    auto pod = std::make_unique<Pod>(*this, spec.name);
    try {
      create(spec);
      const auto seen = watch_.await(
          spec.name, Patience::of(options_.start_timeout, stop),
          [](const PodWatch::Seen& now) { return is_running(now.pod) || start_failure(now.pod, false); });
      if (stop.stop_requested()) throw Cancelled();
      if (seen.pod.is_null()) kubectl({"get", "pod", spec.name}, "watch", "its pod");
      if (!is_running(seen.pod)) throw Error(start_failure(seen.pod, true).value());
      spec.image.id = text_member(sandbox_status(seen.pod), "imageID");
    } catch (const Error&) {
      pod->remove(std::nullopt);
      throw;
    }
    return pod;
  }

  void check_health() override { kubectl({"get", "--raw=/version"}, "reach", "the cluster", 5s); }

 private:
  class Pod final : public Placement {
   public:
    Pod(Kubernetes& cluster, std::string name) : cluster_(cluster), name_(std::move(name)) {
      cluster_.watch_.expect(name_);
    }
    ~Pod() override { cluster_.watch_.forget(name_); }

    [[nodiscard]] Strings client() const override {
      return cluster_.command({"exec", "--stdin", name_, "--container", kDoorContainer, "--", "mcpsidecar",
                               std::string(link::pod::kRelay)});
    }

    std::string why_lost(const std::string& said, Deadline when) override {
      // A watch also ends by itself, so only one that ended about when the link did says anything.
      const auto lost_api = [since = when - 3s](const PodWatch::Seen& now) { return now.broken > since; };
      const auto seen = cluster_.watch_.await(name_, {when + 3s}, [&](const PodWatch::Seen& now) {
        return !why_ended(now.pod).empty() || lost_api(now);
      });
      if (std::string why = why_ended(seen.pod); !why.empty()) return why;
      return (lost_api(seen) ? "the connection to the cluster's API server broke, as it does at a restart: "
                             : "its link closed: ") +
             said;
    }

    void remove(std::optional<int> /*client_code*/) override { cluster_.remove({name_}); }

   private:
    Kubernetes& cluster_;
    std::string name_;
  };

  [[nodiscard]] Strings command(Strings arguments) const {
    if (!options_.name_space.empty())
      arguments.insert(arguments.begin(), "--namespace=" + options_.name_space);
    arguments.insert(arguments.begin(), "kubectl");
    return arguments;
  }

  std::string kubectl(Strings arguments, std::string_view operation, std::string_view subject,
                      Milliseconds timeout = 30s) const {
    const CommandResult result = run_command({.argv = command(std::move(arguments)), .timeout = timeout});
    if (result.code == 0) return result.output;
    const std::string words = last_lines(result.errors, 1);
    if (const size_t at = words.find("exceeded quota"); at != std::string::npos)
      throw Error(operation, subject, "the namespace's quota is used up: " + words.substr(at),
                  "end a session, or raise the ResourceQuota");
    if (contains(words, "connection to the server") || contains(words, "Unable to connect") ||
        contains(words, "connection refused"))
      throw Error("reach", "the cluster's API server", words);
    throw Error(operation, subject, words);
  }

  void create(const ContainerSpec& spec) const {
    // The kernel counts processes by user, across a node. So each session has a user, most likely, of its
    // own.
    std::random_device chance;
    const unsigned user = std::uniform_int_distribution(20'000U, 60'000U)(chance);
    const TemporaryDirectory folder;
    write_file(folder.path() / "pod.json", to_text(pod_manifest(spec, options_, run_id_, user)));
    kubectl({"create", "--validate=false", "--filename", folder.path() / "pod.json"}, "create", "its pod");
  }

  void remove(Strings names) const {
    if (names.empty()) return;
    names.insert(names.begin(), {"delete", "pods", "--ignore-not-found", "--wait=false"});
    try {
      kubectl(std::move(names), "remove", "a pod");
    } catch (const Error& error) {
      log::debug("a sweep will try again: {}", error.what());
    }
  }

  // A pod can't remove itself. One that has ended, or that nobody waits for any more, is any server's to
  // remove.
  void sweep(const std::stop_token& stop) const {
    do {
      try {
        const std::string listed = kubectl(
            {"get", "pods", fmt::format("--selector={}", kSessionSelector),
             "--field-selector=status.phase!=Running",
             R"(--output=jsonpath={range .items[*]}{.metadata.name} {.status.phase} {.metadata.creationTimestamp}{"\n"}{end})"},
            "list", "the pods");
        const std::string long_ago =
            utc_timestamp(std::chrono::system_clock::now() - options_.start_timeout - 10min);
        Strings names;
        for (const std::string_view line : split(listed, '\n')) {
          const auto fields = split(line, ' ');
          if (fields.size() == 3 && (fields[1] != "Pending" || fields[2] < long_ago))
            names.emplace_back(fields[0]);
        }
        remove(std::move(names));
      } catch (const Error& error) {
        log::warning("{}", error.what());
      }
    } while (Patience{.stop = stop}.sleep(30s));
  }

  const ClusterOptions options_;
  const std::string run_id_;
  PodWatch watch_;
  std::jthread sweeper_;
};

}  // namespace

std::shared_ptr<Engine> kubernetes_engine(ClusterOptions options, const std::string& run_id) {
  if (!find_program("kubectl"))
    throw Error("run", "kubectl", "it is not on PATH", "see https://kubernetes.io/docs/tasks/tools/");
  return std::make_shared<Kubernetes>(std::move(options), run_id);
}

}  // namespace mcpsidecar::engine
