// The life cycles of a run and of a session, on the fake engine. scripts/sanitize runs these under
// ThreadSanitizer too.
#include <future>

#include "fake_engine.hpp"
#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/engine/scope.hpp"
#include "mcpsidecar/link/files.hpp"
#include "mcpsidecar/record/key.hpp"
#include "mcpsidecar/record/outcome.hpp"
#include "mcpsidecar/record/stored_run.hpp"
#include "mcpsidecar/record/verify.hpp"
#include "mcpsidecar/run/run.hpp"
#include "mcpsidecar/session/run_code.hpp"

namespace mcpsidecar {
namespace {

using ::testing::Contains;
using ::testing::IsEmpty;

void wait_until(const std::function<bool()>& done) {
  const Timeout timeout = Timeout::of(std::chrono::minutes(2));
  while (!done()) ASSERT_TRUE(timeout.sleep(Milliseconds(5)));
}

// The fake engine applies no layer, so each is waived.
spec::Spec spec_with(const std::string& text) {
  Strings names;
  for (const spec::LayerInfo& info : spec::all_layers()) names.emplace_back(info.name);
  const char* const profile = contains(text, "profile") ? "" : "profile = 'development'\n";
  return spec::parse_spec(profile + ("waived_layers = " + to_text(names) + "\n" + text), "spec.toml");
}

constexpr const char* kLockedWithNetwork = "profile = 'locked'\ncapabilities = ['network']";

class OnFakeEngine : public ::testing::Test {
 protected:
  void SetUp() override {
    if (const auto why = FakeEngine::unavailable()) {
      ASSERT_FALSE(host_variable("CI")) << *why;
      GTEST_SKIP() << *why;
    }
    ::setenv("XDG_STATE_HOME", (folder.path() / "state").c_str(), 1);
    log::set_level(log::Level::kError);
  }
  void TearDown() override {
    log::set_level(log::Level::kStatus);
    ::unsetenv("XDG_STATE_HOME");
    EXPECT_THAT(engine->leftovers(), IsEmpty());
  }

  const TemporaryDirectory folder;
  const std::shared_ptr<FakeEngine> engine = std::make_shared<FakeEngine>();
};

class RunLifeCycle : public OnFakeEngine {
 protected:
  // Returns the exit code. Whatever the outcome, the record must verify and the lease must be gone.
  int run_script(const std::string& script, const std::string& spec_text = "") {
    run::Options options;
    options.engine = engine;
    options.base_directory = base;
    spec::Spec spec = spec_with(spec_text);
    const run::WorkspaceInputs inputs(spec, options, workspace::OnConflict::kStop);
    ::testing::internal::CaptureStdout();
    const int code = run::run_workload(policy::resolve(spec, {}, policy::Purpose::kRun, {"sh", "-c", script}),
                                       options, inputs);
    printed = ::testing::internal::GetCapturedStdout();
    EXPECT_EQ(record::verify_run(directory(), record::own_key()).name(), "intact");
    EXPECT_TRUE(fs::is_empty(state_directory("runs")));
    return code;
  }

  [[nodiscard]] fs::path directory() const { return record::find_run(base, ""); }
  [[nodiscard]] std::string stored(const std::string& name) const { return read_file(directory() / name); }
  [[nodiscard]] std::string outcome() const {
    return text_member(record::StoredRun(directory()).metadata, "outcome");
  }

  // Kills a container once the workload has printed something.
  std::future<void> kill_later(const std::string& role) {
    make_directories(base / "runs");
    return std::async(std::launch::async, [this, role] {
      wait_until([this] {
        const auto runs = record::run_directories(base);
        return !runs.empty() && !try_read_file(runs.front() / "stdout.txt").value_or("").empty();
      });
      engine->kill(role);
    });
  }

  const fs::path base = folder.path() / "base";
  std::string printed;
};

TEST_F(RunLifeCycle, KeepsTheStreamsTheOutputAndTheExitCode) {
  EXPECT_EQ(run_script("seq 300000; echo warned >&2; echo answer >/sandbox-output/file; exit 3"), 3);
  EXPECT_EQ(outcome(), "exited");
  EXPECT_TRUE(printed.starts_with("1\n2\n") && printed.ends_with("\n300000\n"));
  EXPECT_TRUE(printed == stored("stdout.txt"));
  EXPECT_EQ(stored("stderr.txt"), "warned\n");
  EXPECT_EQ(stored("output/file"), "answer\n");
  EXPECT_THAT(engine->calls(), ElementsAre("place workload", "exit workload"));
}

TEST_F(RunLifeCycle, EndsAtTheTimeout) {
  EXPECT_EQ(run_script("sleep 600", "limits.timeout = '1s'"), 124);
  EXPECT_EQ(outcome(), "timeout");
}

TEST_F(RunLifeCycle, StartsSquidFirstAndRemovesTheNetworkLast) {
  EXPECT_EQ(run_script("true", kLockedWithNetwork), 0);
  const Strings calls = engine->calls();
  // Squid's container and the network are made side by side.
  EXPECT_THAT(Strings(calls.begin() + 2, calls.end()),
              ElementsAre("connect network", "place workload", "exit workload", "exit gateway",
                          "remove network network"));
  EXPECT_THAT(stored("egress.jsonl"), HasSubstr(R"("client":"workload")"));
  EXPECT_THAT(stored("events.jsonl"), HasSubstr(R"("line":"not a log line")"));
}

TEST_F(RunLifeCycle, CarriesConnectionsToSquidOverTheLinks) {
  // Each client sends several windows, and some are still open at the end.
  const std::string clients = R"py(
import concurrent.futures, os, socket, threading
resolver = socket.socket(type=socket.SOCK_DGRAM)
resolver.sendto(b"id\1\0\0\1" + bytes(6) + b"\1a\4test\0\0\1\0\1", ("127.63.0.1", 53))
address = socket.inet_ntoa(resolver.recv(512)[-4:])
def talk(_):
    client, sent = socket.create_connection((address, 22)), os.urandom(1 << 20)
    threading.Thread(target=lambda: (client.sendall(sent), client.shutdown(socket.SHUT_WR))).start()
    answers = client.makefile("rb")
    return answers.readline().decode().strip(), answers.read() == sent
left_open = [socket.create_connection((address, 22)) for _ in range(4)]
print(*set(concurrent.futures.ThreadPoolExecutor(8).map(talk, range(16))))
)py";
  EXPECT_EQ(run_script("python3 -c " + shell_quote(clients),
                       "capabilities = ['network']\nallowed_domains = ['a.test:22']"),
            0);
  EXPECT_EQ(printed, "('127.63.0.4 a.test:22', True)\n");
  EXPECT_THAT(engine->calls(),
              ElementsAre("place gateway", "place workload", "exit workload", "exit gateway"));
}

TEST_F(RunLifeCycle, RemovesWhatItStartedWhenTheEngineRefusesAContainer) {
  engine->refuse("place workload");
  EXPECT_EQ(run_script("true", kLockedWithNetwork), record::kOwnFailure);
  EXPECT_EQ(outcome(), "setup_failed");
  EXPECT_THAT(engine->calls(), Contains("remove network network"));
}

TEST_F(RunLifeCycle, ReportsALostContainerAndRemovesItByForce) {
  auto killer = kill_later("workload");
  EXPECT_EQ(run_script("echo started; sleep 600"), record::kOwnFailure);
  killer.get();
  EXPECT_EQ(outcome(), "sandbox_lost");
  EXPECT_THAT(engine->calls(), Contains("remove container workload"));
}

TEST_F(RunLifeCycle, EndsWhenSquidDies) {
  auto killer = kill_later("gateway");
  EXPECT_EQ(run_script("echo started; sleep 600", "capabilities = ['network']"), record::kOwnFailure);
  killer.get();
  EXPECT_THAT(stored("run-metadata.json"), HasSubstr("Squid stopped"));
}

class SessionLifeCycle : public OnFakeEngine {
 protected:
  // Every intent must have its result by the time that the sessions have ended.
  void TearDown() override {
    manager.reset();
    for (const std::string kind : {"session", "command", "transfer"})
      EXPECT_EQ(recorded(kind + "_start").size(), recorded(kind + "_end").size()) << kind;
    OnFakeEngine::TearDown();
  }

  void serve(const policy::SessionLimits& limits, size_t pool_size = 0) {
    const auto record = [this](std::string_view event, Json fields) {
      const std::scoped_lock lock(mutex);
      events[std::string(event)].push_back(std::move(fields));
    };
    owner.rules = {.limits = limits,
                   .images = {"local"},
                   .shared = spec_with(""),
                   .pool_size = pool_size,
                   .pool_images = {"local"}};
    manager.emplace(owner.rules, session::Host{"test", {.engine = engine}, record, "", snapshots.path()});
  }

  std::shared_ptr<session::Session> create() {
    return manager.value().create(owner, {.limits = owner.rules.limits}, {});
  }

  static Json exec(session::Session& session, const std::string& script, const std::stop_token& stop = {}) {
    return session::run_whole(session, {{"sh", "-c", script}}, "", kMiB, stop);
  }

  std::vector<Json> recorded(const std::string& event) {
    const std::scoped_lock lock(mutex);
    return events[event];
  }

  std::mutex mutex;
  std::map<std::string, std::vector<Json>> events;
  const TemporaryDirectory snapshots;
  session::Owner owner{"owner"};
  std::optional<session::Manager> manager;
};

TEST_F(SessionLifeCycle, RunsCommandsAndTransfersSideBySide) {
  serve({});
  const auto session = create();
  std::vector<std::jthread> clients;
  for (const std::string name : {"a", "b", "c", "d"}) {
    clients.emplace_back([&, name] {
      // More than a stream's window, in each direction.
      const std::string content(3 * link::kWindow, name.front());
      session->upload({link::files::kPut, name, 0644},
                      [&](const session::Session::Sink& sink) { sink(content); });
      EXPECT_EQ(exec(*session, "wc -c <" + name)["stdout"], std::to_string(content.size()) + "\n");
      EXPECT_TRUE(session->fetch({link::files::kGet, name}, content.size()) == content);
    });
  }
  clients.clear();
  EXPECT_EQ(recorded("transfer_end").size(), 8);
}

TEST_F(SessionLifeCycle, OutlivesACommandThatIsCancelledTimesOutOrIsAbandoned) {
  serve({});
  const auto session = create();
  std::stop_source stop;
  auto cancelled = std::async(std::launch::async,
                              [&] { return exec(*session, "echo kept >file; sleep 600", stop.get_token()); });
  wait_until([&] { return exec(*session, "test -s file")["exit_code"] == 0; });
  stop.request_stop();
  EXPECT_EQ(cancelled.get()["outcome"], "cancelled");
  EXPECT_EQ(session::run_whole(*session, {.argv = {"sleep", "600"}, .timeout = Milliseconds(100)}, "", kMiB,
                               {})["outcome"],
            "timeout");
  {
    const session::RunningCommand abandoned(*session, {{"yes"}});
  }
  EXPECT_EQ(exec(*session, "cat file")["stdout"], "kept\n");
}

TEST_F(SessionLifeCycle, RecordsAnUploadWhoseSourceFails) {
  serve({});
  const auto session = create();
  const auto broken = [](const session::Session::Sink& sink) {
    sink("half");
    throw Error("the disk failed");
  };
  EXPECT_THAT(failure_of([&] { session->upload({link::files::kPut, "file", 0644}, broken); }),
              HasSubstr("the disk failed"));
  EXPECT_EQ(recorded("transfer_end").at(0)["success"], false);
  EXPECT_EQ(exec(*session, "ls -A")["stdout"], "");
}

TEST_F(SessionLifeCycle, IsPausedWithItsBackgroundCommandsAndReadersAndResumedOnce) {
  serve({});
  const auto session = create();
  const auto stalled = session->commands.start({{"sh", "-c", "echo kept >file; exec yes"}});
  ASSERT_TRUE(stalled->next({}));
  manager.value().pause(session);
  EXPECT_TRUE(stalled->command->ending());
  EXPECT_EQ(recorded("command_end").size(), 1);
  const auto resume = [&] { return manager.value().resume(owner, session->terms.id, {}); };
  auto other = std::async(std::launch::async, resume);
  const auto resumed = resume();
  EXPECT_EQ(other.get(), resumed);
  EXPECT_EQ(exec(*resumed, "cat file")["stdout"], "kept\n");
}

TEST_F(SessionLifeCycle, IsLostWithItsContainerUntilItIsReset) {
  serve({});
  const auto session = create();
  engine->kill(session->describe()["container_name"]);
  wait_until([&] { return session->describe()["state"] == "lost"; });
  EXPECT_THAT(failure_of([&] { exec(*session, "true"); }), HasSubstr("reset it"));
  manager.value().reset(owner, *session, {});
  EXPECT_EQ(exec(*session, "echo again")["stdout"], "again\n");
}

TEST_F(SessionLifeCycle, RecordsEachLineOfSquidsLogAndIsLostWithSquid) {
  serve({.network = true});
  const auto session = create();
  wait_until([&] { return !recorded("egress_unparsed").empty(); });
  EXPECT_EQ(recorded("egress").at(0)["client"], "session");
  EXPECT_EQ(recorded("egress_unparsed").at(0)["line"], "not a log line");

  session::RunningCommand running(*session, {{"sleep", "600"}});
  engine->kill("gateway");
  const session::Ending ending =
      running.finish([](link::Channel /*channel*/, std::string_view /*bytes*/) {}, {});
  EXPECT_EQ(ending.outcome + ": " + ending.detail, "sandbox_lost: its proxy stopped");
}

TEST_F(SessionLifeCycle, TellsARunningCommandWhyItsSandboxWent) {
  serve({});
  const auto session = create();
  const auto detail_after = [&](const std::function<void()>& change) {
    session::RunningCommand running(*session, {{"sleep", "600"}});
    change();
    return running.finish([](link::Channel /*channel*/, std::string_view /*bytes*/) {}, {}).detail;
  };
  EXPECT_EQ(detail_after([&] { manager.value().reset(owner, *session, {}); }), "the session was reset");
  EXPECT_EQ(detail_after([&] { manager.value().end({session}, "deleted"); }),
            "the session has ended (deleted)");
}

TEST_F(SessionLifeCycle, TakesASandboxFromThePoolAndEndsWhenIdle) {
  serve({.idle = Milliseconds(1)}, 1);
  wait_until([&] { return manager.value().pool().ready() == 1; });
  create();
  wait_until([&] { return !recorded("session_end").empty(); });
  EXPECT_EQ(recorded("session_start").at(0)["pooled"], true);
  EXPECT_EQ(recorded("session_end").at(0)["reason"], "idle");
}

TEST(Scope, StillRemovesItsNetworkAfterAContainerCouldNotBeRemoved) {
  const auto engine = std::make_shared<FakeEngine>();
  engine->refuse("remove container");
  {
    engine::Scope scope(engine, "test");
    engine->create_network(scope, "network", {}, engine::HostAddress::kAbsent);
    scope.own_container(scope.name_for("stuck"));
    EXPECT_THROW(scope.remove_all(), Error);
  }
  EXPECT_THAT(engine->leftovers(), IsEmpty());
}

}  // namespace
}  // namespace mcpsidecar
